"""A dev metric over the course of training, and how soon it reaches a target."""

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from optk.compare.paired import Estimate, mean_ratio
from optk.compare.trial import Outcome
from optk.tasks.task import Metric

_TOLERANCE = 1e-9  # so that rounding cannot make a variant miss a target set by its score


class CurvePoint(NamedTuple):
    step: float
    seconds: float
    value: float
    spread: float = 0  # the standard deviation over seeds


def mean_curve(outcomes: Iterable[Outcome], name: str) -> list[CurvePoint]:
    """Average a metric at every evaluated step, over the seeds that reached that step."""
    by_step: dict[int, list[tuple[float, float]]] = {}
    for outcome in outcomes:
        for measurement in outcome.curve:
            value = measurement.metrics.get(name)
            if value is not None:
                by_step.setdefault(measurement.step, []).append((measurement.seconds, value))
    curve = []
    for step in sorted(by_step):
        seconds, values = zip(*by_step[step], strict=True)
        spread = stdev(values) if len(values) > 1 else 0
        curve.append(CurvePoint(step, fmean(seconds), fmean(values), spread))
    return curve


def first_reaching(curve: Sequence[CurvePoint], target: float, metric: Metric) -> CurvePoint | None:
    """Return where the curve first reaches the target, interpolated between two evaluations."""
    sign = 1 if metric.higher_is_better else -1
    previous = None
    for point in curve:
        if sign * (point.value - target) >= -_TOLERANCE:
            if previous is None:
                return point
            fraction = min((target - previous.value) / (point.value - previous.value), 1)
            step = previous.step + fraction * (point.step - previous.step)
            seconds = previous.seconds + fraction * (point.seconds - previous.seconds)
            return CurvePoint(step, seconds, target)
        previous = point
    return None


def speedups(
    pairs: Iterable[tuple[Outcome, Outcome]], metric: Metric
) -> tuple[Estimate, Estimate] | None:
    """Return how many times faster a variant is than a baseline, in steps and in seconds.

    A pair holds the two runs of one seed, the variant's first. Its target is the worse of their two
    final scores, which both reach. The result is None if a run was there by its first evaluation,
    since the step at which it got there is then unknown.
    """
    worse = min if metric.higher_is_better else max
    by_steps, by_seconds = [], []
    for pair in pairs:
        target = worse(score for run in pair if (score := run.metrics[metric.name]) is not None)
        arrivals = []
        for run in pair:
            curve = mean_curve([run], metric.name)
            arrival = first_reaching(curve, target, metric)
            if arrival is None or arrival == curve[0]:
                return None
            arrivals.append(arrival)
        variant, baseline = arrivals
        by_steps.append(baseline.step / variant.step)
        by_seconds.append(baseline.seconds / variant.seconds)
    return mean_ratio(by_steps), mean_ratio(by_seconds)
