"""The learning rate's share of its peak, as a function of the step."""

import math
from collections.abc import Callable

from optk.recipe.schema import ScheduleSettings

# By the share of the steps after warm-up that are done.
DECAYS: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}


def warmup_steps(schedule: ScheduleSettings, steps: int) -> int:
    return round(schedule.warmup * steps if schedule.warmup < 1 else schedule.warmup)


def rate_factor(schedule: ScheduleSettings, step: int, steps: int) -> float:
    """Steps count from 1, and none is wasted at a rate of 0."""
    warmup = warmup_steps(schedule, steps)
    if step <= warmup:
        return step / warmup
    return DECAYS[schedule.name]((step - 1 - warmup) / (steps - warmup))
