"""A new model's architecture: a preset, with a recipe's sizes and traits, in a family that fits."""

from dataclasses import replace
from typing import Any

from optk.errors import InputError
from optk.model.architecture import Architecture
from optk.model.families import FAMILIES
from optk.recipe.presets import HEAD_SIZE, PRESETS, Preset
from optk.recipe.schema import ModelSettings
from optk.recipe.tasks import TASK_SETTINGS, HeadKind, TaskSettings

type Traits = dict[str, Any]  # by their keys in a recipe's `model` section

# What BERT and GPT-1 have, and so every preset.
_DEFAULTS: Traits = {
    "position_encoding": "learned",
    "norm_placement": "post",
    "norm": "layer",
    "qk_norm": False,
    "activation": "gelu",
    "gated": False,
    "bias": True,
    "tie_embeddings": True,
}
_ROTARY_BASE = 10_000.0
_WIDTH_STEP = 32  # the fused kernels take only multiples of it


def from_preset(
    preset: Preset,
    settings: ModelSettings,
    vocab_size: int,
    max_length: int = 0,
    head: HeadKind | None = None,
) -> Architecture:
    """If no family holds the traits, the model keeps its preset's. It then must not be saved."""
    traits = _traits(settings)
    holders = (name for name in _families(preset, head) if not _changes_to_fit(traits, name))
    holder = next(holders, None)
    name = holder or preset.family
    family = FAMILIES[name]
    layers, hidden = settings.layers or preset.layers, settings.hidden or preset.hidden
    heads = settings.heads or max(hidden // (settings.head_size or HEAD_SIZE), 1)
    if hidden % heads:
        raise InputError(
            f"model.hidden ({hidden}) must be a multiple of model.heads ({heads}). Change either."
        )
    is_rotary = traits.pop("position_encoding") == "rotary"
    if is_rotary and hidden // heads % 2:
        raise InputError(
            "Rotary positions turn pairs of channels, but model.hidden / model.heads is "
            f"{hidden // heads}. Make it even."
        )
    feed_forward = settings.feed_forward or _feed_forward(hidden, traits["gated"])
    if holder and not family.any_feed_forward and feed_forward != 4 * hidden:
        raise InputError(
            f"model.feed_forward of {settings.name} is always 4 x model.hidden: transformers could "
            "not load any other. Remove the key."
        )
    # Details such as the norms' ε stay the preset's, where the family has a key for them.
    kept = {
        key: value for key, value in FAMILIES[preset.family].traits.items() if key in family.keys
    }
    architecture = Architecture(
        family=name,
        vocab_size=vocab_size,
        layers=layers,
        hidden=hidden,
        heads=heads,
        feed_forward=feed_forward,
        positions=settings.positions or max(512, max_length),
        rotary_bases=(settings.rotary_base or _ROTARY_BASE,) * layers if is_rotary else (),
        **{**kept, **family.traits},
    )
    bias = traits.pop("bias")
    return replace(architecture, **traits, attention_bias=bias, mlp_bias=bias, norm_bias=bias)


def check_savable(settings: ModelSettings, task: TaskSettings) -> None:
    """Refuse traits that no family holds, and name the fewest keys that would make one fit."""
    traits = _traits(settings)
    remedies = {
        name: _changes_to_fit(traits, name) | _change_of_task(task, name)
        for name in _families(PRESETS[settings.name])
    }
    if not all(remedies.values()):
        return
    chosen = {key: value for key, value in traits.items() if value != _DEFAULTS[key]}

    def distance(name: str) -> tuple[int, int]:
        """Undoing what the user asked for counts for more than adding to it."""
        undone = sum(f"model.{key}" in remedies[name] for key in chosen)
        return undone, len(remedies[name])

    nearest = min(remedies, key=distance)
    wanted = ", ".join(_setting(f"model.{key}", value) for key, value in chosen.items())
    options = " ".join(f"--set {_setting(*change)}" for change in remedies[nearest].items())
    raise InputError(
        f"optk could not save this model for transformers: none of its families does {task.name} "
        f"with {wanted}. The nearest is {nearest}, with {options}. Only a comparison, which "
        "saves no model, trains any combination."
    )


def _traits(settings: ModelSettings) -> Traits:
    traits = _DEFAULTS | settings.model_dump(include=set(_DEFAULTS), exclude_none=True)
    # Batch norms later take the place of any encoder's layer norms.
    return traits | {"norm": "layer"} if traits["norm"] == "batch" else traits


def _families(preset: Preset, head: HeadKind | None = None) -> list[str]:
    """Those that a new model of this preset can be, with this head if one is given."""
    return [
        name
        for name, family in FAMILIES.items()
        if family.holds is not None
        and family.traits.get("causal", False) == preset.causal
        and head in (None, *family.heads)
    ]


def _changes_to_fit(traits: Traits, family: str) -> dict[str, object]:
    """The recipe keys to set, so that this family holds the model."""
    holds = FAMILIES[family].holds or {}
    allowed = {key: holds.get(key, [default]) for key, default in _DEFAULTS.items()}
    return {f"model.{key}": allowed[key][0] for key in traits if traits[key] not in allowed[key]}


def _change_of_task(task: TaskSettings, family: str) -> dict[str, object]:
    heads = FAMILIES[family].heads
    if task.head in heads:
        return {}
    return {"task.name": next(name for name, kind in TASK_SETTINGS.items() if kind.head in heads)}


def _feed_forward(hidden: int, gated: bool) -> int:
    """A gated layer has three matrices for two, so at 8/3 it has about as many parameters."""
    return _WIDTH_STEP * max(round(8 / 3 * hidden / _WIDTH_STEP), 1) if gated else 4 * hidden


def _setting(key: str, value: object) -> str:
    return f"{key}={str(value).lower()}"
