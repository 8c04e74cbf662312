"""Training a recipe into a run folder, or saying what that would do."""

import platform
from collections.abc import Collection
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import torch

from optk.data.order import Curriculum
from optk.errors import InputError
from optk.events import Evaluated, Job, Note, Started, Stepped
from optk.kernels.devices import cpu_has_int8
from optk.recipe import Recipe, read_recipe, revise
from optk.recipe.paths import with_absolute_paths
from optk.report.runs import write_report
from optk.run import tensorboard
from optk.run.diagnostics import announce, diagnose
from optk.run.distributed import team
from optk.run.exporting import export
from optk.run.folder import RunFolder, new_run_folder
from optk.run.minutes import fit_to_minutes
from optk.run.model_card import write_card
from optk.run.plan import Plan, make_plan
from optk.run.resuming import (
    automatic_keys,
    check_not_shorter,
    check_same_split,
    resumed_recipe,
    still_automatic,
)
from optk.run.review.writing import review
from optk.run.setup import make_trainer, make_workload
from optk.storage import flush_to_disk, is_run_folder, write_json
from optk.tasks.questions.examples import answer_metric_of
from optk.training import hardware, loop
from optk.training.checkpoints import Checkpoint, Damaged, Origin, read_checkpoint
from optk.training.distributed import ranks
from optk.training.state import RunState
from optk.training.trainer import Trainer


def dry_run(recipe: Recipe, out: Path | None = None, resume: bool = False) -> Job[dict[str, Any]]:
    """Check and prepare all but the weights. It writes only to the cache."""
    plan, _, _ = yield from _prepare(recipe, _to_resume(out, resume), user_keys=())
    return {
        "recipe": plan.recipe.model_dump(),
        "parameters": plan.parameters,
        "steps": plan.steps,
        "batch_size": plan.batch_size,
        "data": plan.splits.counts(),
    }


def train(
    recipe: Recipe,
    out: Path | None = None,
    resume: bool = False,
    stop: Event | None = None,
    user_keys: Collection[str] = (),
) -> Job[dict[str, Any]]:
    """Run a recipe to its end, and return what `summary.json` holds.

    With `resume`, a run that `out` already holds continues from its newest checkpoint. On another
    kind of device, optk makes its automatic choices again, except for the `user_keys` keys.
    Once `stop` is set, the run finishes its step, saves, and raises `Stopped`.
    """
    with ExitStack() as stack:
        if folder := _to_resume(out, resume):
            stack.enter_context(folder.claimed())
        plan, checkpoint, machine_keys = yield from _prepare(recipe, folder, user_keys)
        workload = yield from make_workload(plan, checkpoint)
        team.start_followers(plan, workload, checkpoint)
        trainer = yield from make_trainer(plan, checkpoint)
        if not folder:  # made only now, so that a mistake leaves nothing behind
            folder = RunFolder(out) if out else new_run_folder(recipe.title)
            stack.enter_context(folder.claimed())
            folder.check_unused()
        state = checkpoint.state if checkpoint else RunState()
        origin = _origin(plan, machine_keys)
        return (yield from _run(plan, origin, trainer, workload, folder, state, stop or Event()))


def _to_resume(out: Path | None, resume: bool) -> RunFolder | None:
    if out and resume and is_run_folder(out):
        return RunFolder(out)
    if out:
        RunFolder(out).check_unused()
    elif resume:
        raise InputError("--resume needs --out, the folder of the run to resume.")
    return None


class _Prepared(NamedTuple):
    plan: Plan
    checkpoint: Checkpoint | None
    machine_keys: list[str]  # that optk has chosen for the device


def _prepare(
    recipe: Recipe, folder: RunFolder | None, user_keys: Collection[str]
) -> Job[_Prepared]:
    checkpoint, machine_keys = None, automatic_keys(recipe)
    tensorboard.check_installed(recipe)
    if folder:
        checkpoint = yield from folder.newest_checkpoint()
        origin = checkpoint.origin if checkpoint else None
        stored = origin.recipe if origin else read_recipe(folder.recipe_file)
        recipe = resumed_recipe(with_absolute_paths(recipe), stored)
        yield Note(f"Resuming from step {checkpoint.state.step if checkpoint else 0:,}.")
        chosen = origin.machine_keys if origin else machine_keys
        automatic = still_automatic(recipe, stored, chosen, user_keys)
        machine_keys = list(automatic)
        device = hardware.choose_device(recipe.train.device)
        if automatic and _device_has_changed(stored, origin.machine if origin else None, device):
            yield Note(f"This is another kind of device: choosing {', '.join(automatic)} again.")
            recipe = revise(recipe, automatic)
    recipe = yield from fit_to_minutes(recipe)
    plan = yield from make_plan(recipe, checkpoint=checkpoint)
    if checkpoint:
        check_same_split(checkpoint.origin.examples, _examples(plan))
        check_not_shorter(plan.steps, checkpoint.origin.steps)
    yield from announce(plan, checkpoint.state.step if checkpoint else 0)
    return _Prepared(plan, checkpoint, machine_keys)


def _machine(device: torch.device) -> str:
    return f"{hardware.describe(device)['name']} {hardware.choose_precision(device)}"


def _device_has_changed(stored: Recipe, machine: str | None, device: torch.device) -> bool:
    """An old checkpoint names no machine. Then a precision that this one lacks shows a change."""
    if stored.train.precision == "int8" and not cpu_has_int8():
        return True
    if machine is None:
        return stored.train.precision not in ("fp32", hardware.choose_precision(device))
    return machine != _machine(device)


def _origin(plan: Plan, machine_keys: list[str]) -> Origin:
    tokenizer = plan.start.tokenizer
    return Origin(
        recipe=plan.recipe,
        steps=plan.steps,
        architecture=plan.start.architecture,
        tokenizer=tokenizer.definition,
        special_tokens=tokenizer.specials,
        data=plan.hashes,
        examples=_examples(plan),
        machine=_machine(plan.device),
        machine_keys=machine_keys,
    )


def _run(
    plan: Plan,
    origin: Origin,
    trainer: Trainer,
    workload: loop.Workload,
    folder: RunFolder,
    state: RunState,
    stop: Event,
) -> Job[dict[str, Any]]:
    folder.begin(plan.recipe, plan.source.trained_on, state.step)
    order = workload.order
    # A resumed run has the file mapped already, and Windows cannot replace a mapped file.
    if isinstance(order, Curriculum) and order.settings.difficulty == "loss" and not state.step:
        folder.checkpoints.keep_ranking(order.ranked)
    yield Started(folder.path)
    exported = False

    def save() -> None:
        nonlocal exported
        flush_to_disk(folder.log_file)
        groups = trainer.snapshot(state)
        folder.checkpoints.save(state, origin, groups)
        if state.best_step in (state.step, None):
            export(folder.path, origin, state, groups.get("reported", groups["weights"]))
            exported = True

    with tensorboard.event_logger(plan.recipe, folder.path, state.step) as log_to_tensorboard:
        for event in loop.train(trainer, workload, state, save, stop):
            if isinstance(event, Evaluated) or (isinstance(event, Stepped) and _logs(plan, event)):
                folder.log(event)
                log_to_tensorboard(event)
            yield event
    kept = folder.checkpoints.path(state.best_step or state.step)
    if not exported and kept.exists():  # the last process may have died before it wrote the model
        try:
            best = read_checkpoint(kept).verified()
            weights = best.tensors("reported") or best.tensors("weights")
            export(folder.path, best.origin, state, weights)
        except Damaged as error:
            yield Note(f"{error} model/ stays as it was last written.")
    yield from diagnose(plan, state)
    summary = _summary(plan, state, folder)
    if (folder.path / "model").is_dir():
        summary |= yield from review(plan, folder.path, origin, state)
        write_card(folder.path / "model", plan.recipe, summary)
    write_json(folder.path / "summary.json", summary)
    write_report([folder.path], folder.path / "report.html")
    return summary


def _logs(plan: Plan, event: Stepped) -> bool:
    every = plan.recipe.train.log_every
    return event.skipped or event.step in (1, plan.steps) or event.step % every == 0


def _examples(plan: Plan) -> dict[str, int]:
    return {name: counts["examples"] for name, counts in plan.splits.counts().items()}


def _summary(plan: Plan, state: RunState, folder: RunFolder) -> dict[str, Any]:
    counts = plan.splits.counts()
    used = {"precision": plan.recipe.train.precision, "ranks": ranks.size()}
    versions = {name: metadata.version(name) for name in ("optk", "torch", "tokenizers", "numpy")}
    return {
        "run": str(folder.path),
        "task": plan.recipe.title,
        "steps": state.step,
        "examples": counts["train"]["examples"],
        "tokens": state.tokens,
        "train_seconds": state.train_seconds,
        "metrics": state.best_metrics,
        **plan.source.overlap.summary(),
        "answer_metric": answer_metric_of(plan.splits.dev),
        "model_step": state.best_step or state.step,
        "metrics_before": state.metrics_before,
        "checkpoint_bytes": sum(x.stat().st_size for x in folder.path.glob("checkpoints/*")),
        "stopped_early": state.stopped_early,
        "unigram_loss": plan.splits.unigram_loss,
        "parameters": plan.parameters,
        "data": counts,
        "data_hashes": plan.hashes,
        "hardware": hardware.describe(plan.device) | used,
        "versions": versions | {"python": platform.python_version()},
    }
