"""What may change when a run is resumed."""

from collections.abc import Collection

from optk.errors import InputError
from optk.recipe import Recipe, revise
from optk.recipe.keys import FITTED_KEYS, flatten
from optk.tasks.task import Hashes

# These leave the result as it is, beyond rounding and dropout masks. Data is compared by content.
_FREE = (
    "train.log_every",
    "train.save_every",
    "train.keep_checkpoints",
    "train.token_budget",
    "train.lanes",
    "train.compile",
    "train.activation_checkpointing",
    "train.parallel",
    "train.deterministic",
    "train.tensorboard",
    "train.calibrate",
    "train.device",
    "optimizer.search",
    "data.train",
    "data.dev",
)
# A single run may change these too. The trials of a comparison would no longer compare.
_FREE_IN_SINGLE_RUN = ("train.steps", "train.epochs", "train.minutes", "train.precision")
_BY_MACHINE: dict[str, object] = {
    "train.precision": "auto",
    "train.token_budget": None,
    "train.lanes": None,
    "train.compile": "auto",
}
_AUTOMATIC = _BY_MACHINE | {
    "train.eval_every": None,
    "data.rules": 2,
    "task.found_columns": {},
    "task.labels": [],
    "task.pair": None,
    "task.multi_label": None,
    "task.max_answer": None,
    "data.decimal_comma": None,
    "task.center": None,
    "task.spread": None,
}


def free_keys(recipe: Recipe) -> set[str]:
    """Batch normalisation makes the size of a micro-batch part of the model."""
    return set(_FREE) - ({"train.token_budget"} if recipe.model.norm == "batch" else set())


def resumed_recipe(recipe: Recipe, stored: Recipe, single_run: bool = True) -> Recipe:
    """The recipe with the run's automatic choices, or an error that names what differs."""
    recipe = _with_timed_steps(recipe, stored)
    before, now = flatten(stored.model_dump()), flatten(recipe.model_dump())
    reused = {
        key: before[key]
        for key in _AUTOMATIC.keys() & before.keys() & now.keys()
        if now[key] == _AUTOMATIC[key]
    }
    for fitted in recipe.train.fit:
        reused |= {key: before[key] for key in FITTED_KEYS[fitted] if key != "optimizer.name"}
    reused["train.fit"] = []
    if recipe.train.parallel == "fsdp":
        reused.pop("train.compile", None)
    now |= reused
    free = free_keys(stored) | set(_FREE_IN_SINGLE_RUN if single_run else ())
    changes = [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in before | now
        if before.get(key) != now.get(key) and key not in free
    ]
    if changes:
        raise InputError(
            f"The recipe changed since this run began: {'; '.join(changes)}. Only logging, saving, "
            "the device and how it is used, a single run's length and precision and, without "
            "batch norm, the token budget may change. Undo it, or start a new run."
        )
    return revise(recipe, reused)


def _with_timed_steps(recipe: Recipe, stored: Recipe) -> Recipe:
    """A run that was fitted to a time keeps its steps, however fast the machine is now."""
    minutes = recipe.train.minutes
    if not minutes or recipe.train.steps:
        return recipe
    if minutes != stored.train.minutes or not stored.train.steps:
        raise InputError(
            "train.minutes cannot change once a run has begun. To make the run longer, set "
            "train.steps."
        )
    return revise(recipe, recipe.keys_for_steps(stored.train.steps))


def automatic_keys(recipe: Recipe) -> list[str]:
    """The keys that optk will choose for the device."""
    keys = flatten(recipe.model_dump())
    return [key for key, automatic in _BY_MACHINE.items() if keys[key] == automatic]


def still_automatic(
    recipe: Recipe, stored: Recipe, chosen: Collection[str] | None, user_keys: Collection[str]
) -> dict[str, object]:
    """Of the keys that optk has `chosen` for a run's device, those that the user has not set.

    Each comes with the value that makes optk choose again. None stands for all such keys.
    """
    before, now = flatten(stored.model_dump()), flatten(recipe.model_dump())
    keys = set(_BY_MACHINE if chosen is None else chosen) - set(user_keys)
    keys &= free_keys(stored) | set(_FREE_IN_SINGLE_RUN)
    return {
        key: value for key, value in _BY_MACHINE.items() if key in keys and now[key] == before[key]
    }


def check_not_shorter(steps: int, planned: int) -> None:
    if steps < planned:
        raise InputError(
            f"This run was planned for {planned:,} steps, and train.steps or train.epochs now "
            f"gives {steps:,}. A run may grow longer, but not shorter."
        )


def check_same_data(before: Hashes, now: Hashes, remedy: str) -> None:
    """Compare the splits that were read now."""
    for split, new in now.items():
        old = before[split]
        if list(old) != list(new):
            changed = [path for key, path in (old | new).items() if (key in old) != (key in new)]
            what = (
                f"{changed[0]} was edited, added or removed"
                if changed
                else "its files changed order"
            )
            raise InputError(
                f"The {split} data changed since this run began: {what}. Restore it, or {remedy}."
            )


def check_same_split(before: dict[str, int], now: dict[str, int]) -> None:
    """The same files may be named otherwise, as when a training file is also given as dev."""
    if before != now:
        raise InputError(
            f"The data is split otherwise than when this run began: it had {before} examples, and "
            f"now has {now}. Restore data.train and data.dev, or start a new run."
        )
