"""Everything that a job settles before it needs weights: data, tokenizer, shape and hardware."""

import glob
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from optk.data.tokenizer import Tokenizer, load_tokenizer
from optk.errors import InputError
from optk.events import Job, Note
from optk.model.architecture import Architecture, from_preset
from optk.model.folder import locate, open_model
from optk.model.network import Network
from optk.recipe import Recipe, revise
from optk.recipe.presets import PRESETS, Family
from optk.recipe.schema import SAMPLE, ModelSettings
from optk.tasks import TASKS
from optk.tasks.task import Source, Splits, Task
from optk.training import hardware
from optk.training.checkpoints import Checkpoint


@dataclass(frozen=True)
class Start:
    """What a network starts from."""

    architecture: Architecture
    tokenizer: Tokenizer
    read_weights: Callable[[], dict[str, Tensor]] = dict


@dataclass(frozen=True)
class Plan:
    recipe: Recipe  # with each automatic choice filled in
    task: Task
    start: Start
    splits: Splits
    hashes: dict[str, dict[str, str]]
    device: torch.device
    parameters: int
    steps: int  # 0 when only evaluating


def make_plan(
    recipe: Recipe,
    training: bool = True,
    checkpoint: Checkpoint | None = None,
    with_weights: bool = True,
) -> Job[Plan]:
    """The quick checks come first, so that a mistake shows before any long work."""
    recipe = anchored(recipe)
    task = TASKS[recipe.task.name]
    device = hardware.choose_device(recipe.train.device)
    if checkpoint is None and recipe.model.name in PRESETS:
        _check_family(recipe, PRESETS[recipe.model.name].family)
    source = yield from task.read(recipe, training)
    hashes = source.hashes()
    if checkpoint is not None:
        _check_same_data(checkpoint.origin["data"], hashes)
        start = _from_checkpoint(checkpoint)
    elif recipe.model.name in PRESETS and not recipe.model.pretrained:
        start = yield from _from_preset(recipe, source)
    else:
        start = yield from _from_folder(recipe, with_weights)
    splits = yield from source.encode(start.tokenizer, start.architecture.family)

    settings = recipe.train
    parameters = Network(start.architecture, task.heads).parameter_count()
    precision = settings.precision
    precision = hardware.choose_precision(device) if precision == "auto" else precision
    budget = settings.token_budget or hardware.choose_token_budget(
        start.architecture, parameters, recipe.data.max_length, device, precision
    )
    choices: dict[str, Any] = {"train.precision": precision, "train.token_budget": budget}
    steps = 0
    if splits.train is not None:
        epoch = math.ceil(len(splits.train) / settings.batch_size)
        steps = settings.steps or math.ceil(round((settings.epochs or 1) * epoch, 6))
        usual = math.ceil(steps / 10) if settings.steps else epoch
        choices["train.eval_every"] = settings.eval_every or usual
    return Plan(revise(recipe, choices), task, start, splits, hashes, device, parameters, steps)


def anchored(recipe: Recipe) -> Recipe:
    """The recipe with absolute paths, so that it means the same from any folder."""

    def data_path(name: str) -> str:
        path = Path(name).expanduser()
        if path.exists() or path.is_absolute():
            return str(path.absolute())
        built_in = name == SAMPLE and not recipe.task.pretraining
        return name if built_in else str(glob.escape(str(Path.cwd())) / path)

    def model_path(name: str | None) -> str | None:
        path = Path(name or "").expanduser()
        return str(path.absolute()) if name and path.exists() else name

    model = recipe.model
    pretrained = model.pretrained
    if pretrained is None:
        pretrained = model.name not in PRESETS or not recipe.task.pretraining
    fresh_preset = model.name in PRESETS and not pretrained
    return revise(
        recipe,
        {
            "model.name": model.name if fresh_preset else model_path(model.name),
            "model.pretrained": pretrained,
            "tokenizer.path": model_path(recipe.tokenizer.path),
            "data.train": [data_path(name) for name in recipe.data.train],
            "data.dev": [data_path(name) for name in recipe.data.dev],
        },
    )


def _from_preset(recipe: Recipe, source: Source) -> Job[Start]:
    preset = PRESETS[recipe.model.name]
    architecture = from_preset(preset, recipe.model, 0, recipe.data.max_length)
    _check_length(recipe, architecture)
    if recipe.tokenizer.path:
        tokenizer = load_tokenizer((yield from locate(recipe.tokenizer.path)))
    else:
        specials = TASKS[recipe.task.name].special_tokens[preset.family]
        tokenizer = yield from source.train_tokenizer(recipe.tokenizer.vocab_size - len(specials))
    return _fitted(Start(architecture, tokenizer), recipe)


def _from_folder(recipe: Recipe, with_weights: bool) -> Job[Start]:
    model = recipe.model
    fixed = [f"model.{key}" for key in ModelSettings.SIZES if getattr(model, key)]
    if fixed:
        raise InputError(f"{fixed[0]} cannot change the shape of {model.name}. Remove the key.")
    folder = yield from open_model(model.name, with_weights and bool(model.pretrained))
    _check_family(recipe, folder.architecture.family)
    _check_length(recipe, folder.architecture)
    path = folder.path
    if recipe.tokenizer.path:
        path = yield from locate(recipe.tokenizer.path)
        yield Note(f"Using the tokenizer in {path}. It must be the one that the model learned.")
    tokenizer = load_tokenizer(path)
    if tokenizer.size > folder.architecture.vocab_size:
        raise InputError(
            f"The tokenizer in {path} has {tokenizer.size:,} tokens, but {model.name} knows only "
            f"{folder.architecture.vocab_size:,}. They do not belong together."
        )
    weights = folder.read_weights if model.pretrained else dict
    return _fitted(Start(folder.architecture, tokenizer, weights), recipe)


def _from_checkpoint(checkpoint: Checkpoint) -> Start:
    origin = checkpoint.origin
    return Start(
        Architecture(**origin["architecture"]),
        Tokenizer(**origin["tokenizer"]),
        partial(checkpoint.tensors, "weights"),
    )


def _fitted(start: Start, recipe: Recipe) -> Start:
    """With the task's special tokens, and the recipe's dropout."""
    shape = start.architecture
    tokenizer = start.tokenizer.with_specials(TASKS[recipe.task.name].special_tokens[shape.family])
    shape = replace(shape, vocab_size=max(shape.vocab_size, tokenizer.size))
    if recipe.model.dropout is not None:
        shape = replace(shape, dropout=recipe.model.dropout, attention_dropout=recipe.model.dropout)
    return Start(shape, tokenizer, start.read_weights)


def _check_family(recipe: Recipe, family: Family) -> None:
    if family not in TASKS[recipe.task.name].special_tokens:
        fitting = ", ".join(name for name, task in TASKS.items() if family in task.special_tokens)
        raise InputError(
            f"{recipe.model.name} is a {family.upper()} model, which cannot do the task "
            f"{recipe.task.name}. Choose another model or recipe, or one of the tasks {fitting}."
        )


def _check_length(recipe: Recipe, architecture: Architecture) -> None:
    if recipe.data.max_length > architecture.positions:
        raise InputError(
            f"data.max_length is {recipe.data.max_length}, but {recipe.model.name} has only "
            f"{architecture.positions} positions. Lower it with --set data.max_length=N"
        )


def _check_same_data(then: dict[str, dict[str, str]], now: dict[str, dict[str, str]]) -> None:
    for split, old in then.items():
        new = now[split]
        if list(old) != list(new):
            odd = [path for key, path in (old | new).items() if (key in old) != (key in new)]
            what = f"{odd[0]} was edited, added or removed" if odd else "its files changed order"
            raise InputError(
                f"The {split} data changed since this run began: {what}. "
                "Restore it, or start a new run."
            )
