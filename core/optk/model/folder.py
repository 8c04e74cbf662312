"""Model folders in the Hugging Face format: finding, reading and writing them."""

import pickle
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from optk import hub
from optk.errors import InputError
from optk.events import Job
from optk.model import hf_format
from optk.model.architecture import Architecture
from optk.recipe.presets import PRESETS
from optk.recipe.schema import TaskSettings
from optk.storage import is_run_folder, read_json, write_json, write_tensors

# By preference. A pattern with a star names the shards of one model.
_WEIGHTS = (
    "model.safetensors",
    "model-*-of-*.safetensors",
    "pytorch_model.bin",
    "pytorch_model-*-of-*.bin",
)
_SETTINGS = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
)
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_REMEDY = "Give a run folder, a model folder, or a hub name such as google-bert/bert-base-uncased."


class Trained(BaseModel):
    """The `optk` entry of config.json. Positions past `max_length` were never trained."""

    task: TaskSettings
    max_length: int


@dataclass(frozen=True)
class ModelFolder:
    name: str  # as the user knows it
    path: Path
    architecture: Architecture
    config: Mapping[str, Any]

    @property
    def trained(self) -> Trained | None:
        """How optk trained this model, if it did."""
        try:
            return Trained.model_validate(self.config["optk"]) if "optk" in self.config else None
        except ValidationError as error:
            raise InputError(f"{self.name}: the optk entry in config.json is damaged.") from error

    def read_weights(self) -> Job[dict[str, Tensor]]:
        """Only now are a hub model's weights fetched."""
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
            except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
                raise InputError(
                    f"{folder / file} is damaged, or holds more than plain weights. "
                    "Fetch or save it again."
                ) from error
        return hf_format.import_weights(stored, self.architecture, self.name)


def _settings_files(names: list[str]) -> list[str]:
    return [name for name in names if name in _SETTINGS]


def open_model(name: str) -> Job[ModelFolder]:
    """A run folder, a model folder, a hub name, or a preset's published model."""
    path = yield from locate(name)
    if not (path / "config.json").is_file():
        raise InputError(f"{name} holds no config.json, so it is not a model. {_REMEDY}")
    config = read_json(path / "config.json")
    return ModelFolder(name, path, hf_format.read_config(config, name), config)


def locate(name: str, choose: Callable[[list[str]], list[str]] = _settings_files) -> Job[Path]:
    """The local path that a name stands for, fetching the chosen files if it is on the hub."""
    path = Path(name).expanduser()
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
    """config.json comes last, since it marks the folder as a model."""
    heads = {name.split(".")[1] for name in weights if name.startswith("heads.")}
    exported = hf_format.export_weights(weights, architecture.family)
    write_tensors(path / "model.safetensors", exported, {"format": "pt"})
    config = hf_format.write_config(architecture, heads) | {"optk": trained.model_dump()}
    write_json(path / "config.json", config)


def _weight_files(names: list[str]) -> list[str]:
    for pattern in _WEIGHTS:
        if found := [name for name in names if "/" not in name and Path(name).match(pattern)]:
            return sorted(found)
    return []
