"""Building the variants of a comparison: a recipe per optimizer and per value of a varied key."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from optk.errors import InputError
from optk.recipe import Recipe, revise, yaml_text
from optk.recipe.keys import Keys, suggest
from optk.recipe.optimizers import (
    LIBRARY,
    OPTIMIZERS,
    defaults_for,
    incompatible_keys,
    is_tuned_for_another,
    needed_keys,
)
from optk.recipe.tasks import TASK_SETTINGS, MaskingSettings

DEFAULT_OPTIMIZERS = (
    "sgd",
    "momentum",
    "nag",
    "adagrad",
    "rmsprop",
    "adadelta",
    "adam",
    "adamw",
    "muon",
)
_MAX_VARIANTS = 100
_MAX_LENGTH = 64  # a larger multiple is more likely a number of steps, given by mistake


@dataclass(frozen=True)
class Variant:
    name: str
    recipe: Recipe  # the search starts at its settings
    fixed: frozenset[str] = frozenset()  # the keys of --vary, which the search must not tune
    eval_recipe: Recipe | None = None  # gives the task and dev data, if `recipe` does not
    held: frozenset[str] = frozenset()  # the keys of --set, which the default search leaves alone
    length: float = 1  # as a multiple of the length that the user's recipe gives

    @property
    def label(self) -> str:
        return self.name if self.length == 1 else f"{self.name} at {self.length:g}×"

    def revised(self, keys: Keys) -> "Variant":
        eval_recipe = self.eval_recipe and revise(self.eval_recipe, keys)
        return replace(self, recipe=revise(self.recipe, keys), eval_recipe=eval_recipe)

    def at_length(self, length: float) -> "Variant":
        """Return this variant with a multiple of its steps or epochs."""
        if length == 1:
            return self
        train = self.recipe.train
        keys: Keys = {"train.epochs": (train.epochs or 1) * length}
        if train.steps:
            keys = {"train.steps": max(round(train.steps * length), 1)}
        return replace(self.revised(keys), length=length)


def parse_lengths(text: str) -> list[float]:
    """Parse `--lengths 0.25,0.5` into multiples of the run's length."""
    problem = (
        f"--lengths {text}: give multiples of the recipe's length, above 0 and up to "
        f"{_MAX_LENGTH}, as in --lengths 0.25,0.5,2. They are not numbers of steps."
    )
    try:
        lengths = [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(problem) from None
    if not all(0 < length <= _MAX_LENGTH for length in lengths):
        raise InputError(problem)
    return lengths


def choose_baseline(variants: Sequence[Variant], name: str | None) -> str:
    """Return the name of the variant that the others are measured against."""
    names = [variant.name for variant in variants]
    if name is None:
        return "adamw" if "adamw" in names else names[0]
    for spelling in (name, name.lower()):
        if spelling in names:
            return spelling
    raise InputError(f"--baseline {name} is not one of the variants. {suggest(name, names)}")


def parse_variations(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Parse the `--vary key=a,b` options into a list of values for every key."""
    varied: dict[str, list[Any]] = {}
    for text in texts:
        key, _, values = text.partition("=")
        listed = yaml_text.parse(f"[{values}]", f"--vary {key}")
        if not listed or key.strip() == "seed":
            raise InputError(f"--vary {text}: write key=a,b for any recipe key but the seed.")
        varied.setdefault(key.strip(), []).extend(listed)
    return varied


def make_variants(
    load: Callable[[Keys], Recipe],
    optimizers: Sequence[str],
    varied: Mapping[str, Sequence[Any]],
    user_keys: Keys,
) -> list[Variant]:
    """Return a variant for every combination of an optimizer and the varied values.

    `load` resolves the recipe with additional keys. `user_keys` are those that the user has set,
    which hold for every optimizer.
    """
    base = load({})
    axes = dict(varied)
    names = optimizers or list(axes.pop("optimizer.name", []))
    if not names and not axes:
        names = DEFAULT_OPTIMIZERS
    if len(names or [base]) * math.prod(map(len, axes.values())) > _MAX_VARIANTS:
        raise InputError(f"That makes more than {_MAX_VARIANTS} variants. Vary fewer values.")
    variants = {}
    for optimizer, *values in product(names or [base.optimizer.name], *axes.values()):
        keys = dict(zip(axes, values, strict=True))
        parts = [str(optimizer)] if len(names) > 1 or not keys else []
        parts += [f"{key.rpartition('.')[2]}={yaml_text.inline(v)}" for key, v in keys.items()]
        if is_tuned_for_another(base.optimizer.name, optimizer):
            # Start from the AdamW recipe that this one extends.
            origin = load(keys | {"optimizer.name": "adamw"})
        else:
            origin = load(keys)
        optimizer_keys = _optimizer_keys(origin, str(optimizer), user_keys)
        if names and optimizer not in OPTIMIZERS:
            optimizer_keys |= _weight_decay_keys(origin, str(optimizer), user_keys | keys)
        variants[" ".join(parts)] = revise(origin, optimizer_keys, keys)
    eval_keys = _common_evaluation(base, list(variants.values()))
    return [
        Variant(
            name,
            recipe,
            fixed=frozenset(axes),
            eval_recipe=revise(recipe, eval_keys) if eval_keys else None,
            held=frozenset(user_keys),
        )
        for name, recipe in variants.items()
    ]


def _optimizer_keys(recipe: Recipe, name: str, user_keys: Keys) -> Keys:
    """Return the keys that switch a recipe to another optimizer.

    The optimizer gets its defaults, and the recipe's learning rate is scaled to its range.
    """
    current = recipe.optimizer
    is_builtin = name in OPTIMIZERS and name not in LIBRARY
    no_options: Keys = {"optimizer.options": {}} if is_builtin else {}
    if name == current.name:
        return no_options
    reset_keys = {*incompatible_keys(name), *incompatible_keys(current.name), "optimizer.gamma"}
    # A key that the user has not set becomes None, which stands for the optimizer's default.
    keys = {key: user_keys.get(key) for key in reset_keys} | {"optimizer.name": name}
    keys |= {"optimizer.options": user_keys.get("optimizer.options", {})} | no_options
    keys |= needed_keys(name)
    scale = defaults_for(name).scale / defaults_for(current.name).scale
    body_lr = current.body_lr and current.body_lr * scale
    return keys | {"optimizer.lr": current.lr * scale, "optimizer.body_lr": body_lr}


def _weight_decay_keys(recipe: Recipe, name: str, user_keys: Keys) -> Keys:
    """Give a user's class the weight decay of AdamW, so that only the algorithms differ."""
    current = recipe.optimizer
    if name == current.name:
        if "weight_decay" in current.model_fields_set or "weight_decay" in current.options:
            return {}
    elif "weight_decay" in (user_keys.get("optimizer.options") or {}):
        return {"optimizer.weight_decay": 0}  # the class decays by itself; optk must not repeat it
    adamw = revise(recipe, _optimizer_keys(recipe, "adamw", user_keys))
    return {"optimizer.weight_decay": adamw.optimizer.weight_decay}


def _common_evaluation(base: Recipe, recipes: list[Recipe]) -> dict[str, Any]:
    """Return the keys that score language models on the same task, windows and masks.

    They are needed only if the variants differ in their objective or their sequence length.
    """
    same_task = (
        len({(recipe.task.model_dump_json(), recipe.data.max_length) for recipe in recipes}) == 1
    )
    if same_task or not all(recipe.task.pretraining for recipe in recipes):
        return {}
    objectives = {"mlm" if isinstance(x.task, MaskingSettings) else x.task.name for x in recipes}
    if len(objectives) > 1:
        raise InputError(f"The losses of {' and '.join(sorted(objectives))} do not compare.")
    (objective,) = objectives
    targets = base.task.model_dump(include=set(TASK_SETTINGS[objective].model_fields))
    return {
        "data.max_length": min(recipe.data.max_length for recipe in recipes),
        "task": targets | {"name": objective},
    }
