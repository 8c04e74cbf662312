"""Recipe values by dotted key: which keys there are, and how one layer of them lies on another."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from optk.errors import InputError
from optk.recipe.extras import EXTRAS
from optk.recipe.fields import Section
from optk.recipe.schema import Recipe
from optk.recipe.tasks import TASK_SETTINGS

Keys: TypeAlias = dict[str, Any]  # {"train.steps": 100}

_SWITCHES = {f"extras.{name}": [kind] for name, kind in EXTRAS.items()}  # sections that can be off
_SECTIONS: Mapping[str, Sequence[type[Section]]] = {"task": list(TASK_SETTINGS.values())} | {
    name: [field.annotation]
    for name, field in Recipe.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, Section)
}
KINDS = {**_SECTIONS, **_SWITCHES}  # the classes that hold each section's keys
KEYS = ["seed"] + [
    f"{section}.{key}"
    for section, kinds in KINDS.items()
    for key in dict.fromkeys(key for kind in kinds for key in kind.model_fields)
]
# Setting the first takes away an earlier second.
_RIVALS = (
    ("train.steps", "train.epochs"),
    ("train.epochs", "train.steps"),
    ("train.batch_size", "train.batch_tokens"),
)


def flatten(values: Mapping[str, Any], prefix: str = "") -> Keys:
    keys: Keys = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and (key in _SWITCHES or "." not in key):
            keys |= {key: True} if key in _SWITCHES else {}
            keys |= flatten(value, f"{key}.")
        elif value is not None or key not in _SECTIONS:  # a heading with nothing under it
            keys[key] = value
    return keys


def merged(layers: Iterable[Mapping[str, Any]]) -> Keys:
    return {key: value for layer in layers for key, value in flatten(layer).items()}


def nest(keys: Keys) -> dict[str, Any]:
    values: dict[str, Any] = {"task": {}, "model": {}}
    for key, value in sorted(keys.items(), key=lambda item: item[0].count(".")):
        if key in _SWITCHES and (value is None or isinstance(value, bool)):
            if not value:
                continue
            value = {}
        *path, leaf = key.split(".")
        section = values
        for name in path:
            section = section.setdefault(name, {})
        whole = isinstance(value, float) and value.is_integer()  # `steps: 1e6`
        if isinstance(section, dict):  # else the schema refuses the section itself
            section[leaf] = int(value) if whole else value
    return values


def overlay(under: Keys, over: Keys) -> Keys:
    """Later keys win, and take away the earlier ones that they leave without meaning."""
    dropped = {other for one, other in _RIVALS if over.get(one) is not None}
    for switch in _SWITCHES.keys() & over.keys():
        dropped |= {key for key in under if key.startswith(f"{switch}.") and not over[switch]}
    name = over.get("task.name")
    if isinstance(name, str) and name in TASK_SETTINGS:
        kept = {f"task.{key}" for key in TASK_SETTINGS[name].model_fields}
        dropped |= {key for key in under if key.startswith("task.")} - kept
    return {key: value for key, value in under.items() if key not in dropped} | over


def refuse_unknown(keys: Iterable[str], source: str) -> None:
    for key in keys:
        if key in _SECTIONS:
            inner = ", ".join(known for known in KEYS if known.startswith(f"{key}."))
            raise InputError(f"{source}: {key} is a section. Set its keys: {inner}.")
        if key not in KEYS:
            leaf = key.rpartition(".")[2].lower()
            moved = [known for known in KEYS if known.endswith(f".{leaf}")]
            hint = f"Did you mean {moved[0]}?" if len(moved) == 1 else suggest(key, KEYS)
            raise InputError(f"{source}: unknown key {key}. {hint}")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or else all of them."""
    known = list(choices)
    nearest = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."
