"""Everything that a job decides before it needs weights: data, tokenizer, shape and hardware."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from optk.data.holdout.trained_on import TrainedOn
from optk.errors import InputError
from optk.events import Job
from optk.model.architecture import Architecture
from optk.model.from_scratch import check_savable, from_preset
from optk.model.network import Network
from optk.optim.rules import find_optimizer
from optk.recipe import Recipe, revise
from optk.recipe.optimizers import defaults_for
from optk.recipe.paths import with_absolute_paths
from optk.recipe.presets import PRESETS
from optk.recipe.schema import TrainSettings
from optk.run.fitting import fit_inputs, fit_to_data
from optk.run.folder import RunFolder
from optk.run.history import trained_on_before
from optk.run.resuming import check_same_data
from optk.run.start import Start, check_family, find_start
from optk.tasks import task_for
from optk.tasks.task import Hashes, Source, Splits, Task, watched_metric
from optk.training import hardware
from optk.training.checkpoints import Checkpoint
from optk.training.distributed import ranks
from optk.training.placing import uses_fused_kernels
from optk.training.precision import check_int8, trains_in_int8

_COMPILE_STEPS = 2000  # a shorter run does not repay half a minute of compiling
DEFAULT_EVALUATIONS = 10  # in a run of a given number of steps


@dataclass(frozen=True)
class Plan:
    recipe: Recipe  # with each automatic choice filled in
    task: Task
    start: Start
    splits: Splits
    source: Source
    device: torch.device
    parameters: int
    steps: int  # 0 when only evaluating
    batch_size: int

    @property
    def hashes(self) -> Hashes:
        return self.source.hashes


def make_plan(
    recipe: Recipe,
    training: bool = True,
    checkpoint: Checkpoint | None = None,
    source: Source | None = None,
    for_comparison: bool = False,
) -> Job[Plan]:
    """The quick checks come first, so that a mistake shows before any long work.

    With the `source` of an earlier plan for this recipe, no data file is read again.
    """
    recipe = with_absolute_paths(recipe)
    device = hardware.choose_device(recipe.train.device)
    if training:
        find_optimizer(recipe.optimizer)
        if recipe.train.minutes and not recipe.train.steps:
            raise InputError("train.minutes is for a single run. Give a comparison train.steps.")
        _check_shardable(recipe, recipe.model.norm)
    if checkpoint is None and recipe.model.name in PRESETS:
        check_family(recipe, PRESETS[recipe.model.name].family)
        if not recipe.model.pretrained:
            if not for_comparison:  # which saves no model
                check_savable(recipe.model, recipe.task)
            vocab_size = 0 if recipe.tokenizer.path else recipe.tokenizer.vocab_size
            architecture = from_preset(
                PRESETS[recipe.model.name], recipe.model, vocab_size, recipe.data.max_length
            )
            _check_fits(recipe, architecture, device, training)
    source = source or (yield from _read(recipe, training, checkpoint))
    recipe = revise(source.recipe, {"train.device": recipe.train.device})
    task = task_for(recipe.task)
    watched_metric(task, recipe)
    if checkpoint is not None:
        check_same_data(checkpoint.origin.data, source.hashes, "start a new run")
    start = yield from find_start(recipe, source, checkpoint)
    _check_fits(recipe, start.architecture, device, training)
    if training:
        _check_shardable(recipe, start.architecture.norm)
        source = yield from fit_inputs(source, start)
        recipe = revise(source.recipe, {"train.device": recipe.train.device})
    splits = yield from source.encode(start.tokenizer, start.architecture)
    if splits.inferred_keys:
        recipe = revise(recipe, splits.inferred_keys)
        task = task_for(recipe.task)

    if training and recipe.extras.early_stopping and splits.dev is None:
        raise InputError("Early stopping needs dev data. Give --dev, or raise data.holdout.")

    if splits.train is not None and recipe.train.fit:
        recipe = yield from fit_to_data(recipe, start, splits.train)
    if training and recipe.model.mean_pooling and checkpoint is None:
        start = start.with_mean_pooling()
    settings = recipe.train
    parameters = Network(start.architecture, recipe.task.head).parameter_count()
    # A comparison should show the optimizers' differences, with no rounding noise beside them.
    may_round = training and not for_comparison
    choices = hardware_settings(recipe, start.architecture, parameters, device, may_round)
    steps = size = 0
    if splits.train is not None:
        size = settings.examples_per_step(len(splits.train), splits.train.counts()["tokens"])
        epoch = math.ceil(len(splits.train) / size)
        steps = settings.step_count(epoch)
        default_interval = math.ceil(steps / DEFAULT_EVALUATIONS) if settings.steps else epoch
        choices["train.eval_every"] = settings.eval_every or default_interval
        choices["train.compile"] = _compiles(settings, start.architecture, device, steps)
    return Plan(
        revise(recipe, choices), task, start, splits, source, device, parameters, steps, size
    )


def _read(recipe: Recipe, training: bool, checkpoint: Checkpoint | None) -> Job[Source]:
    if training and recipe.data.score_on == "train":
        raise InputError("data.score_on is for `optk eval`. Remove the key to train.")
    if recipe.task.pretraining and recipe.data.folds:
        raise InputError("data.folds is for fine-tuning. Remove the key.")
    if recipe.task.pretraining and recipe.data.group_column:
        raise InputError("data.group_column is for fine-tuning. Remove the key, or give --dev.")
    # A resumed run's own record gives the same split, even if the model it began with is gone.
    record = RunFolder(checkpoint.path.parents[1]).trained_on_folder if checkpoint else None
    if record and record.is_dir():
        before = TrainedOn.load(record)
    elif record and recipe.data.is_legacy:  # it began without looking at its model's past
        before = TrainedOn()
    else:
        before = yield from trained_on_before(recipe)
    return (yield from task_for(recipe.task).read(recipe, training, before))


def _check_fits(
    recipe: Recipe, architecture: Architecture, device: torch.device, training: bool
) -> None:
    copies = 1 if not training else 2 + defaults_for(recipe.optimizer.name).slots
    shards = ranks.size() if recipe.train.parallel == "fsdp" else 1
    hardware.check_fits(architecture, device, copies, shards)


def _check_shardable(recipe: Recipe, norm: str | None) -> None:
    optimizer = recipe.optimizer
    whole_matrices = defaults_for(optimizer.name).whole_matrices
    obstacles = {
        f"{optimizer.name} may need whole matrices, and a rank holds only rows": whole_matrices,
        "batch normalisation would count the passes that keep ranks in step": norm == "batch",
        "train.compile needs whole weights too": recipe.train.compile is True,
    }
    for obstacle, present in obstacles.items():
        if present and recipe.train.parallel == "fsdp":
            raise InputError(f"train.parallel is fsdp, but {obstacle}. Use train.parallel=ddp.")


def _compiles(
    settings: TrainSettings, architecture: Architecture, device: torch.device, steps: int
) -> bool:
    """Whether to compile. On a CPU, matmuls take nearly all the time, and lanes gain more."""
    if architecture.norm == "batch":
        if settings.compile is True or settings.activation_checkpointing:
            raise InputError(
                "train.compile and train.activation_checkpointing run a block twice, which would "
                "count twice in batch normalisation's statistics. Remove the key."
            )
        return False
    if settings.compile == "auto":
        plain = settings.parallel == "ddp" and not settings.deterministic
        return device.type == "cuda" and plain and steps >= _COMPILE_STEPS
    return settings.compile


def hardware_settings(
    recipe: Recipe,
    architecture: Architecture,
    parameters: int,
    device: torch.device,
    may_round: bool = False,
) -> dict[str, Any]:
    """The choices for this machine. `auto` can be int8 only with `may_round`."""
    settings, precision = recipe.train, recipe.train.precision
    if precision == "int8":
        check_int8(settings, architecture, device)
    elif precision == "auto":
        rounds = may_round and trains_in_int8(settings, architecture, device)
        precision = "int8" if rounds else hardware.choose_precision(device)
    budget = settings.token_budget or hardware.choose_token_budget(
        architecture,
        parameters,
        recipe.data.max_length,
        device,
        precision,
        settings.activation_checkpointing,
    )
    fused = uses_fused_kernels(settings, architecture, device)
    lanes = settings.lanes or hardware.choose_lanes(architecture, device, fused)
    return {"train.precision": precision, "train.token_budget": budget, "train.lanes": lanes}
