"""Statistics of two variants that ran on the same seeds: Student's t for paired samples.

A seed decides the initial weights and the data order, which help or harm both variants alike. The
difference on each seed is free of that shared luck.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

_QUANTILE = 0.975  # of a two-sided 95% interval
_POWER = 0.8  # the wanted chance that a true difference shows
MAX_SEEDS = 1000


class Estimate(NamedTuple):
    """A value and its 95% interval. One seed gives no interval."""

    value: float
    low: float | None = None
    high: float | None = None


def mean_difference(differences: Sequence[float]) -> Estimate:
    mean, count = fmean(differences), len(differences)
    if count < 2:
        return Estimate(mean)
    half_width = _critical_t(count) * stdev(differences) / math.sqrt(count)
    return Estimate(mean, mean - half_width, mean + half_width)


def mean_ratio(ratios: Sequence[float]) -> Estimate:
    """The geometric mean, so that swapping the two variants gives exactly the reciprocal."""
    logarithms = mean_difference([math.log(ratio) for ratio in ratios])
    return Estimate(*(math.exp(each) for each in logarithms if each is not None))


def seeds_needed(differences: Sequence[float]) -> int | None:
    """Return how many seeds in all would show a difference of this mean and spread.

    It is None if that takes more than `MAX_SEEDS`, or if one seed shows no spread.
    """
    if len(differences) < 2 or fmean(differences) == 0:
        return None
    spread = stdev(differences)
    if spread == 0:
        return 2
    effect_size = abs(fmean(differences)) / spread
    counts = range(2, MAX_SEEDS + 1)
    place = bisect_left(counts, True, key=lambda count: _power(effect_size, count) >= _POWER)
    return counts[place] if place < len(counts) else None


def _critical_t(count: int) -> float:
    from scipy.special import stdtrit  # SciPy is slow to import, and workers do not need it

    return float(stdtrit(count - 1, _QUANTILE))


def _power(effect_size: float, count: int) -> float:
    """The chance that the interval of `count` seeds lies wholly on the true side of zero."""
    from scipy.stats import nct

    return float(nct.sf(_critical_t(count), count - 1, effect_size * math.sqrt(count)))
