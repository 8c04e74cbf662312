"""Training a recipe into a run folder, or saying what that would do."""

import platform
from contextlib import ExitStack
from functools import partial
from importlib import metadata
from pathlib import Path
from threading import Event
from typing import Any

from optk.data.order import Order
from optk.errors import InputError
from optk.events import Evaluated, Job, Note, Saved, Started, Stepped
from optk.recipe import Recipe, load_recipe
from optk.report.runs import write_report
from optk.run import team, tensorboard
from optk.run.advice import announce, judge
from optk.run.folder import RunFolder, new_run_folder
from optk.run.learners import make_learner, make_order
from optk.run.plan import Plan, anchored, make_plan
from optk.run.resuming import check_not_shorter, continued
from optk.storage import is_run_folder
from optk.training import hardware, loop, ranks
from optk.training.checkpoints import (
    Checkpoint,
    Damaged,
    Origin,
    RunState,
    read_checkpoint,
    save_learner,
)
from optk.training.learner import Learner


def dry_run(recipe: Recipe, out: Path | None = None, resume: bool = False) -> Job[dict[str, Any]]:
    """Check and prepare all but the weights. It writes only to the cache."""
    plan, _ = yield from _prepare(recipe, out, resume)
    return {
        "recipe": plan.recipe.model_dump(),
        "parameters": plan.parameters,
        "steps": plan.steps,
        "batch_size": plan.batch_size,
        "data": _data_counts(plan),
    }


def train(
    recipe: Recipe, out: Path | None = None, resume: bool = False, stop: Event | None = None
) -> Job[dict[str, Any]]:
    """Run a recipe to its end, and return what `summary.json` holds.

    With `resume`, a run that `out` already holds goes on from its newest checkpoint.
    Once `stop` is set, the run finishes its step, saves, and raises `Stopped`.
    """
    with ExitStack() as held:
        folder = RunFolder(out) if out and resume and is_run_folder(out) else None
        if folder:
            held.enter_context(folder.claimed())
        plan, checkpoint = yield from _prepare(recipe, out, resume)
        order = yield from make_order(plan)
        team.call(plan, checkpoint)
        learner = yield from make_learner(plan, checkpoint)
        if not folder:  # made only now, so that a mistake leaves nothing behind
            folder = RunFolder(out) if out else new_run_folder(recipe.title)
            held.enter_context(folder.claimed())
            folder.check_unused()
        state = checkpoint.state if checkpoint else RunState()
        return (yield from _run(plan, learner, order, folder, state, stop or Event()))


def _prepare(recipe: Recipe, out: Path | None, resume: bool) -> Job[tuple[Plan, Checkpoint | None]]:
    checkpoint, done = None, 0
    tensorboard.check_installed(recipe)
    if out and resume and is_run_folder(out):
        folder = RunFolder(out)
        checkpoint = yield from folder.newest_checkpoint()
        stored = checkpoint.origin.recipe if checkpoint else load_recipe(folder.recipe_file)
        recipe = continued(anchored(recipe), stored)
        done = checkpoint.state.step if checkpoint else 0
        yield Note(f"Going on from step {done:,}.")
    elif out:
        RunFolder(out).check_unused()
    elif resume:
        raise InputError("--resume needs --out, the folder of the run to go on with.")
    plan = yield from make_plan(recipe, checkpoint=checkpoint)
    if checkpoint:
        check_not_shorter(plan.steps, checkpoint.origin.steps)
    yield from announce(plan, done)
    return plan, checkpoint


def _run(
    plan: Plan, learner: Learner, order: Order, folder: RunFolder, state: RunState, stop: Event
) -> Job[dict[str, Any]]:
    tokenizer = plan.start.tokenizer
    origin = Origin(
        recipe=plan.recipe,
        steps=plan.steps,
        architecture=plan.start.architecture,
        tokenizer=tokenizer.definition,
        special_tokens=tokenizer.specials,
        data=plan.hashes,
    )
    folder.begin(plan.recipe, state.step)
    yield Started(folder.path)
    exported = False
    course = loop.Course(plan.splits, order, plan.steps, plan.task)
    save = partial(save_learner, folder.checkpoints, origin, learner, state)
    with tensorboard.board(plan.recipe, folder.path, state.step) as log_to_board:
        for event in loop.train(learner, course, state, save, stop):
            if isinstance(event, Evaluated) or (isinstance(event, Stepped) and _logs(plan, event)):
                folder.log(event)
                log_to_board(event)
            elif isinstance(event, Saved) and (event.best or state.best_step is None):
                folder.export(read_checkpoint(folder.checkpoints.path(event.step)))
                exported = True
            yield event
    kept = folder.checkpoints.path(state.best_step or state.step)
    if not exported and kept.exists():  # the last process may have died before it wrote the model
        try:
            folder.export(read_checkpoint(kept).verified())
        except Damaged as error:
            yield Note(f"{error} model/ stays as it was last written.")
    yield from judge(plan, state)
    summary = _summary(plan, state, folder)
    folder.write_summary(summary)
    write_report([folder.path], folder.path / "report.html")
    return summary


def _logs(plan: Plan, event: Stepped) -> bool:
    every = plan.recipe.train.log_every
    return event.skipped or event.step in (1, plan.steps) or event.step % every == 0


def _data_counts(plan: Plan) -> dict[str, dict[str, int]]:
    splits = {"train": plan.splits.train, "dev": plan.splits.dev}
    return {name: split.counts() for name, split in splits.items() if split is not None}


def _summary(plan: Plan, state: RunState, folder: RunFolder) -> dict[str, Any]:
    counts = _data_counts(plan)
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
        "model_step": state.best_step or state.step,
        "stopped_early": state.stopped_early,
        "unigram_loss": plan.splits.unigram_loss,
        "parameters": plan.parameters,
        "data": counts,
        "data_hashes": plan.hashes,
        "hardware": hardware.describe(plan.device) | used,
        "versions": versions | {"python": platform.python_version()},
    }
