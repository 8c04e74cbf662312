"""Ties, intervals, speed-ups and run lengths, on scores that are made up."""

import math

import numpy as np
import pytest
from scipy import stats

from made_up import outcome, scored
from optk.compare.lengths import reversals, verdict_on_lengths
from optk.compare.paired import seeds_needed
from optk.compare.ranking import rank
from optk.compare.tables import tables


def ranking(finals, baseline="a", metric="loss"):
    """Each run improves by 2 between its two evaluations."""
    before = 2 if metric == "loss" else -2
    candidates = [
        scored(name, [outcome([] if x is None else [x + before, x], metric) for x in xs], metric)
        for name, xs in finals.items()
    ]
    return rank(candidates, baseline)


def ranks(finals, **options):
    return {row["name"]: row["rank"] for row in ranking(finals, **options)[0]}


def interval(row, name):
    return row[name], row[f"{name}_low"], row[f"{name}_high"]


@pytest.mark.parametrize("seed", range(8))
def test_a_tie_and_its_interval_are_those_of_scipys_paired_test(seed):
    random = np.random.default_rng(seed)
    luck = random.normal(4, 0.3, 2 + seed)
    a, b = (luck + random.normal(mean, 0.05, len(luck)) for mean in (0, 0.06))
    rows = {row["name"]: row for row in ranking({"a": a.tolist(), "b": b.tolist()})[0]}
    test = stats.ttest_rel(b, a)
    expected = (b.mean() - a.mean(), *test.confidence_interval())
    assert interval(rows["b"], "difference") == pytest.approx(expected)
    assert (rows["a"]["rank"] == rows["b"]["rank"]) == (test.pvalue > 0.05)


def test_a_small_steady_gap_is_no_tie_but_the_same_scores_on_other_seeds_are():
    assert ranks({"a": [3, 4, 5], "b": [3.1, 4.11, 5.09]}) == {"a": 1, "b": 2}
    assert ranks({"a": [3, 4, 5], "b": [5.09, 3.1, 4.11]}) == {"a": 1, "b": 1}
    assert ranks({"a": [3, 4], "b": [3 + 1e-7, 4 + 1e-7]}) == {"a": 1, "b": 1}  # only rounding
    assert ranks({"a": [3], "b": [3.1], "c": [3.1]}) == {"a": 1, "b": 2, "c": 2}


def test_a_diverged_seed_gives_no_rank_and_the_target_is_the_medians_score():
    finals = {"c": [4, 4, 4], "a": [1.9, 2, 2.1], "x": [0, None, 0], "b": [2.25, 2.15, 2.05]}
    standings, target = ranking(finals)
    assert [(row["name"], row["rank"], row["compared_with"]) for row in standings] == [
        ("a", 1, None),
        ("b", 1, "a"),
        ("c", 3, "a"),
        ("x", None, None),
    ]
    assert (target, standings[0]["spread"]) == pytest.approx((2.15, 0.1))
    # From 4 at step 100 to 2 at step 200, a passes 2.15 at 92.5% of the way.
    steps = [row["steps_to_target"] for row in standings]
    assert steps == [pytest.approx(192.5), pytest.approx(200), None, None]
    assert ranks(finals, metric="accuracy")["c"] == 1
    assert {row["difference"] for row in ranking(finals, baseline="x")[0]} == {None}


@pytest.mark.parametrize(("effect", "pairs"), [(0.2, 199), (0.5, 34), (0.8, 15), (1, 10)])
def test_the_seeds_needed_are_those_in_power_tables(effect, pairs):
    """For a paired t-test with 80% power at the two-sided 5% level, by Cohen's d."""
    differences = [effect - 1, effect, effect + 1]
    assert seeds_needed(differences) == seeds_needed([-x for x in differences]) == pairs


def test_the_table_says_how_many_more_seeds_a_tie_needs():
    finals = {"a": [4, 4, 4], "b": [3.5, 4.5, 5.5], "near": [3.01, 4.01, 5.01], "far": [8, 8, 8]}
    results = {"metric": "loss", "baseline": "a", "lengths": [], "ranking": ranking(finals)[0]}
    assert [(row[0], row[3]) for row in tables(results)[0].rows] == [
        ("rank", "more seeds"),
        ("1= a", "-"),
        ("1= near", ">1,000"),
        ("1= b", "31"),  # an effect of 0.5 needs 34
        ("4 far", "-"),
    ]


@pytest.mark.parametrize(("metric", "sign"), [("loss", -1), ("accuracy", 1)])
def test_a_variant_that_improves_twice_as_fast_has_a_speedup_of_two(metric, sign):
    def candidate(name, slopes, step_seconds):
        lines = ([20 + sign * slope * n for n in (1, 2, 3, 4)] for slope in slopes)
        return scored(name, [outcome(line, metric, step_seconds) for line in lines], metric)

    ratios = [1.6, 2, 2.5]
    both = [candidate("slow", [1, 1, 1], 0.01), candidate("fast", ratios, 0.04)]
    fast, _ = rank(both, "slow")[0]
    expected = np.exp([math.log(2), *stats.ttest_1samp(np.log(ratios), 0).confidence_interval()])
    assert interval(fast, "speedup_steps") == pytest.approx(expected)
    assert interval(fast, "speedup_seconds") == pytest.approx(expected / 4)
    _, slow = rank(both, "fast")[0]
    assert interval(slow, "speedup_steps") == pytest.approx(1 / expected[[0, 2, 1]])


def test_no_speedup_is_claimed_if_the_target_was_met_by_the_first_evaluation():
    best, _ = rank([scored("a", [outcome([9, 5])]), scored("b", [outcome([4, 3])])], "a")[0]
    assert (best["difference"], best["speedup_steps"], best["speedup_seconds"]) == (-2, None, None)


@pytest.mark.parametrize(
    ("later", "pairs", "verdict"),
    [
        ({"a": 1, "b": 2, "c": 3}, [], "the same at every length"),
        ({"a": 1, "b": 1, "c": 3}, [], "No two variants swap"),
        ({"b": 1, "a": 2, "c": 3}, [["a", "b"]], "swap places: a and b."),
        ({"a": 1, "c": 2, "b": None}, [["b", "c"]], "swap places: b and c."),
    ],
)
def test_a_ranking_fails_to_hold_only_if_two_variants_swap_places(later, pairs, verdict):
    lengths = [
        {"ranking": [{"name": name, "rank": place} for name, place in places.items()]}
        for places in ({"a": 1, "b": 2, "c": 3}, later)
    ]
    assert reversals(lengths) == pairs and verdict in verdict_on_lengths(lengths)
