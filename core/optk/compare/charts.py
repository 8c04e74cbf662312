"""A comparison's charts, in which every variant keeps one colour and line style."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from optk.compare.candidate import Candidate
from optk.compare.curves import mean_curve
from optk.recipe.optimizers import OPTIMIZERS
from optk.report.plots import COLOURS, Chart, Line

# An optimizer's place in this list is the number of its style. Those that are most often compared
# with each other get different colours, and those whose curves may coincide get different dashes.
_COMMON = ("adamw", "adam", "rmsprop", "momentum", "muon", "nag", "sgd", "adadelta", "adagrad")
_STYLE_ORDER = list(dict.fromkeys([*_COMMON, "lion", "soap", *OPTIMIZERS]))


def style_numbers(optimizers: Sequence[str]) -> list[int]:
    """Return a different style for each variant, given the names of their optimizers.

    The first variant of a built-in optimizer always gets that optimizer's style. Any other variant
    gets a free style in the colour that is least used so far.
    """
    styles = {
        optimizers.index(name): style
        for style, name in enumerate(_STYLE_ORDER)
        if name in optimizers
    }
    for place in range(len(optimizers)):
        if place not in styles:
            uses = Counter(style % len(COLOURS) for style in styles.values())
            free = set(range(len(optimizers) + len(COLOURS))) - set(styles.values())
            styles[place] = min((uses[style % len(COLOURS)], style) for style in free)[1]
    return [styles[place] for place in range(len(optimizers))]


def charts(candidates: Sequence[Candidate], results: Mapping[str, Any]) -> dict[str, Chart]:
    """Return the charts by the names of their files. Their legends follow the ranking."""
    by_name = {candidate.variant.name: candidate for candidate in candidates}
    optimizers = [candidate.variant.recipe.optimizer.name for candidate in candidates]
    style_by_name = dict(zip(by_name, style_numbers(optimizers), strict=True))
    styles = {row["name"]: style_by_name[row["name"]] for row in results["ranking"]}
    metric, made = results["metric"], {}
    for shown in dict.fromkeys(("loss", metric)):
        by_step, by_time = [], []
        for name, style in styles.items():
            curve = mean_curve(by_name[name].finals.values(), shown)
            by_step.append(_line(name, style, ((p.step, p.value, p.spread) for p in curve)))
            by_time.append(_line(name, style, ((p.seconds, p.value, p.spread) for p in curve)))
        made[f"{shown}-by-step"] = Chart("step", f"dev {shown}", by_step)
        made[f"{shown}-by-seconds"] = Chart("seconds of training", f"dev {shown}", by_time)
    final = f"final dev {metric}"
    lines = [_by_learning_rate(by_name[name], style) for name, style in styles.items()]
    made[f"{metric}-by-learning-rate"] = Chart("peak learning rate", final, lines, log_x=True)
    if results["lengths"]:
        lines = [_by_length(results["lengths"], name, style) for name, style in styles.items()]
        made[f"{metric}-by-length"] = Chart("steps in the whole run", final, lines, log_x=True)
    return made


def _line(name: str, style: int, points: Iterable[tuple[float, float, float]]) -> Line:
    """A point is an x, the mean over seeds, and the standard deviation."""
    x, y, spread = list(zip(*points, strict=True)) or ((), (), ())
    return Line(name, x, y, spread, style)


def _by_learning_rate(candidate: Candidate, style: int) -> Line:
    """Plot every learning rate at its best other settings, unless no trial of it finished."""
    scores = candidate.scores
    values = {}
    # The best trial of a learning rate is sorted last, and so overwrites the others.
    for point in sorted(scores, key=lambda point: (point[0], scores[point])):
        value = candidate.value(candidate.tuning[point])
        if value is not None:
            values[candidate.search.values(point)["lr"]] = value
    return Line(candidate.variant.name, list(values), list(values.values()), style=style)


def _by_length(lengths: Sequence[Mapping[str, Any]], name: str, style: int) -> Line:
    points = (
        (standing["steps"], standing["score"], standing["spread"] or 0)
        for length in lengths
        for standing in length["ranking"]
        if standing["name"] == name and standing["score"] is not None
    )
    return _line(name, style, points)
