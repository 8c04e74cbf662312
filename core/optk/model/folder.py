"""Model folders in the Hugging Face format: finding, reading and writing them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from optk import hub
from optk.errors import InputError
from optk.events import Job
from optk.model.architecture import Architecture
from optk.model.classifier import in_target_units, output_count, weights_for_task
from optk.model.families import FAMILIES
from optk.model.hf_config import read_config, write_config
from optk.model.hf_weights import export_weights, import_weights
from optk.model.trained import Trained, read_trained, write_trained
from optk.recipe.presets import PRESETS
from optk.recipe.tasks import RowSettings, TaskSettings
from optk.storage import is_run_folder, read_json, user_path, write_json, write_tensors

# By preference. A pattern with a star names the shards of one model.
_WEIGHTS = (
    "model.safetensors",
    "model-*-of-*.safetensors",
    "pytorch_model.bin",
    "pytorch_model-*-of-*.bin",
)
POOLING_FILE = "1_Pooling/config.json"  # of sentence-transformers
_SETTINGS = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    POOLING_FILE,
)
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_REMEDY = "Give a run folder, a model folder, or a hub name such as google-bert/bert-base-uncased."


@dataclass(frozen=True)
class ModelFolder:
    name: str  # as the user knows it
    path: Path
    architecture: Architecture
    trained: Trained | None  # None: a body alone

    def read_weights(self, task: TaskSettings) -> Job[dict[str, Tensor]]:
        """The weights, downloaded if need be. A saved classifier is kept only if it fits `task`."""
        folder = yield from locate(self.name, _weight_files)
        files = _weight_files([path.name for path in folder.iterdir()])
        if not files:
            raise InputError(f"{self.name} holds neither model.safetensors nor pytorch_model.bin.")
        stored: dict[str, Tensor] = {}
        for file in files:
            try:
                if file.endswith(".bin"):
                    stored |= torch.load(folder / file, map_location="cpu", weights_only=True)
                else:
                    stored |= load_file(folder / file)
            except (MemoryError, PermissionError):
                raise
            except Exception as error:  # a cut pickle raises almost any type
                raise InputError(
                    f"{folder / file} is damaged, or holds more than plain weights. "
                    "Fetch or save it again."
                ) from error
        saved = self.trained.task if self.trained else None
        saved_head = saved.head if saved else None
        weights = import_weights(stored, self.architecture, task.head, saved_head, self.name)
        return weights_for_task(weights, saved, task)


def _settings_files(names: list[str]) -> list[str]:
    return [name for name in names if name in _SETTINGS]


def open_model(name: str) -> Job[ModelFolder]:
    """A run folder, a model folder, a hub name, or a preset's published model."""
    path = yield from locate(name)
    if not (path / "config.json").is_file():
        raise InputError(f"{name} holds no config.json, so it is not a model. {_REMEDY}")
    config = read_json(path / "config.json")
    architecture = read_config(config, name)
    trained = read_trained(config, FAMILIES[architecture.family], name)
    if trained and isinstance(trained.task, RowSettings):
        length = _model_max_length(path, architecture.positions) or trained.max_length
        trained = trained.model_copy(update={"max_length": length})
    outputs = output_count(trained.task) if trained else 1
    return ModelFolder(name, path, replace(architecture, outputs=outputs), trained)


def _model_max_length(folder: Path, positions: int) -> int | None:
    """Where transformers truncates a text, if that is before the model's last position."""
    file = folder / "tokenizer_config.json"
    settings = read_json(file) if file.is_file() else {}
    length = settings.get("model_max_length", settings.get("max_len"))
    return int(length) if isinstance(length, int | float) and 0 < length < positions else None


def locate(name: str, choose: Callable[[list[str]], list[str]] = _settings_files) -> Job[Path]:
    """The local path that a name stands for, fetching the chosen files if it is on the hub."""
    path = user_path(name)
    if name in PRESETS:  # a folder of such a name is ./NAME
        published = PRESETS[name].published
        if published is None:
            raise InputError(f"No weights are published for {name}. Pretrain it, or use gpt1.")
        return (yield from hub.fetch(published, "model", choose, _REMEDY))
    if (path / "model" / "config.json").is_file():
        return path / "model"
    if is_run_folder(path):
        raise InputError(f"The run {name} has saved no model yet. Finish it: optk resume {name}")
    if path.exists():
        return path
    if not _HUB_NAME.fullmatch(name) or name.startswith("runs/"):
        raise InputError(f"{name} does not exist. {_REMEDY}")
    return (yield from hub.fetch(name, "model", choose, f"Nor is it a folder here. {_REMEDY}"))


def write_model(
    path: Path, architecture: Architecture, weights: Mapping[str, Tensor], trained: Trained
) -> None:
    """Write the weights and then config.json, which marks the folder as a whole model."""
    weights = in_target_units(weights, trained.task)
    exported = export_weights(weights, architecture, trained.task.head)
    write_tensors(path / "model.safetensors", exported, {"format": "pt"})
    config = write_config(architecture) | write_trained(trained, FAMILIES[architecture.family])
    write_json(path / "config.json", config)


def _weight_files(names: list[str]) -> list[str]:
    for pattern in _WEIGHTS:
        if found := [name for name in names if "/" not in name and Path(name).match(pattern)]:
            if len({name.rpartition("-of-")[2] for name in found}) > 1:
                raise InputError(
                    f"The shards {', '.join(sorted(found))} are of more than one save. Remove "
                    "those that the model's index.json does not name."
                )
            return sorted(found)
    return []
