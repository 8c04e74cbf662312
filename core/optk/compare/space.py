"""The search space: which settings of a variant are tuned, and the values that each can take."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_low

from optk.compare.search import Axis
from optk.compare.variants import Variant
from optk.errors import InputError
from optk.optim.rules import find_class
from optk.optim.schedules import warmup_steps
from optk.recipe.keys import Keys
from optk.recipe.optimizers import (
    LIBRARY,
    OPTIMIZERS,
    OPTION_PREFIX,
    SEARCHABLE,
    OptimizerSettings,
)

_MAX_DOUBLINGS = 10  # of the learning rate, up and down
_WARMUPS = (0.0, 0.03, 0.1, 0.25, 0.5, 0.8)  # fractions of the run
_MAX_WARMUP = 0.99  # from 1 on, `schedule.warmup` would be read as a number of steps
_MOMENTA = (0.5, 0.8, 0.9, 0.95, 0.98)
# The default values of an optimizer's own settings. The recipe's value is added to each.
_OWN_VALUES = {
    "gamma": _MOMENTA,
    "beta1": _MOMENTA,
    "beta2": (0.8, 0.9, 0.95, 0.98, 0.999),
    "weight_decay": (0.0, 0.01, 0.1, 0.3, 1.0),
}
# The usual values of these suit long runs, so the search tries a shorter memory first.
_LOWER_FIRST = ("gamma", "beta1", "beta2")
_BETAS = ("beta1", "beta2")


def search_space(variant: Variant, steps: int) -> list[Axis]:
    """Return a variant's axes: the learning rate, the warm-up, and its optimizer's own settings.

    A key of --vary is never tuned. Otherwise `optimizer.search` decides. Without an entry there,
    an own setting is tuned unless the user has set it with --set.
    """
    optimizer = variant.recipe.optimizer
    current = _current_values(optimizer)
    current["lr"] = _three_digits(optimizer.lr)
    current["warmup"] = min(warmup_steps(variant.recipe.schedule, steps) / steps, _MAX_WARMUP)
    doublings = range(-_MAX_DOUBLINGS, _MAX_DOUBLINGS + 1)
    space: dict[str, Sequence[float]] = {
        "lr": [_three_digits(optimizer.lr * 2.0**power) for power in doublings],
        "warmup": _WARMUPS,
    }
    for name, values in _OWN_VALUES.items():
        # A setting at 0 is switched off. Adam with a tuned weight decay would be AdamW.
        if current.get(name) and _recipe_key(name) not in variant.held:
            space[name] = [*values, current[name]]
    space |= _given_space(optimizer, current)
    axes = []
    for name, listed in space.items():
        if listed and _recipe_key(name) not in variant.fixed:
            axes.append(_axis(name, listed, current.get(name)))
        elif name in ("lr", "warmup"):  # every trial reports these two, tuned or not
            axes.append(Axis(name, (current[name],), start=0))
    return axes


def recipe_keys(optimizer: OptimizerSettings, settings: Mapping[str, float]) -> Keys:
    """Return the recipe keys for a point of the search. `body_lr` keeps its ratio to `lr`."""
    keys: Keys = {_recipe_key(name): value for name, value in settings.items()}
    if optimizer.body_lr:
        keys["optimizer.body_lr"] = optimizer.body_lr * settings["lr"] / optimizer.lr
    if "optimizer.betas" in keys:
        values = _current_values(optimizer) | dict(settings)
        keys["optimizer.betas"] = [values[name] for name in _BETAS]
    if "optimizer.options" in keys:
        keys["optimizer.options"] = optimizer.options | {
            name.removeprefix(OPTION_PREFIX): value
            for name, value in settings.items()
            if name.startswith(OPTION_PREFIX)
        }
    return keys


def _recipe_key(setting: str) -> str:
    if setting == "warmup":
        return "schedule.warmup"
    return "optimizer.betas" if setting in _BETAS else f"optimizer.{setting.partition('.')[0]}"


def _current_values(optimizer: OptimizerSettings) -> dict[str, float]:
    """Return the own settings that this optimizer has, with their values before any tuning."""
    if optimizer.imported:
        parameters = inspect.signature(find_class(optimizer.name)).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
    else:
        defaults = OPTIMIZERS[optimizer.name].keys
    given = defaults | optimizer.model_dump(exclude_none=True)
    # An entry of `options` overrides the recipe's key of the same name, so tuning that would do
    # nothing.
    has = {"gamma", "betas", "eps"}.intersection(defaults).difference(optimizer.options)
    values = {name: given[name] for name in has}
    betas = values.pop("betas", None)
    if isinstance(betas, list | tuple) and len(betas) == len(_BETAS):
        values |= dict(zip(_BETAS, betas, strict=True))
    # A class may use these names for something that is no fraction, or give no default.
    values = {name: x for name, x in values.items() if isinstance(x, int | float) and 0 <= x < 1}
    values["weight_decay"] = optimizer.weight_decay
    options = (defaults if optimizer.imported else {}) | optimizer.options
    return values | {
        OPTION_PREFIX + name: x for name, x in options.items() if isinstance(x, int | float)
    }


def _given_space(
    optimizer: OptimizerSettings, settings: Iterable[str]
) -> dict[str, Sequence[float]]:
    """Return the entries of `optimizer.search` that apply to an optimizer with these settings."""
    takes_options = optimizer.imported or optimizer.name in LIBRARY

    def applies(name: str) -> bool:
        return takes_options if name.startswith(OPTION_PREFIX) else name in settings

    own = optimizer.search.get(optimizer.name, {})
    if foreign := [name for name in own if not applies(name)]:
        known = ", ".join(filter(applies, SEARCHABLE))
        raise InputError(
            f"optimizer.search lists {foreign[0]} for {optimizer.name}, which has no such setting. "
            f"It has {known}."
        )
    shared = {
        name: values
        for name, values in optimizer.search.items()
        if isinstance(values, list) and applies(name)
    }
    return shared | dict(own)


def _axis(name: str, values: Iterable[float], current: float | None) -> Axis:
    """The search starts at the value that is nearest to the current one, or else in the middle."""
    ordered = tuple(sorted(set(values), reverse=name in _LOWER_FIRST))
    aim = median_low(ordered) if current is None else current
    return Axis(name, ordered, ordered.index(min(ordered, key=lambda value: abs(value - aim))))


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")
