"""Training a recipe into a run folder, or saying what that would do."""

import platform
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Any

from optk.errors import InputError
from optk.events import Evaluated, Job, Note, Saved, Started, Stepped
from optk.model.network import Network
from optk.optim.schedules import warmup_steps
from optk.recipe import Recipe, load_recipe
from optk.run.folder import RunFolder, new_run_folder
from optk.run.plan import Plan, anchored, make_plan
from optk.run.resuming import check_not_shorter, continued
from optk.training import hardware, loop
from optk.training.checkpoints import Checkpoint, Origin, RunState, read_checkpoint
from optk.training.learner import Learner


def dry_run(recipe: Recipe) -> Job[dict[str, Any]]:
    """Check and prepare all but the weights. It writes only to the cache."""
    plan = yield from make_plan(recipe)
    yield from _announce(plan, 0)
    return {
        "recipe": plan.recipe.model_dump(),
        "parameters": plan.parameters,
        "steps": plan.steps,
        "data": _data_counts(plan),
    }


def train(recipe: Recipe, out: Path | None = None, resume: bool = False) -> Job[dict[str, Any]]:
    """Run a recipe to its end, and return what `summary.json` holds.

    With `resume`, a run that `out` already holds goes on from its newest checkpoint.
    """
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with.")
    folder = None if out is None else RunFolder(out)
    with ExitStack() as held:
        checkpoint = None
        resuming = folder is not None and resume and folder.holds_a_run()
        if folder and resuming:
            held.enter_context(folder.claimed())
            checkpoint = folder.newest_checkpoint()
            stored = checkpoint.origin.recipe if checkpoint else load_recipe(folder.recipe_file)
            recipe = continued(anchored(recipe), stored)
            yield Note(f"Going on from step {checkpoint.state.step if checkpoint else 0:,}.")
        elif folder:
            folder.check_unused()
        plan = yield from make_plan(recipe, checkpoint=checkpoint)
        learner = yield from _learner(plan, checkpoint)
        folder = folder or new_run_folder(recipe.task.name)  # only now: a mistake leaves nothing
        if not resuming:
            held.enter_context(folder.claimed())
            folder.check_unused()
        state = checkpoint.state if checkpoint else RunState()
        return (yield from _run(plan, learner, folder, state))


def _learner(plan: Plan, checkpoint: Checkpoint | None) -> Job[Learner]:
    recipe = plan.recipe
    if checkpoint:
        check_not_shorter(plan.steps, checkpoint.origin.steps)
    yield from _announce(plan, checkpoint.state.step if checkpoint else 0)
    weights = yield from plan.start.read_weights()
    network = Network(plan.start.architecture, plan.task.heads)
    if weights and (new := network.heads_lacking(weights)):
        yield Note(f"The body of {recipe.model.name} gets a new head: {', '.join(new)}.")
    network.fill(weights, recipe.seed, recipe.model.init_std)
    learner = Learner(network, plan.task, recipe, plan.device)
    if checkpoint:
        learner.load_optimizer_state(checkpoint.tensors("optimizer"))
    return learner


def _run(plan: Plan, learner: Learner, folder: RunFolder, state: RunState) -> Job[dict[str, Any]]:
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
    for event in loop.train(learner, plan.splits, state, folder.checkpoints, origin):
        match event:
            case Stepped(step=step, skipped=skipped):
                if skipped or step in (1, plan.steps) or step % plan.recipe.train.log_every == 0:
                    folder.log(event)
            case Evaluated():
                folder.log(event)
            case Saved(step=step, best=best) if best or state.best_step is None:
                folder.export(read_checkpoint(folder.checkpoints.path(step)))
                exported = True
        yield event
    kept = folder.checkpoints.path(state.best_step or state.step)
    if not exported and kept.exists():  # the last process may have died before it wrote the model
        folder.export(read_checkpoint(kept))
    yield from _judge(plan, state)
    summary = _summary(plan, state, folder)
    folder.write_summary(summary)
    return summary


def _announce(plan: Plan, done: int) -> Job[None]:
    assert plan.splits.train is not None
    recipe, shape, counts = plan.recipe, plan.start.architecture, plan.splits.train.counts()
    yield Note(
        f"{recipe.task.name}: {plan.parameters:,} parameters, {counts['examples']:,} examples of "
        f"{counts['tokens']:,} tokens in all, {plan.steps:,} steps, "
        f"on {plan.device} in {recipe.train.precision}."
    )
    if warmup_steps(recipe.schedule, plan.steps) > plan.steps:
        yield Note("The run is shorter than schedule.warmup, so the rate never reaches its peak.")
    length = counts["tokens"] // counts["sequences"]
    tokens = (plan.steps - done) * min(recipe.train.batch_size * length, counts["tokens"])
    hours = (
        tokens
        * hardware.seconds_per_token(shape, length, plan.device, recipe.train.precision)
        / 3600
    )
    if hours >= 1:
        quicker = "`optk finetune squad-tiny` takes bert-tiny"
        if recipe.task.pretraining:
            quicker = f"`optk pretrain {shape.family}-tiny` takes {shape.family}-tiny"
        advice = f" For a quicker model, {quicker}, and minutes." if shape.hidden > 128 else ""
        yield Note(f"This run will take roughly {hours:,.{int(hours < 10)}f} hours here.{advice}")


def _judge(plan: Plan, state: RunState) -> Job[None]:
    """A stuck run raises no error, so say when one has learned no more than token counts."""
    unigram = plan.splits.unigram_loss
    loss = state.best_metrics.get("mlm_loss", state.best_metrics.get("loss"))
    if unigram is not None and loss is not None and loss > 0.97 * unigram:
        yield Note(
            f"The loss of {loss:.2f} is no better than that of token counts alone ({unigram:.2f}). "
            "Try more steps or text, a longer schedule.warmup, or a lower optimizer.lr."
        )


def _data_counts(plan: Plan) -> dict[str, dict[str, int]]:
    splits = {"train": plan.splits.train, "dev": plan.splits.dev}
    return {name: split.counts() for name, split in splits.items() if split is not None}


def _summary(plan: Plan, state: RunState, folder: RunFolder) -> dict[str, Any]:
    counts = _data_counts(plan)
    versions = {name: metadata.version(name) for name in ("optk", "torch", "tokenizers", "numpy")}
    return {
        "run": str(folder.path),
        "task": plan.recipe.task.name,
        "steps": state.step,
        "examples": counts["train"]["examples"],
        "tokens": state.tokens,
        "train_seconds": state.train_seconds,
        "metrics": state.best_metrics,
        "model_step": state.best_step or state.step,
        "unigram_loss": plan.splits.unigram_loss,
        "parameters": plan.parameters,
        "data": counts,
        "data_hashes": {
            split: {path: key for key, path in files.items()}
            for split, files in plan.hashes.items()
        },
        "hardware": hardware.describe(plan.device) | {"precision": plan.recipe.train.precision},
        "versions": versions | {"python": platform.python_version()},
    }
