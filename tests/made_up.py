"""Candidates of a comparison whose trials are made up, so that nothing is trained."""

from dataclasses import replace
from functools import cache, partial

from optk.compare.candidate import Candidate
from optk.compare.search import Search
from optk.compare.space import search_space
from optk.compare.trial import Measurement, Outcome
from optk.compare.variants import make_variants
from optk.recipe import revise
from optk.recipe.schema import Recipe
from optk.tasks.task import Metric

STEPS = 400
RECIPE = Recipe.model_validate(
    {
        "task": {"name": "causal-lm"},
        "model": {"name": "gpt-tiny"},
        "train": {"steps": STEPS},
        "optimizer": {"lr": 0.004, "betas": [0.9, 0.98], "weight_decay": 0.1},
        "schedule": {"warmup": 0.1},
    }
)


def variant_of(optimizer, keys=None, varied=None):
    """`keys` are those of --set, and `varied` those of --vary."""
    keys = keys or {}
    return make_variants(partial(revise, RECIPE, keys), [optimizer], varied or {}, keys)[0]


def search_of(variant):
    return Search(search_space(variant, STEPS))


def outcome(values, metric="loss", step_seconds=0.01, **fields):
    """A run that is evaluated every 100 steps. Without values, it has diverged."""
    curve = [
        Measurement(step=100 * n, seconds=100 * n * step_seconds, metrics={metric: value})
        for n, value in enumerate(values, 1)
    ]
    totals = {"steps": STEPS, "tokens": 1, "seconds": 2, "state_bytes": 0}
    metrics = {metric: values[-1]} if values else {}
    return Outcome(curve=curve, diverged=not values, **{"metrics": metrics} | totals | fields)


def tuned(variant, loss_of, trials, chance=None):
    """Run a variant's search, in which `loss_of` maps settings to a loss, or None to diverge."""
    made = Candidate(variant, search_of(variant), Metric("loss"), STEPS, trials, 0, chance)
    while pending := made.pending_trials():
        loss = loss_of(pending[0].settings)
        made.record(pending[0], outcome([] if loss is None else [loss]))
    assert len(made.tuning) <= trials
    return made


@cache
def _named(name):
    return replace(variant_of("adamw"), name=name)


def scored(name, outcomes, metric="loss"):
    """A candidate that has finished, with one of these outcomes on each fresh seed."""
    variant = _named(name)
    made = Candidate(variant, search_of(variant), Metric(metric), STEPS, 1, len(outcomes))
    made.tuning[made.search.start] = outcome([0], metric)
    made.finals |= dict(enumerate(outcomes, 1))
    return made
