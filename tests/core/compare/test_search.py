"""The search and the ranking, on scores that are made up."""

import math
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optk.compare.baseline import Baseline

from optk.compare.candidate import Candidate
from optk.compare.ranking import rank
from optk.compare.search import Search, best_point
from optk.compare.surface import SURFACES, descend
from optk.compare.trial import Measurement, Outcome
from optk.compare.variants import Variant, make_variants, parse_variations
from optk.recipe import read_recipe
from optk.tasks.task import Metric


def climb(search, score, trials):
    tried = {}
    while len(tried) < trials and (point := search.next_point(tried)):
        assert point not in tried
        tried[point] = score(*point)
    return tried


@given(st.integers(-4, 4), st.integers(0, 4))
def test_the_search_finds_a_peak_and_then_flags_no_edge(learning_rate, warmup):
    search = Search(1e-3, 0.1)
    tried = climb(search, lambda r, w: -((r - learning_rate) ** 2) - (w - warmup) ** 2, 20)
    assert best_point(tried) == (learning_rate, warmup) and search.edges(tried) == []
    assert search.values((learning_rate, warmup))[0] == pytest.approx(
        1e-3 * 2**learning_rate, rel=0.01
    )


def test_a_best_value_at_the_edge_of_those_tried_is_flagged():
    search = Search(1e-3, 0.1, tunes_warmup=False)
    assert search.edges(climb(search, lambda learning_rate, _: learning_rate, 4)) == [
        "highest rate"
    ]


def test_after_divergence_the_search_goes_down():
    tried = climb(
        Search(1.0, 0.1), lambda learning_rate, _: 1 if learning_rate <= -3 else -math.inf, 4
    )
    assert [learning_rate for learning_rate, _ in tried] == [0, -1, -2, -3]


@pytest.mark.parametrize("best", [-4, -2, 2, 3])
def test_the_search_leaves_a_plateau_whose_noise_points_the_wrong_way(best):
    variant = make_variants(partial(read_recipe, "gpt-trial"), ["adamw"], {}, {})[0]
    baseline = Baseline("token counts", {"loss": 5.7})
    tuned = Candidate(variant, Search(1.0, 0.1), Metric("loss"), 6, 1, baseline)
    for _ in range(6):
        (trial,) = tuned.pending_trials()
        distance = abs(math.log2(trial.learning_rate) - best)
        loss = 4.5 + distance / 10 if distance < 1.5 else 5.86 - distance / 1000
        totals = {"steps": 200, "tokens": 1, "seconds": 2, "state_bytes": 0}
        tuned.record(trial, Outcome(curve=[], metrics={"loss": loss}, diverged=False, **totals))
    assert tuned.best.learning_rate == pytest.approx(2**best)


def candidate(name, finals, metric="loss"):
    def outcome(final):
        values = [] if final is None else [final + 2, final]
        curve = [
            Measurement(step=100 * n, seconds=n, metrics={metric: value})
            for n, value in enumerate(values, 1)
        ]
        totals = {"steps": 200, "tokens": 1, "seconds": 2, "state_bytes": 0}
        return Outcome(curve=curve, metrics={metric: final}, diverged=final is None, **totals)

    made = Candidate(Variant(name, read_recipe("gpt-tiny")), Search(1, 0.1), Metric(metric), 1, 3)
    made.tuning[0, 2] = outcome(0)
    made.finals |= dict(enumerate(map(outcome, finals)))
    return made


def test_differences_within_the_spread_are_ties_and_a_diverged_seed_has_no_rank():
    finals = {"c": [4, 4, 4], "a": [1.9, 2, 2.1], "x": [0, None, 0], "b": [2.05, 2.15, 2.25]}
    standings, target = rank([candidate(*item) for item in finals.items()])
    assert [(standing["name"], standing["rank"]) for standing in standings] == [
        ("a", 1),
        ("b", 1),
        ("c", 3),
        ("x", None),
    ]
    assert (target, standings[0]["spread"]) == pytest.approx((2.15, 0.1))
    # From 4 at step 100 to 2 at step 200, a passes 2.15 at 92.5% of the way.
    assert [standing["steps_to_target"] for standing in standings] == [
        pytest.approx(192.5),
        200,
        None,
        None,
    ]
    higher, _ = rank([candidate(*item, metric="accuracy") for item in finals.items()])
    assert higher[0]["name"] == "c"


def test_each_optimizer_starts_in_its_own_range_with_its_own_defaults():
    varied = parse_variations(["train.batch_size=1", "train.batch_size=full"])
    variants = make_variants(partial(read_recipe, "mrpc"), ["sgd", "adamw"], varied, {})
    assert [variant.name for variant in variants][1:3] == [
        "sgd batch_size=full",
        "adamw batch_size=1",
    ]
    sgd, adamw = variants[0].recipe.optimizer, variants[2].recipe.optimizer
    assert sgd.lr > 10 * adamw.lr == 10 * 3e-5 and (sgd.weight_decay, adamw.weight_decay) == (
        0,
        0.01,
    )


def test_what_the_user_sets_holds_for_all_and_the_rest_is_each_optimizers_own():
    keys = {"optimizer.name": "sgd", "optimizer.gamma": 0.5, "optimizer.options": {"momentum": 0.9}}
    names = ["nag", "torch.optim.SGD", "adamw"]
    variants = make_variants(partial(read_recipe, "mrpc", keys), names, {}, keys)
    nag, custom, adamw = (variant.recipe.optimizer for variant in variants)
    assert (nag.gamma, nag.options, custom.options) == (0.5, {}, {"momentum": 0.9})
    assert adamw.weight_decay == 0.01


def test_a_flat_score_is_climbed_by_the_loss():
    flat = candidate("a", [], "accuracy")
    flat.tuning[1, 2] = flat.tuning[0, 2].model_copy(update={"metrics": {"accuracy": 0, "loss": 1}})
    flat.tuning[0, 2].metrics["loss"] = 2
    assert flat.search.next_point(flat.scores) == (2, 2)


def test_a_path_on_a_surface_is_the_real_optimizers():
    # On x² - y², plain descent multiplies x by 1 - 2η and y by 1 + 2η.
    path = descend(SURFACES["saddle"], "sgd", 0.1)
    assert path[10] == pytest.approx([-(0.8**10), 1e-4 * 1.2**10])
    assert descend(SURFACES["beale"], "adam", 0.125)[-1] == pytest.approx([3, 0.5], abs=0.05)
    assert descend(SURFACES["saddle"], "muon", 0.02)[-1, 0] > -1
