"""Recipe values by dotted key: which keys exist, and how one layer of them overrides another."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import Any, TypeAlias

from optk.errors import InputError
from optk.recipe.extras import EXTRAS
from optk.recipe.fields import Section
from optk.recipe.schema import Recipe
from optk.recipe.tasks import TASK_SETTINGS

Keys: TypeAlias = dict[str, Any]  # {"train.steps": 100}

# The sections that can be switched on or off with true or false.
_OPTIONAL_SECTIONS = {f"extras.{name}": [settings_class] for name, settings_class in EXTRAS.items()}
_SECTIONS: Mapping[str, Sequence[type[Section]]] = {"task": list(TASK_SETTINGS.values())} | {
    name: [field.annotation]
    for name, field in Recipe.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, Section)
}
# The settings classes that hold a section's keys. `task` has one for every task.
SECTION_CLASSES = {**_SECTIONS, **_OPTIONAL_SECTIONS}
KEYS = ["seed"] + [
    f"{section}.{key}"
    for section, classes in SECTION_CLASSES.items()
    for key in dict.fromkeys(
        key for settings_class in classes for key in settings_class.model_fields
    )
]
_LENGTH_KEYS = ("train.steps", "train.epochs", "train.minutes")
# Setting the first key of a pair clears the second key in the earlier layers.
_EXCLUSIVE_KEYS = (
    *permutations(_LENGTH_KEYS, 2),
    ("train.batch_size", "train.batch_tokens"),
    *permutations(("model.head_size", "model.heads")),
)
# The keys that each item of `train.fit` decides.
FITTED_KEYS = {
    "length": _LENGTH_KEYS,
    "lr": ("optimizer.lr", "optimizer.body_lr", "optimizer.name"),
    "batch_size": ("train.batch_size", "train.batch_tokens"),
    "max_length": ("data.max_length",),
    "long_texts": ("data.keep_end",),
    "pairs": ("data.made_up_pairs",),
    "head": ("model.mean_pooling", "train.linear_probe"),
}


def flatten(values: Mapping[str, Any], prefix: str = "") -> Keys:
    """Turn nested sections into dotted keys: {"train": {"steps": 1}} into {"train.steps": 1}."""
    keys: Keys = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and (key in _OPTIONAL_SECTIONS or "." not in key):
            if key in _OPTIONAL_SECTIONS:
                keys[key] = True
            keys |= flatten(value, f"{key}.")
        elif value is not None or key not in _SECTIONS:  # an empty section is skipped
            keys[key] = value
    return keys


def merged(layers: Iterable[Mapping[str, Any]]) -> Keys:
    return {key: value for layer in layers for key, value in flatten(layer).items()}


def nest(keys: Keys) -> dict[str, Any]:
    """Turn dotted keys back into nested sections."""
    values: dict[str, Any] = {"task": {}, "model": {}}
    for key, value in sorted(keys.items(), key=lambda item: item[0].count(".")):
        if key in _OPTIONAL_SECTIONS and (value is None or isinstance(value, bool)):
            if not value:
                continue
            value = {}
        *path, leaf = key.split(".")
        section = values
        for name in path:
            section = section.setdefault(name, {})
        is_integer = isinstance(value, float) and value.is_integer()  # as in `steps: 1e6`
        if isinstance(section, dict):  # if it is not, validation reports the section itself
            section[leaf] = int(value) if is_integer else value
    return values


def overlay(under: Keys, over: Keys) -> Keys:
    """Lay keys over earlier ones, and drop the earlier keys that no longer apply."""
    dropped = {cleared for key, cleared in _EXCLUSIVE_KEYS if over.get(key) is not None}
    for section in _OPTIONAL_SECTIONS.keys() & over.keys():
        if not over[section]:
            dropped |= {key for key in under if key.startswith(f"{section}.")}
    name = over.get("task.name")
    if isinstance(name, str) and name in TASK_SETTINGS:
        kept = {f"task.{key}" for key in TASK_SETTINGS[name].model_fields}
        dropped |= {key for key in under if key.startswith("task.")} - kept
    keys = {key: value for key, value in under.items() if key not in dropped} | over
    if "train.fit" not in over and isinstance(fit := under.get("train.fit"), list):
        # What a later layer sets is no longer fitted to the data.
        keys["train.fit"] = [x for x in fit if over.keys().isdisjoint(FITTED_KEYS.get(str(x), ()))]
    return keys


def refuse_unknown(keys: Iterable[str], source: str) -> None:
    for key in keys:
        if key in _SECTIONS:
            inner = ", ".join(known for known in KEYS if known.startswith(f"{key}."))
            raise InputError(f"{source}: {key} is a section. Set its keys: {inner}.")
        if key not in KEYS:
            leaf = key.rpartition(".")[2].lower()
            same_leaf = [known for known in KEYS if known.endswith(f".{leaf}")]
            hint = f"Did you mean {same_leaf[0]}?" if len(same_leaf) == 1 else suggest(key, KEYS)
            raise InputError(f"{source}: unknown key {key}. {hint}")


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the closest choice, or all choices if none is close."""
    known = list(choices)
    nearest = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."
