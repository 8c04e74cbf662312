"""The one resolver, from what a user has asked for to the recipe that trains.

Its layers are a shipped recipe, then the settings that suit the model, then the user's keys.
What only the data can tell, such as the labels, is filled in when `make_plan` reads it. That
includes the settings for a small data set, which `fitting.py` chooses.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from optk.events import Job, Note
from optk.recipe import Recipe, read_recipe, shipped_recipes
from optk.recipe.keys import Keys, merged
from optk.recipe.loading import check_task_name, keys_set_by
from optk.recipe.presets import PRESETS
from optk.recipe.tasks import TASK_NAMES

# The papers' recipes, for the tasks that have no recipe of their own name.
_PRETRAINING_RECIPES = {
    "causal-lm": "gpt1",
    **dict.fromkeys(["mlm", "mlm-nsp", "permutation-lm"], "bert-base"),
}
_NARROW = 256  # up to this width, BERT-base's learning rate is far too low


class _Model(NamedTuple):
    causal: bool
    width: int
    can_offset_output: bool = True


def resolve_recipe(
    name: str | Path | None, *overrides: Mapping[str, Any], for_comparison: bool = False
) -> Job[Recipe]:
    """Without a name, the shipped recipe that fits the task and the model in `overrides`."""
    name = name or (yield from _default_recipe(merged(overrides), for_comparison))
    if for_comparison:  # which tunes the learning rate itself, and saves no model
        overrides = (*overrides, {"train.fit": [], "train.calibrate": False})
    recipe = read_recipe(name, *overrides)
    if name not in TASK_NAMES or Path(name).is_file():
        return recipe

    # A task's recipe is made for BERT-base, so another kind of model gets other settings.
    model = yield from _describe(recipe.model.name)
    if recipe.task.target_scale and not model.can_offset_output:
        overrides = ({"task.center": 0}, *overrides)
        recipe = read_recipe(name, *overrides)
    is_narrow = (recipe.model.hidden or model.width) <= _NARROW
    if recipe.task.head == "span":
        fitting = "squad-tiny" if is_narrow else None
    elif is_narrow:
        fitting = "tiny-finetune"
    else:
        fitting = "gpt-finetune" if model.causal else None
    if fitting is None:
        return recipe
    resolved = read_recipe(name, keys_set_by(fitting, "train", "optimizer", "schedule"), *overrides)
    if resolved != recipe:
        yield Note(f"For this model, the recipe {fitting} gives the training settings.")
    return resolved


def task_recipe(task: str, *overrides: Mapping[str, Any]) -> Recipe:
    """A task's default settings, for the jobs that train nothing."""
    name = check_task_name(task)
    path = shipped_recipes()[_PRETRAINING_RECIPES.get(name, name)]
    return read_recipe(path, {"task.name": name}, *overrides)


def _default_recipe(keys: Keys, for_comparison: bool) -> Job[str]:
    task = keys.get("task.name") or "causal-lm"
    if task in TASK_NAMES and task not in _PRETRAINING_RECIPES:
        return str(task)
    if model := str(keys.get("model.name") or ""):
        kind = "gpt" if (yield from _describe(model)).causal else "bert"
        if keys.get("model.pretrained") or model not in PRESETS:
            return f"{kind}-continue"
    else:
        kind = "gpt" if task == "causal-lm" else "bert"
    if for_comparison:
        return f"{kind}-trial"
    if kind == "gpt" and not model and not keys.get("data.train"):
        return "gpt-builtin"
    # No family with rotary positions has a head for the next sentence.
    learns_next_sentence = kind == "bert" and task not in ("mlm", "permutation-lm")
    return "bert-tiny" if learns_next_sentence else f"{kind}-fast"


def _describe(name: str) -> Job[_Model]:
    if preset := PRESETS.get(name):
        return _Model(preset.causal, preset.hidden)
    from optk.model.folder import open_model  # only now, since it imports torch

    architecture = (yield from open_model(name)).architecture
    return _Model(architecture.causal, architecture.hidden, architecture.can_offset_output)
