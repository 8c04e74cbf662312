"""Ranking the variants. Two are tied unless their difference on paired seeds is significant."""

import math
from collections.abc import Sequence
from statistics import fmean, median_low, stdev
from typing import Any

from optk.compare.candidate import Candidate
from optk.compare.curves import first_reaching, mean_curve, speedups
from optk.compare.paired import Estimate, mean_difference, seeds_needed

type Standing = dict[str, Any]  # a row of `ranking` in results.json
_STATUSES = ("ranked", "did not learn", "diverged")  # in the order of the table
_ROUNDING = 1e-5  # scores that differ by less than this fraction are equal, however consistently


def rank(candidates: Sequence[Candidate], baseline: str) -> tuple[list[Standing], float | None]:
    """Return the standings, best first, and the target for timing: the median variant's score.

    The order of a standing's keys is that of the columns of results.csv.
    """
    sign = 1 if candidates[0].metric.higher_is_better else -1
    by_name = {candidate.variant.name: candidate for candidate in candidates}
    statuses = {name: _status(candidate) for name, candidate in by_name.items()}
    standings = sorted(
        map(_summary, candidates),
        key=lambda row: (_STATUSES.index(statuses[row["name"]]), -sign * (row["score"] or 0)),
    )
    ranked = [standing for standing in standings if statuses[standing["name"]] == "ranked"]
    target = sign * median_low(sign * standing["score"] for standing in ranked) if ranked else None
    places = _places(ranked)
    reference = next((standing for standing in ranked if standing["name"] == baseline), None)
    for standing in standings:
        name = standing["name"]
        place, rival = places.get(name, (None, None))
        standing |= _time_to_target(by_name[name], target if place else None)
        standing |= {"rank": place, "status": statuses[name]}
        standing |= _search_summary(by_name[name])
        standing |= _against_rival(standing, rival)
        difference, speeds = None, None
        if place and reference and name != baseline:
            difference = mean_difference(_differences(standing, reference))
            ours, theirs = by_name[name].finals, by_name[baseline].finals
            speeds = speedups([(ours[seed], theirs[seed]) for seed in ours], by_name[name].metric)
        standing |= _fields("difference", difference)
        standing |= _fields("speedup_steps", speeds[0] if speeds else None)
        standing |= _fields("speedup_seconds", speeds[1] if speeds else None)
    return standings, target


def _places(ranked: Sequence[Standing]) -> dict[str, tuple[int, Standing | None]]:
    """Return each variant's rank, and the rival that it was tested against.

    The rival is the best variant of the latest rank. One that ties with it shares that rank.
    """
    places: dict[str, tuple[int, Standing | None]] = {}
    rival, rivals_place = None, 1
    for place, standing in enumerate(ranked, 1):
        if rival and _is_tie(standing, rival):
            places[standing["name"]] = rivals_place, rival
        else:
            places[standing["name"]] = place, rival
            rival, rivals_place = standing, place
    return places


def _against_rival(standing: Standing, rival: Standing | None) -> Standing:
    gap = mean_difference(_differences(standing, rival)) if rival else None
    more_seeds = _more_seeds(standing, rival) if rival and _is_tie(standing, rival) else None
    return {
        "compared_with": rival and rival["name"],
        **_fields("gap", gap),
        "more_seeds": more_seeds,
    }


def _summary(candidate: Candidate) -> Standing:
    """Summarise a variant's trials. One that diverged on any fresh seed has no score."""
    finals = [outcome for _, outcome in sorted(candidate.finals.items())]
    values = _final_scores(candidate)
    timed = finals or list(candidate.tuning.values())
    return {
        "name": candidate.variant.name,
        "score": fmean(values) if values else None,
        "spread": stdev(values) if len(values) > 1 else None,
        "scores": [candidate.value(outcome) for outcome in finals],
        "lr": candidate.best.settings["lr"],
        "warmup": candidate.best.settings["warmup"],
        "edges": candidate.search.edges(candidate.scores),
        "diverged_trials": sum(
            outcome.diverged for outcome in (*candidate.tuning.values(), *finals)
        ),
        "steps": fmean(outcome.steps for outcome in timed),
        "tokens": fmean(outcome.tokens for outcome in timed),
        "seconds": fmean(outcome.seconds for outcome in timed),
        "step_seconds": sum(outcome.seconds for outcome in timed)
        / sum(outcome.steps for outcome in timed),
        "state_bytes": max(outcome.state_bytes for outcome in timed),
    }


def _search_summary(candidate: Candidate) -> Standing:
    return {
        "settings": candidate.best.own_settings,
        "not_reached": candidate.search.not_reached(candidate.scores),
        "pruned_trials": sum(outcome.pruned for outcome in candidate.tuning.values()),
    }


def _final_scores(candidate: Candidate) -> list[float]:
    """Return the scores on the fresh seeds, or nothing if any of them diverged."""
    scores = [candidate.value(outcome) for outcome in candidate.finals.values()]
    values = [value for value in scores if value is not None]
    return values if len(values) == len(scores) else []


def _status(candidate: Candidate) -> str:
    """Decide whether a variant did better than chance, by its means over the fresh seeds."""
    if not _final_scores(candidate):
        return "diverged"
    if candidate.chance is None:
        return "ranked"
    means = {}
    for name in candidate.chance.thresholds:
        scores = [outcome.metrics.get(name) for outcome in candidate.finals.values()]
        if values := [value for value in scores if value is not None]:
            means[name] = fmean(values)
    return "ranked" if candidate.chance.beaten_by(means) else "did not learn"


def _time_to_target(candidate: Candidate, target: float | None) -> Standing:
    curve = mean_curve(candidate.finals.values(), candidate.metric.name)
    arrival = None if target is None else first_reaching(curve, target, candidate.metric)
    return {
        "steps_to_target": arrival.step if arrival else None,
        "seconds_to_target": arrival.seconds if arrival else None,
    }


def _differences(first: Standing, second: Standing) -> list[float]:
    """Return the first variant's score minus the second's, seed by seed."""
    return [a - b for a, b in zip(first["scores"], second["scores"], strict=True)]


def _is_equal(first: Standing, second: Standing) -> bool:
    return math.isclose(first["score"], second["score"], rel_tol=_ROUNDING)


def _is_tie(first: Standing, second: Standing) -> bool:
    """Whether the interval of the difference holds zero. On one seed, only equal scores tie."""
    _, low, high = mean_difference(_differences(first, second))
    return _is_equal(first, second) or (low is not None and high is not None and low <= 0 <= high)


def _more_seeds(first: Standing, second: Standing) -> int | None:
    differences = _differences(first, second)
    needed = None if _is_equal(first, second) else seeds_needed(differences)
    return needed and max(needed - len(differences), 1)


def _fields(name: str, estimate: Estimate | None) -> Standing:
    names = name, f"{name}_low", f"{name}_high"
    return dict(zip(names, estimate, strict=True)) if estimate else dict.fromkeys(names)
