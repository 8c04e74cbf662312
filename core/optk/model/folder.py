"""Model folders in the Hugging Face format: finding, reading and writing them."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from optk import hub
from optk.errors import InputError
from optk.events import Job
from optk.model import hf_format
from optk.model.architecture import Architecture
from optk.recipe.presets import PRESETS
from optk.storage import read_json, write_json, write_tensors

# By preference. A pattern with a star names the shards of one model.
_WEIGHTS = (
    "model.safetensors",
    "model-*-of-*.safetensors",
    "pytorch_model.bin",
    "pytorch_model-*-of-*.bin",
)
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
)
_REMEDY = "Give a run folder, a model folder, or a hub name such as google-bert/bert-base-uncased."


@dataclass(frozen=True)
class ModelFolder:
    name: str  # as the user knows it
    path: Path
    architecture: Architecture
    config: Mapping[str, Any]

    def read_weights(self) -> dict[str, Tensor]:
        files = _weight_files([path.name for path in self.path.iterdir()])
        if not files:
            raise InputError(f"{self.name} holds neither model.safetensors nor pytorch_model.bin.")
        stored: dict[str, Tensor] = {}
        for file in files:
            try:
                if file.endswith(".bin"):
                    stored |= torch.load(self.path / file, map_location="cpu", weights_only=True)
                else:
                    stored |= load_file(self.path / file)
            except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
                raise InputError(
                    f"{self.path / file} is damaged, or holds more than plain weights. "
                    "Fetch or save it again."
                ) from error
        return hf_format.import_weights(stored, self.architecture, self.name)


def open_model(name: str, with_weights: bool = True) -> Job[ModelFolder]:
    """A run folder, a model folder, a hub name, or a preset's published model."""
    path = yield from locate(name, ("config.json",))
    if not (path / "config.json").is_file():
        raise InputError(f"{name} holds no config.json, so it is not a model. {_REMEDY}")
    config = read_json(path / "config.json")
    architecture = hf_format.read_config(config, name)  # before any large download
    path = yield from locate(name, _TOKENIZER_FILES, with_weights)
    return ModelFolder(name, path, architecture, config)


def locate(
    name: str, files: tuple[str, ...] = _TOKENIZER_FILES, with_weights: bool = False
) -> Job[Path]:
    """The local path that a name stands for, fetching these files if it is on the hub."""
    path = Path(name).expanduser()
    if (path / "model" / "config.json").is_file():
        return path / "model"
    if (path / "recipe.yaml").is_file() and not (path / "config.json").is_file():
        raise InputError(f"The run {name} has saved no model yet. Finish it: optk resume {name}")
    if path.exists():
        return path
    if name in PRESETS:
        published = PRESETS[name].published
        if published is None:
            raise InputError(f"No weights are published for {name}. Pretrain it, or use gpt1.")
        name = published
    elif (
        name.count("/") > 1
        or name.startswith((".", "/", "~"))
        or path.parent.parts[:1] == ("runs",)
    ):
        raise InputError(f"{name} does not exist. {_REMEDY}")

    def choose(listed: list[str]) -> list[str]:
        weights = _weight_files(listed) if with_weights else []
        return [file for file in listed if file in files] + weights

    return (yield from hub.fetch(name, "model", choose, _REMEDY))


def write_model(
    path: Path, architecture: Architecture, weights: Mapping[str, Tensor], extra: Mapping[str, Any]
) -> None:
    """Write the weights and then config.json, which also takes the `extra` keys."""
    heads = {name.split(".")[1] for name in weights if name.startswith("heads.")}
    exported = hf_format.export_weights(weights, architecture.family)
    write_tensors(path / "model.safetensors", exported, {"format": "pt"})
    write_json(path / "config.json", hf_format.write_config(architecture, heads) | dict(extra))


def _weight_files(names: list[str]) -> list[str]:
    for pattern in _WEIGHTS:
        if found := [name for name in names if "/" not in name and Path(name).match(pattern)]:
            return sorted(found)
    return []
