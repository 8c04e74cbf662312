"""Scoring a saved or published model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from optk.errors import InputError
from optk.events import Job
from optk.model.folder import ModelFolder, open_model
from optk.model.network import Network
from optk.recipe import Recipe, load_recipe, revise
from optk.recipe.presets import PRESETS
from optk.run.folder import RunFolder
from optk.run.plan import make_plan
from optk.run.resuming import check_same_data
from optk.storage import is_run_folder
from optk.tasks.task import Scores
from optk.training import evaluation
from optk.training.learner import place

# Where a task finds its settings, for a model that brings none.
_RECIPES = {"causal-lm": "gpt1", "mlm": "bert-base", "mlm-nsp": "bert-base", "squad": "squad"}


def evaluate(recipe: Recipe) -> Job[Scores]:
    """Score the recipe's model on the recipe's dev data."""
    plan = yield from make_plan(recipe, training=False)
    assert plan.splits.dev is not None
    run = _run_of(plan.recipe.model.name)
    if run and _places(load_recipe(run.recipe_file)) == _places(plan.recipe):
        # Of other files, the part to hold out might be one that was trained on.
        read = {split: files for split, files in plan.hashes.items() if files}
        check_same_data(run.data_hashes(), read, "name what to score on with --data")
    weights = yield from plan.start.read_weights()
    network = Network(plan.start.architecture, plan.task.heads)
    if lacking := network.heads_lacking(weights):
        raise InputError(
            f"{recipe.model.name} was not trained for {recipe.task.name}: it has no {lacking[0]} "
            "head. Train it for that task first, or choose another --task."
        )
    place(network.fill(weights), plan.device, plan.recipe.train.precision)
    del weights
    return (yield from evaluation.evaluate(network, plan.task, plan.splits.dev, plan.recipe))


def recipe_for(model: str, task: str | None = None, data: Sequence[str] = ()) -> Job[Recipe]:
    """Without `task`, the model's own. Without `data`, a run's dev set, else the task's usual."""
    folder = yield from open_model(model)
    trained = folder.trained
    own = trained.task.name if trained else _published_task(folder)
    task = task or own
    if task is None:
        raise InputError(f"{folder.name} does not say what it was trained for. Give --task.")
    recipe = load_recipe(_RECIPES.get(task, "squad"), {"task.name": task})
    length = min(recipe.data.max_length, folder.architecture.positions)
    keys: dict[str, Any] = {"model.name": folder.name, "model.pretrained": True}
    if trained and (task == own or recipe.task.pretraining):
        recipe = revise(recipe, {"task": trained.task.model_dump()}, {"task.name": task})
        length = trained.max_length
    run = _run_of(model)
    if run and not data:
        ran = load_recipe(run.recipe_file)
        if ran.task.pretraining == recipe.task.pretraining:
            keys |= {"seed": ran.seed, "data": ran.data.model_dump()}
            keys["tokenizer.max_unknown"] = ran.tokenizer.max_unknown
    return revise(recipe, {"data.max_length": length, "data.dev": list(data)}, keys)


def _run_of(name: str) -> RunFolder | None:
    model = Path(name).expanduser().absolute()
    if name in PRESETS or not model.is_dir():
        return None
    return next((RunFolder(path) for path in (model, model.parent) if is_run_folder(path)), None)


def _places(recipe: Recipe) -> object:
    return recipe.task.pretraining, recipe.data.train, recipe.data.dev


def _published_task(folder: ModelFolder) -> str | None:
    classes = " ".join(map(str, folder.config.get("architectures") or []))
    if "QuestionAnswering" in classes:
        return "squad"
    if "Classification" in classes or "MultipleChoice" in classes:
        return None
    return "causal-lm" if folder.architecture.causal else "mlm"
