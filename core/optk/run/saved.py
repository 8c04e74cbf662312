"""The recipe by which a saved or published model is used, and its network."""

from collections.abc import Sequence
from typing import Any

import torch

from optk.errors import InputError
from optk.events import Job
from optk.kernels import apply_kernels
from optk.model.classifier import same_kind
from optk.model.folder import ModelFolder, open_model
from optk.model.network import Network
from optk.recipe import Recipe, read_recipe, revise
from optk.recipe.tasks import QuestionSettings, RowSettings
from optk.run.folder import run_of
from optk.run.published import check_published_head
from optk.run.resolver import task_recipe
from optk.run.start import Start
from optk.training.hardware import check_fits
from optk.training.placing import Weights, uses_fused_kernels

_DATA_KEYS = (
    "numbered",
    "metrics",
    "first_choice",
    "found_columns",
)  # they describe the files, not the model


def recipe_for(model: str, task: str | None = None, data: Sequence[str] | None = ()) -> Job[Recipe]:
    """The recipe that evaluates or predicts with a model, by default on the task it learned.

    Empty `data` stands for the run's dev set, or else the task's default data. None stands for new
    inputs, which are not read with the settings of the training files.
    """
    folder = yield from open_model(model)
    trained = folder.trained
    trained_task = "causal-lm" if folder.architecture.causal else "mlm"
    if trained:
        trained_task = trained.benchmark or trained.task.name
    recipe = task_recipe(task or trained_task)
    task = recipe.title
    has_head = trained is not None and same_kind(trained.task, recipe.task)
    if isinstance(recipe.task, RowSettings) and not has_head:
        raise InputError(
            f"{model} was not trained for {task}, but for {trained_task}. "
            "Train it for that task first, or choose another --task."
        )
    length = min(recipe.data.max_length, folder.architecture.positions)
    if recipe.task.head == "causal_lm":
        length = folder.architecture.positions
    keys: dict[str, Any] = {"model.name": folder.name, "model.pretrained": True}
    if trained:
        kept = type(recipe.task).model_fields.keys() - {"name"}
        if task != trained_task:
            kept -= set(_DATA_KEYS if recipe.benchmark.name else ["metrics"])
        keys["task"] = trained.task.model_dump(include=kept, exclude_none=True)
        if recipe.task.name == "similarity" and keys["task"].get("pair") is False:
            raise InputError(f"{model} was trained on single texts, and {task} compares pairs.")
        keys["tokenizer.max_unknown"] = max(recipe.tokenizer.max_unknown, trained.max_unknown or 0)
        keys["data.keep_end"] = trained.keep_end
        if trained.max_length and (recipe.task.pretraining or not trained.task.pretraining):
            length = trained.max_length
        elif isinstance(recipe.task, RowSettings):  # as transformers would read it
            length = folder.architecture.positions
    run = run_of(model)
    if run and data is not None:
        stored = read_recipe(run.recipe_file)
        keys["data.group_column"] = stored.data.group_column
        if not data and _data_kind(stored) == _data_kind(recipe):
            keys |= {"seed": stored.seed, "data": stored.data.model_dump()}
            keys["tokenizer.max_unknown"] = stored.tokenizer.max_unknown
            keys |= {"benchmark": stored.benchmark.model_dump()} if stored.title == task else {}
    return revise(recipe, {"data.max_length": length, "data.dev": list(data or ())}, keys)


def load_network(
    start: Start, recipe: Recipe, device: torch.device, single: bool = False
) -> Job[Network]:
    """A network for inference. A model that lacks any of its weights is refused.

    For a `single` input, loading the fused kernels would take longer than they save.
    """
    check_fits(start.architecture, device, copies=1)
    if isinstance(start.weights, ModelFolder):
        check_published_head(start.weights, recipe)
    weights = yield from start.read_weights(recipe.task)
    if (
        isinstance(start.weights, ModelFolder)
        and start.weights.architecture.norm != start.architecture.norm
    ):
        raise InputError(
            f"model.norm cannot change in a trained model such as {recipe.model.name}."
        )
    network = Network(start.architecture, recipe.task.head)
    if lacking := network.heads_lacking(weights):
        raise InputError(
            f"{recipe.model.name} was not trained for {recipe.title}: it has no {lacking[0]} "
            "head. Train it for that task first, or choose another --task."
        )
    fused = uses_fused_kernels(recipe.train, start.architecture, device)
    fused = fused and (not single or recipe.train.precision == "int8")
    apply_kernels(network.fill(weights), fused=fused)
    Weights(network, device, recipe.train.precision)
    return network.eval()


def _data_kind(recipe: Recipe) -> str:
    if recipe.task.pretraining:
        return "text"
    return "questions" if isinstance(recipe.task, QuestionSettings) else recipe.title
