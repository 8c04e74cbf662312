"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import Event

from optk.batch import Example, Integers, count_tokens
from optk.data.order import Order, RandomStream, generator
from optk.errors import Diverged, RunError, Stopped
from optk.events import Evaluated, Job, Note, Progress, Saved, Stepped
from optk.metrics.scores import Scores
from optk.tasks.task import Examples, Metric, Scheduled, Splits, Task
from optk.training.distributed import ranks
from optk.training.evaluation import evaluate
from optk.training.rescoring import rescore_best
from optk.training.state import RunState
from optk.training.trainer import Trainer

_SAVE_SECONDS = 600  # between checkpoints, unless train.save_every is set
_MAX_SKIPPED = 10
_MAX_EXAMPLES_IN_MEMORY = 1024  # a larger batch is made again each time that it is read


@dataclass(frozen=True)
class Workload:
    """What the loop trains on, for how long, and how it picks the best model."""

    splits: Splits
    order: Order
    steps: int
    seed: int
    learning_rate: Callable[[int], float]  # by step
    eval_task: Task
    metric: Metric
    patience: int | None  # evaluations without a better score before an early stop
    scores_start: bool = False  # evaluate before the first step too

    def examples_of(self, step: int) -> Iterable[Example]:
        source: Examples | None = self.splits.train
        assert source is not None
        if isinstance(source, Scheduled):
            source = source.at((step - 1) / max(self.steps - 1, 1))
        indices = self.order.batch(step)
        examples = _StepExamples(source, indices, self.seed, step)
        return list(examples) if len(indices) <= _MAX_EXAMPLES_IN_MEMORY else examples


def train(
    trainer: Trainer, workload: Workload, state: RunState, save: Callable[[], object], stop: Event
) -> Job[None]:
    """Train from `state` to the last step. Once `stop` is set, save and raise `Stopped`."""
    settings, steps = trainer.settings, workload.steps
    saved_at = time.monotonic()
    yield from rescore_best(state, workload.splits.dev)

    if workload.scores_start and not state.step and workload.splits.dev is not None:
        with trainer.start_weights():
            state.metrics_before = (yield from _dev_scores(trainer, workload)).metrics

    examples_of = lru_cache(maxsize=1)(workload.examples_of)
    while state.step < steps and not state.stopped_early:
        step, began = state.step + 1, time.perf_counter()
        examples = examples_of(step)
        lr = workload.learning_rate(step)
        prefetch = partial(examples_of, min(step + 1, steps))
        loss, norm, skipped, noise = trainer.step(examples, step, lr, prefetch)
        tokens = count_tokens(examples)
        seconds = time.perf_counter() - began

        state.step = step
        state.tokens += 0 if skipped else tokens
        state.train_seconds += seconds
        state.skipped_in_a_row = state.skipped_in_a_row + 1 if skipped else 0
        yield from trainer.take_notes()
        yield Stepped(step, steps, loss, lr, norm, tokens, seconds, skipped, noise)
        if skipped:
            yield Note(f"Step {step} was skipped: its loss or gradient is not finite.")
            limit = _MAX_SKIPPED
            if step == steps:  # a run must not end on weights that have diverged
                limit = min(2, steps) if math.isfinite(loss) else 1
            if state.skipped_in_a_row >= limit:
                raise Diverged(
                    f"{state.skipped_in_a_row} step(s) in a row were not finite, so the run ended. "
                    "No checkpoint was replaced. Start again with a lower optimizer.lr."
                )

        if workload.splits.dev is not None and (step == steps or _due(step, settings.eval_every)):
            yield from _evaluate(trainer, workload, state)
        best, last = state.best_step == step, step == steps or state.stopped_early
        overdue = not settings.save_every and time.monotonic() - saved_at > _SAVE_SECONDS
        stopping, overdue = ranks.on_any_rank(stop.is_set() and not last, overdue)
        due = stopping or overdue or _due(step, settings.save_every)
        # Weights that give no finite gradient must not push good checkpoints out.
        if best or last or (due and not skipped):
            yield Progress("Saving")
            save()
            yield Progress("Saving", 1, 1)
            saved_at = time.monotonic()
            yield Saved(step, best)
        if stopping:
            ranks.on_any_rank(True)  # a barrier: no rank may exit while rank 0 still saves
            raise Stopped
    if workload.splits.dev is not None and state.best_step is None:
        raise Diverged("No dev score was finite. Start again with a lower optimizer.lr.")


@dataclass(frozen=True)
class _StepExamples:
    """The same examples and masks each time that it is read."""

    examples: Examples
    indices: Integers
    seed: int
    step: int

    def __iter__(self) -> Iterator[Example]:
        random = generator(self.seed, RandomStream.EXAMPLES, self.step)
        return (self.examples.example(int(index), random) for index in self.indices)


def _dev_scores(trainer: Trainer, workload: Workload) -> Job[Scores]:
    task, dev = workload.eval_task, workload.splits.dev
    assert dev is not None
    return (yield from evaluate(trainer.network, task, dev, trainer.settings))


def _evaluate(trainer: Trainer, workload: Workload, state: RunState) -> Job[None]:
    with trainer.evaluation_weights():
        scores = yield from _dev_scores(trainer, workload)
    metric, before = workload.metric, state.best_metrics
    if metric.name not in scores.metrics:
        raise RunError(f"The dev data is too small to give {metric.name}. Watch another metric.")
    better = metric.improves(scores.metrics[metric.name], before.get(metric.name))
    state.evaluations_since_best = 0 if better else state.evaluations_since_best + 1
    if metric.prefers(scores.metrics, before) and math.isfinite(scores.metrics.get("loss", 0)):
        state.best_step, state.best_metrics = state.step, scores.metrics
        state.best_predictions = scores.predictions
    yield Evaluated(state.step, scores.metrics)
    patience = workload.patience
    if patience and state.evaluations_since_best >= patience and state.step < workload.steps:
        state.stopped_early = True
        yield Note(f"Stopping early: no better {metric.name} in {patience} evaluation(s).")


def _due(step: int, every: int | None) -> bool:
    return every is not None and step % every == 0
