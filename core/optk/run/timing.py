"""Measuring how long a plan's steps and evaluations take on this machine."""

import time
from functools import lru_cache, partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from optk.events import Job, Progress, finish
from optk.run.plan import Plan
from optk.run.setup import make_trainer
from optk.training.distributed import ranks
from optk.training.evaluation import totals_of
from optk.training.loop import Workload
from optk.training.trainer import Trainer

_PHASE = "Timing the steps"
_FEWEST_STEPS = 4
_SHARE_OF_RUN, _LONGEST_SECONDS = 0.03, 20  # of the timing, after its first step
_DEV_BATCHES = 4
_LR_FACTOR = 1e-3  # a step that diverged would skip its update, and so be quicker


class Timing(NamedTuple):
    step_seconds: float
    evaluation_seconds: float  # of the whole dev set


def time_plan(plan: Plan, workload: Workload) -> Job[Timing]:
    """Train a model for a few steps and throw it away. All ranks must call this together."""
    assert plan.recipe.train.minutes
    yield Progress(_PHASE)
    trainer = finish(make_trainer(plan))
    budget = min(_SHARE_OF_RUN * 60 * plan.recipe.train.minutes, _LONGEST_SECONDS)
    lr = _LR_FACTOR * plan.recipe.optimizer.lr
    timing = Timing(_time_steps(trainer, workload, lr, budget), _time_evaluation(trainer, workload))
    yield Progress(_PHASE, 1, 1)
    return timing


def _time_steps(trainer: Trainer, workload: Workload, lr: float, budget: float) -> float:
    """The first steps build kernels and take memory, so only the later half counts."""
    examples_of = lru_cache(maxsize=1)(workload.examples_of)
    seconds: list[float] = []
    is_done = False
    while not is_done:
        step, began = len(seconds) + 1, time.perf_counter()
        trainer.step(examples_of(step), step, lr, partial(examples_of, step + 1))
        seconds.append(time.perf_counter() - began)
        (is_done,) = ranks.on_any_rank(step >= _FEWEST_STEPS and sum(seconds[1:]) >= budget)
    return fmean(seconds[len(seconds) // 2 :])


def _time_evaluation(trainer: Trainer, workload: Workload) -> float:
    """From an even sample of the dev set. Of two passes, the first only builds kernels."""
    dev = workload.splits.dev
    if dev is None:
        return 0
    count = min(_DEV_BATCHES * workload.order.batch_size, len(dev))
    indices = np.linspace(0, len(dev) - 1, count).astype(int).tolist()
    with trainer.evaluation_weights():
        for _ in range(2):
            began = time.perf_counter()
            finish(
                totals_of(
                    trainer.network, workload.eval_task, dev, trainer.settings, indices=indices
                )
            )
            seconds = time.perf_counter() - began
    return seconds * len(dev) / count
