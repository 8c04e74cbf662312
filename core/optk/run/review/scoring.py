"""A last pass of the saved model over the dev set, after its probabilities are calibrated."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from optk.batch import Batch
from optk.data.order import sample_indices
from optk.events import Job, Note
from optk.metrics.calibration import best_temperature, mean_loss
from optk.metrics.scores import Scores
from optk.model.classifier import with_temperature
from optk.model.folder import open_model
from optk.model.network import Network
from optk.recipe import Recipe, revise
from optk.recipe.tasks import ClassifySettings
from optk.run.exporting import export
from optk.run.plan import Plan
from optk.run.saved import load_network
from optk.tasks import task_for
from optk.tasks.rows.classification import ClassExamples, kept_outputs
from optk.tasks.task import Examples, Observation, Totals, watched_metric
from optk.training import hardware
from optk.training.checkpoints import Origin
from optk.training.evaluation import totals_of
from optk.training.state import RunState

# If the dev set is larger, a sample of it calibrates. A classifier's pass also gives its scores,
# so it reads as many rows as memory allows.
_MOST_LOGITS, _MOST_EXAMPLES = 10_000_000, 300
_THRESHOLDS = [0.5, *np.arange(9, 0, -1) / 20]  # of equally good ones, the first is taken


def calibrates(plan: Plan) -> bool:
    """Not for a benchmark, nor on memorised rows, which would make the model too sure."""
    is_wanted = plan.recipe.train.calibrate and not plan.recipe.benchmark.name
    return bool(is_wanted and plan.task.options and not plan.source.overlap.on_training_data)


def final_scores(plan: Plan, run: Path, origin: Origin, state: RunState) -> Job[Scores]:
    """The scores of `model/`. If the run `calibrates`, that model is calibrated first."""
    dev, recipe = plan.splits.dev, plan.recipe
    assert dev is not None
    if recipe.train.precision == "int8":  # which its users will not run it in
        recipe = revise(recipe, {"train.precision": hardware.choose_precision(plan.device)})
    start = replace(plan.start, weights=(yield from open_model(str((run / "model").absolute()))))

    def rescored() -> Job[Scores]:
        network = yield from load_network(start, recipe, plan.device)
        task = task_for(recipe.task)
        return dev.score((yield from totals_of(network, task, dev, recipe.train, alone=True)))

    if not calibrates(plan):
        return (yield from rescored())
    network = yield from load_network(start, recipe, plan.device)
    logits, targets = yield from _options(plan, network, dev, recipe)
    del network
    multi_label = isinstance(dev, ClassExamples) and bool(dev.settings.multi_label)
    temperature = best_temperature(logits, targets, multi_label)
    yield Note(f"Calibrated the probabilities on dev, with a temperature of {temperature:.2f}.")

    scores = None
    if isinstance(dev, ClassExamples) and len(logits) == len(dev):
        settings, scores = yield from _class_scores(plan, dev, logits / temperature, targets)
        recipe = recipe.model_copy(update={"task": settings})
        state = replace(state, best_predictions=scores.predictions)
    weights = with_temperature((yield from start.read_weights(recipe.task)), temperature)
    origin = origin.model_copy(update={"recipe": recipe})
    export(run, origin, state, weights)
    scores = scores or (yield from rescored())
    # The no-answer threshold is a difference of logits, so it changes with the temperature.
    if "best_threshold" in scores.metrics:
        export(run, origin, replace(state, best_metrics=scores.metrics), weights)
    return scores


def _options(
    plan: Plan, network: Network, dev: Examples, recipe: Recipe
) -> Job[tuple[Tensor, Tensor]]:
    """The logits of each decision's options, and targets that are 1 for the right ones."""
    options = plan.task.options
    assert options
    width = options.most(network.architecture, recipe.data.max_length)

    def observe(network: Network, batch: Batch) -> Observation:
        logits, right = options.logits_and_targets(network, batch)
        padding = 0, width - logits.shape[1]
        padded = F.pad(logits, padding, value=-torch.inf), F.pad(right.to(logits), padding)
        return Observation({}, rows=torch.stack(padded, 1))

    most = _MOST_LOGITS // width if isinstance(dev, ClassExamples) else _MOST_EXAMPLES
    sample = sample_indices(len(dev), most, seed=0)
    task = replace(plan.task, observe=observe)
    totals = yield from totals_of(network, task, dev, recipe.train, alone=True, indices=sample)
    logits, targets = torch.from_numpy(totals.rows).unbind(1)
    return logits, targets


def _class_scores(
    plan: Plan, dev: ClassExamples, logits: Tensor, targets: Tensor
) -> Job[tuple[ClassifySettings, Scores]]:
    """With several labels, the settings get the threshold that scores best."""
    settings = dev.settings
    loss = mean_loss(logits, targets, bool(settings.multi_label))

    def scores_at(settings: ClassifySettings) -> Scores:
        return dev.score(Totals(loss, {}, {}, kept_outputs(settings, logits).double().numpy()))

    if settings.multi_label and settings.min_probability == _THRESHOLDS[0]:
        metric = watched_metric(plan.task, plan.recipe)
        sign = 1 if metric.higher_is_better else -1
        options = [settings.model_copy(update={"min_probability": float(p)}) for p in _THRESHOLDS]
        settings = max(options, key=lambda option: sign * scores_at(option).metrics[metric.name])
        yield Note(f"A class is predicted above a probability of {settings.min_probability}.")
    return settings, scores_at(settings)
