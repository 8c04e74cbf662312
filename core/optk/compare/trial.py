"""One trial: training a variant with one choice of settings and one seed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from threading import Event

from pydantic import BaseModel

from optk.compare.pruning import Pruner
from optk.compare.space import recipe_keys
from optk.compare.variants import Variant
from optk.errors import Diverged, InputError
from optk.events import Evaluated, Job, Stepped, finish
from optk.recipe import Recipe, revise
from optk.run.plan import Plan, make_plan
from optk.run.setup import make_trainer, make_workload
from optk.storage import finite
from optk.tasks.task import Source, Splits, watched_metric
from optk.training import loop
from optk.training.state import RunState

# A trial has diverged once all of its latest losses exceed all of its first ones by this factor.
_DIVERGENCE_FACTOR = 3
_LOSS_WINDOW = 10  # steps


@dataclass(frozen=True)
class Trial:
    variant: Variant
    settings: Mapping[str, float]  # a value for every axis of the search
    seed: int
    pruner: Pruner | None = field(default=None, compare=False)

    @property
    def own_settings(self) -> dict[str, float]:
        """The settings besides the learning rate and the warm-up, which every optimizer has."""
        return {name: x for name, x in self.settings.items() if name not in ("lr", "warmup")}

    @property
    def recipe(self) -> Recipe:
        recipe = self.variant.recipe
        return revise(recipe, {"seed": self.seed}, recipe_keys(recipe.optimizer, self.settings))


class Measurement(BaseModel):
    step: int
    seconds: float
    metrics: dict[str, float | None]


class Outcome(BaseModel):
    curve: list[Measurement]
    metrics: dict[str, float | None]  # of the last model, or with early stopping the best
    diverged: bool
    steps: int
    tokens: int
    seconds: float
    state_bytes: int
    pruned: bool = False  # ended early as hopeless; like a diverged trial, it has no `metrics`


def scores_by_step(curve: list[Measurement], metric: str) -> dict[int, float]:
    """Return one metric of a curve, without the evaluations at which it was not finite."""
    return {
        measurement.step: value
        for measurement in curve
        if (value := measurement.metrics.get(metric)) is not None
    }


class PlanCache:
    """Reads, splits and tokenizes data once for trials that differ only in optimizer settings.

    A worker is given the `sources` that the main process read, so that all see the same data.
    """

    def __init__(self, device: str | None = None, sources: dict[str, Source] | None = None) -> None:
        self._keys = {"train.device": device} if device else {}
        self._plans: dict[str, Plan] = {}
        self._digests: dict[str, str] = {}  # by path
        self.sources = sources or {}

    def of(self, recipe: Recipe) -> Job[Plan]:
        key = recipe.model_dump_json(exclude={"optimizer", "schedule"})
        if key not in self._plans:
            recipe, source = revise(recipe, self._keys), self.sources.get(key)
            plan = yield from make_plan(recipe, source=source, for_comparison=True)
            self._check_unchanged(plan)
            self._plans[key], self.sources[key] = plan, plan.source
        return self._plans[key]

    def _check_unchanged(self, plan: Plan) -> None:
        for files in plan.hashes.values():
            for digest, path in files.items():
                if self._digests.setdefault(path, digest) != digest:
                    raise InputError(f"{path} changed while optk was reading it. Start again.")


def run_trial(trial: Trial, plans: PlanCache) -> Outcome:
    variant = trial.variant
    plan = finish(plans.of(variant.recipe))
    eval_plan = finish(plans.of(variant.eval_recipe or variant.recipe))
    trial_keys = trial.recipe.model_dump(include={"seed", "optimizer", "schedule"})
    plan = replace(plan, recipe=revise(plan.recipe, trial_keys))
    trainer = finish(make_trainer(plan))
    state = RunState()
    splits = Splits(plan.splits.train, eval_plan.splits.dev)
    metric = watched_metric(eval_plan.task, plan.recipe)
    workload = finish(make_workload(plan))
    workload = replace(workload, splits=splits, eval_task=eval_plan.task, metric=metric)
    curve, losses, diverged, pruned = [], [], False, False
    try:
        for event in loop.train(trainer, workload, state, lambda: None, Event()):
            if isinstance(event, Evaluated):
                metrics = finite(event.metrics)
                curve.append(
                    Measurement(step=event.step, seconds=state.train_seconds, metrics=metrics)
                )
                if trial.pruner and trial.pruner.is_hopeless(scores_by_step(curve, metric.name)):
                    pruned = True
                    break
            elif isinstance(event, Stepped) and not event.skipped:
                losses.append(event.loss)
                if min(losses[-_LOSS_WINDOW:]) > _DIVERGENCE_FACTOR * max(losses[:_LOSS_WINDOW]):
                    diverged = True
                    break
    except Diverged:
        diverged = True
    scored_step = state.step
    if plan.recipe.extras.early_stopping and state.best_step:
        scored_step = state.best_step
    scored = [measurement for measurement in curve if measurement.step == scored_step]
    optimizer_tensors, _ = trainer.update.state()
    return Outcome(
        curve=curve,
        metrics=scored[0].metrics if scored and not (diverged or pruned) else {},
        diverged=diverged,
        steps=state.step,
        tokens=state.tokens,
        seconds=state.train_seconds,
        state_bytes=sum(tensor.nbytes for tensor in optimizer_tensors.values()),
        pruned=pruned,
    )
