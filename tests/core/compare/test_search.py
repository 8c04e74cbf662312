"""The search, its space and its pruning, on scores that are made up."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from made_up import STEPS, outcome, search_of, tuned, variant_of
from optk.compare.candidate import Candidate
from optk.compare.chance import ChanceLevel
from optk.compare.pruning import Pruner
from optk.compare.stored import saved_outcome
from optk.compare.surface import SURFACES, descend
from optk.compare.trial import Trial
from optk.compare.variants import make_variants, parse_variations
from optk.errors import InputError
from optk.recipe import read_recipe
from optk.tasks.task import Metric

ADAMW = variant_of("adamw")
COUNTS = ChanceLevel("token counts", {"loss": 5.7})


def doublings(values):
    return round(math.log2(values["lr"] / 0.004))


@settings(max_examples=10)
@given(
    st.fixed_dictionaries(
        {
            "lr": st.sampled_from([0.001, 0.004, 0.032]),
            "warmup": st.sampled_from([0, 0.1, 0.5]),
            "beta1": st.sampled_from([0.8, 0.95]),
            "beta2": st.sampled_from([0.9, 0.98]),
            "weight_decay": st.sampled_from([0, 0.3]),
        }
    )
)
def test_the_search_finds_the_best_of_every_setting_and_then_flags_no_edge(peak):
    found = tuned(ADAMW, lambda values: sum(abs(values[x] - peak[x]) for x in peak), 70)
    assert found.best.settings == peak and found.search.edges(found.scores) == []
    optimizer = found.best.recipe.optimizer
    assert optimizer.betas == [peak["beta1"], peak["beta2"]]
    assert (optimizer.lr, optimizer.weight_decay) == (peak["lr"], peak["weight_decay"])


@pytest.mark.parametrize(("trials", "left"), [(6, ["weight_decay"]), (7, [])])
def test_once_the_learning_rate_is_enclosed_each_setting_gets_a_trial(trials, left):
    found = tuned(ADAMW, lambda x: abs(doublings(x)) + x["warmup"] + x["beta1"], trials)
    assert found.search.not_reached(found.scores) == left


def test_a_longer_warm_up_gets_its_higher_learning_rate_before_the_betas_are_tried():
    def loss(values):  # as in a post-norm transformer, where too high a rate gets stuck
        highest = 0 if values["warmup"] > 0.1 else -1
        return 5 if doublings(values) > highest else 4 - doublings(values) / 4 - values["warmup"]

    best = tuned(ADAMW, loss, 6).best.settings
    assert (doublings(best), best["warmup"]) == (0, 0.25)


def test_a_best_value_at_the_edge_of_those_tried_is_flagged():
    variant = variant_of("sgd", varied={"schedule.warmup": [0.1]})
    found = tuned(variant, lambda values: -values["lr"], 4)
    assert found.search.edges(found.scores) == ["highest rate"]


def test_after_divergence_the_search_goes_down():
    found = tuned(ADAMW, lambda values: 1 if doublings(values) <= -3 else None, 4)
    assert [doublings(found.search.values(point)) for point in found.tuning] == [0, -1, -2, -3]


@pytest.mark.parametrize("best", [-4, -2, 2, 3])
def test_the_search_leaves_a_plateau_whose_noise_points_the_wrong_way(best):
    def loss(values):
        distance = abs(doublings(values) - best)
        return 4.5 + distance / 10 if distance < 1.5 else 5.86 - distance / 1000

    assert doublings(tuned(ADAMW, loss, 6, COUNTS).best.settings) == best


def test_the_search_leaves_a_plateau_that_only_a_long_warm_up_ends():
    found = tuned(ADAMW, lambda values: 4.5 if values["warmup"] >= 0.5 else 5.86, 4, COUNTS)
    assert found.best.settings["warmup"] == 0.5


@pytest.mark.parametrize(
    ("optimizer", "keys", "own"),
    [
        ("sgd", {}, []),
        ("nag", {}, ["gamma"]),
        ("adam", {}, ["beta1", "beta2"]),
        ("muon", {}, ["gamma", "beta1", "beta2", "weight_decay"]),
        ("adamw", {"optimizer.betas": [0.9, 0.9], "optimizer.gamma": 0.5}, ["weight_decay"]),
        ("torch.optim.RAdam", {}, ["beta1", "beta2", "weight_decay"]),
        ("torch.optim.RAdam", {"optimizer.options": {"betas": [0, 0], "weight_decay": 0}}, []),
        (
            "adamw",
            {"optimizer.search": {"beta1": [], "gamma": [0, 0.5]}},
            ["beta2", "weight_decay"],
        ),
        ("sgd", {"optimizer.search": {"sgd": {"weight_decay": [0, 1]}}}, ["weight_decay"]),
        ("sgd", {"optimizer.search": {"nag": {"weight_decay": [0, 1]}, "options.a": [1, 2]}}, []),
    ],
)
def test_an_optimizer_is_searched_over_the_settings_that_it_has(optimizer, keys, own):
    assert search_of(variant_of(optimizer, keys)).searched == ["lr", "warmup", *own]


def test_a_recipes_space_is_searched_whole_and_nothing_beyond_it():
    own = {"lr": [0.3, 0.1], "options.momentum": [0, 0.5, 0.9]}
    space = {"lr": [7], "warmup": [], "weight_decay": [0.2], "torch.optim.SGD": own}
    keys = {"optimizer.search": space, "optimizer.options": {"dampening": 0.1}}
    found = tuned(variant_of("torch.optim.SGD", keys), lambda x: -sum(x.values()), 99)
    best = found.best.recipe
    assert len(found.tuning) == 2 * 3 and best.schedule.warmup == 0.1
    assert (best.optimizer.lr, best.optimizer.weight_decay) == (0.3, 0.2)
    assert best.optimizer.options == {"dampening": 0.1, "momentum": 0.9}
    varied = variant_of("sgd", {"optimizer.search": {"lr": [1, 2]}}, {"optimizer.lr": [5]})
    assert search_of(varied).axes[0].values == (5,)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"betas": [0.9]}, "betas cannot be searched. Choose from lr, warmup"),
        ({"adamz": {"lr": [1]}}, "adamz cannot be searched"),
        ({"lr": 0.1}, "lr needs a list"),
        ({"nag": {"gamma": [1]}}, "gamma lists 1, but a value should be less than 1"),
        ({"options.a": ["b"]}, "should be a valid number"),
        ({"lr": [math.inf]}, "finite"),
        ({"sgd": {"gamma": [0.9]}}, "gamma for sgd, which has no such setting"),
    ],
)
def test_a_space_that_cannot_be_searched_is_refused_with_the_cause(space, message):
    with pytest.raises(InputError, match=message):
        search_of(variant_of("sgd", {"optimizer.search": space}))


FALLING = {100: 5, 200: 4.4, 300: 4.1, 400: 4}


@pytest.mark.parametrize(
    ("leader", "scores", "warmup", "hopeless"),
    [
        (FALLING, [5.8, 5.8], 0.1, True),
        (FALLING, [5.8], 0.1, False),  # nothing shows where the leader was at half the steps
        (FALLING, [5.8, 5.8], 0.8, False),  # it is still warming up
        (FALLING, [5.4, 4.9], 0.1, False),  # behind, but by less than half the steps
        (FALLING, [4.9, 5.8], 0.1, False),  # one bad evaluation
        (FALLING, [5.8] * 4, 0.1, False),  # it has finished, so its score counts
        ({100: 5.8, 200: 5.7, 300: 5, 400: 4}, [6, 6], 0.1, False),  # both are on a plateau
        ({100: 4, 200: 4, 300: 4, 400: 4}, [4.1, 4.1], 0.1, False),  # within the noise
        ({100: 3, 200: 3, 300: 4, 400: 5}, [4.5, 4.5], 0.1, False),  # the leader overfits
    ],
)
def test_only_a_trial_that_cannot_catch_up_is_hopeless(leader, scores, warmup, hopeless):
    for metric, convert in (("loss", float), ("accuracy", lambda loss: 100 - 10 * loss)):
        theirs = {step: convert(loss) for step, loss in leader.items()}
        ours = {100 * n: convert(loss) for n, loss in enumerate(scores, 1)}
        assert Pruner(Metric(metric), theirs, STEPS, warmup).is_hopeless(ours) == hopeless


@pytest.mark.parametrize(("first", "is_judged"), [([5, 4.4, 4.1, 4], True), ([5.8] * 4, False)])
def test_only_tuning_trials_are_pruned_and_only_by_one_that_learned(first, is_judged):
    candidate = Candidate(ADAMW, search_of(ADAMW), Metric("loss"), STEPS, 2, 1, COUNTS)
    judged = []
    for _ in range(3):
        (trial,) = candidate.pending_trials()
        judged.append(trial.pruner is not None)
        candidate.record(trial, outcome(first))
    assert judged == [False, is_judged, False]


def test_a_pruned_trial_is_run_again_once_the_trial_that_ended_it_is_gone():
    pruned, path = outcome([5.8, 5.8], metrics={}, pruned=True), Path("trial.json")
    path.write_text(pruned.model_dump_json())
    trial = Trial(ADAMW, {}, 0, Pruner(Metric("loss"), FALLING, STEPS, 0.1))
    assert saved_outcome(path, trial) == pruned
    assert saved_outcome(path, replace(trial, pruner=None)) is None


def test_a_length_scales_steps_or_epochs():
    by_epochs = variant_of("adamw", {"train.epochs": 3}).at_length(0.5).recipe.train
    assert (ADAMW.at_length(0.25).recipe.train.steps, by_epochs.epochs) == (100, 1.5)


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
    flat = Candidate(ADAMW, search_of(ADAMW), Metric("accuracy"), STEPS, 3, 1)
    for loss in (2, 1):
        flat.record(*flat.pending_trials(), outcome([0], metrics={"accuracy": 0, "loss": loss}))
    assert doublings(flat.pending_trials()[0].settings) == 2


def test_a_path_on_a_surface_is_the_real_optimizers():
    # On x² - y², plain descent multiplies x by 1 - 2η and y by 1 + 2η.
    path = descend(SURFACES["saddle"], "sgd", 0.1)
    assert path[10] == pytest.approx([-(0.8**10), 1e-4 * 1.2**10])
    assert descend(SURFACES["beale"], "adam", 0.125)[-1] == pytest.approx([3, 0.5], abs=0.05)
    assert descend(SURFACES["saddle"], "muon", 0.02)[-1, 0] > -1
