"""Fitting a run to a time, on a clock that only steps and evaluations move."""

from pathlib import Path
from threading import Event
from types import SimpleNamespace

import pytest

from optk.errors import InputError
from optk.events import finish
from optk.recipe import read_recipe, revise
from optk.run import timing
from optk.run.distributed import team
from optk.run.plan import make_plan
from optk.run.training import dry_run, train
from optk.training.trainer import Trainer
from samples import assert_same_run, run, small_recipe, stop_after


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """A step takes 5 s, but the first takes 50. Evaluating takes 0.25 s for each example."""
    clock = SimpleNamespace(now=0, step_seconds=5, steps=[])
    real_step, real_totals = Trainer.step, timing.totals_of

    def step(trainer, examples, number, *rest):
        clock.now += 50 if number == 1 else clock.step_seconds
        clock.steps.append(number)
        return real_step(trainer, examples, number, *rest)

    def totals_of(*arguments, indices):
        clock.now += 0.25 * len(indices)
        return real_totals(*arguments, indices=indices)

    monkeypatch.setattr(Trainer, "step", step)
    monkeypatch.setattr(timing, "totals_of", totals_of)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr("optk.run.training.write_report", lambda *_: None)
    return clock


@pytest.fixture
def recipe(story):
    """8 dev examples, so that an evaluation takes 2 s, of which the timing scores half."""
    keys = {"data.holdout": 0.4, "data.max_dev": 8, "train.batch_size": 1, "schedule.warmup": 600}
    return revise(small_recipe("mlm", story), keys, {"train.minutes": 0.6})


@pytest.mark.parametrize(
    ("eval_every", "steps"),
    [
        (None, 116),  # 116 steps and 10 evaluations take 600 s
        (2, 99),  # 99 steps and 50 evaluations take 595 s
    ],
)
def test_the_steps_and_evaluations_fill_the_time(recipe, eval_every, steps):
    planned = finish(dry_run(revise(recipe, {"train.minutes": 10, "train.eval_every": eval_every})))
    assert planned["steps"] == steps
    assert planned["recipe"]["schedule"]["warmup"] == steps // 2


def test_the_run_repeats_and_resumes_exactly_on_a_slower_machine(recipe, clock):
    assert run(recipe, "whole")["steps"] == 6
    stop_after(recipe, 3)
    clock.step_seconds = 10
    with pytest.raises(InputError, match=r"train\.minutes cannot change"):
        run(revise(recipe, {"train.minutes": 2}), resume=True)
    run(recipe, resume=True)
    assert_same_run("run", "whole")
    run(read_recipe("whole/recipe.yaml"), "again")
    assert_same_run("again", "whole")
    assert run(read_recipe("run/recipe.yaml", {"train.steps": 7}), resume=True)["steps"] == 7


def test_another_rank_takes_the_same_timed_steps_and_then_the_same_run(recipe, clock, monkeypatch):
    sent = []
    monkeypatch.setattr(team, "_new_control_group", lambda: "group")
    gather = SimpleNamespace(all_gather=lambda value, _: sent.append(value) or [value])
    monkeypatch.setattr(team, "ranks", gather)
    finish(team.lead(train(recipe, Path("run"))))
    of_rank_0, clock.steps = clock.steps, []
    gather.all_gather = lambda *_: [sent.pop(0)]
    assert finish(team.follow(Event()))["steps"] == 6
    assert clock.steps == of_rank_0 == [1, 2, 3, 4, 1, 2, 3, 4, 5, 6]


def test_a_time_that_holds_no_step_and_a_timed_comparison_are_refused(recipe):
    with pytest.raises(InputError, match="a step takes 5 s here, and an evaluation 2 s"):
        run(revise(recipe, {"train.minutes": 0.1}))
    assert not Path("run").exists()
    with pytest.raises(InputError, match="for a single run"):
        finish(make_plan(recipe, for_comparison=True))


def test_minutes_replace_a_recipes_length_and_give_way_to_a_later_one():
    timed = read_recipe("classify", {"train.minutes": 5})
    assert timed.train.epochs is None and "length" not in timed.train.fit
    assert revise(timed, {"train.epochs": 2}).train.minutes is None
