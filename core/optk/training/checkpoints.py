"""Checkpoints: one safetensors file each, which holds all that a run needs but its data."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
import xxhash
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from torch import Tensor

from optk.errors import InputError
from optk.model.architecture import Architecture
from optk.recipe import Recipe
from optk.storage import write_tensors
from optk.tasks.task import Hashes
from optk.training.learner import Learner

FORMAT_VERSION = 3  # versions 1 and 2 lack only what has a default here


@dataclass
class RunState:
    """The loop's whole memory, beside weights and optimizer state."""

    step: int = 0
    tokens: int = 0
    train_seconds: float = 0.0
    skipped_in_a_row: int = 0
    best_step: int | None = None
    best_metrics: dict[str, float] = field(default_factory=dict)
    best_predictions: Any = None
    evaluations_since_best: int = 0
    stopped_early: bool = False
    loss_scale: float = 1.0
    optimizer: dict[str, Any] = field(default_factory=dict)  # what it keeps beside tensors


class Origin(BaseModel):
    """What a run started from. With it, resuming needs neither the base model nor the cache."""

    recipe: Recipe
    steps: int
    architecture: Architecture
    tokenizer: str  # the contents of tokenizer.json
    special_tokens: dict[str, str]
    data: Hashes


class Damaged(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged.")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: RunState
    origin: Origin

    def verified(self) -> Self:
        """Read all of it against its checksum, which versions 1 and 2 lack."""
        with safe_open(self.path, "pt") as file:
            header = file.metadata()
            tensors = ((key, file.get_tensor(key)) for key in sorted(file.offset_keys()))
            checked = int(header["format_version"]) > 2 or "checksum" in header
            if checked and header.get("checksum") != _checksum(header, tensors):
                raise Damaged(self.path)
        return self

    def tensors(self, group: str) -> dict[str, Tensor]:
        """`weights`, `optimizer` or perhaps `reported`, copied out of the file."""
        with safe_open(self.path, "pt") as file:
            keys = [key for key in file.offset_keys() if key.startswith(f"{group}/")]
            return {key.removeprefix(f"{group}/"): file.get_tensor(key).clone() for key in keys}


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
        version = int(header["format_version"])
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}. It needs a newer optk.")
        state = RunState(**json.loads(header["state"]))
        return Checkpoint(path, state, Origin.model_validate_json(header["origin"]))
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise Damaged(path) from error


def _checksum(header: Mapping[str, str], tensors: Iterable[tuple[str, Tensor]]) -> str:
    total = xxhash.xxh3_64((header["state"] + header["origin"]).encode())
    for key, tensor in tensors:
        total.update(f"{key} {tensor.dtype} {tuple(tensor.shape)}".encode())
        total.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return total.hexdigest()


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:08d}.safetensors"

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("step-*.safetensors"))

    def save(
        self,
        state: RunState,
        origin: Origin,
        groups: Mapping[str, Mapping[str, Tensor]],
        keep: int,
    ) -> None:
        """Write one, and only then remove all but the newest `keep` and the best of each."""
        self.folder.mkdir(exist_ok=True)
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous()
            for group, named in groups.items()
            for name, tensor in named.items()
        }
        header = {
            "format_version": str(FORMAT_VERSION),
            "state": json.dumps(asdict(state)),
            "origin": origin.model_dump_json(),
        }
        header["checksum"] = _checksum(header, ((key, tensors[key]) for key in sorted(tensors)))
        write_tensors(self.path(state.step), tensors, header)
        paths, best = self.paths(), set()
        for path in paths[-keep:]:
            with suppress(Damaged):
                best.add(self.path(read_checkpoint(path).state.best_step or 0))
        for path in set(paths[:-keep]) - best:
            path.unlink()

    def set_aside_after(self, step: int) -> None:
        """Those that were passed over as damaged must not push whole ones out."""
        for path in self.paths():
            if path > self.path(step):
                path.replace(path.with_suffix(".damaged"))


def snapshot(learner: Learner, state: RunState) -> dict[str, dict[str, Tensor]]:
    """A checkpoint's tensors, whole on rank 0. It notes the learner's other values in `state`."""
    groups = {"weights": learner.weights()}
    if learner.update.reports_elsewhere:
        with learner.reported():
            groups["reported"] = {name: x.detach().clone() for name, x in learner.weights().items()}
    groups["optimizer"], state.optimizer = learner.update.state()
    state.loss_scale = learner.loss_scale
    return {
        group: {name: learner.gradients.whole(name, own) for name, own in named.items()}
        for group, named in groups.items()
    }


def save_learner(
    checkpoints: Checkpoints, origin: Origin, learner: Learner, state: RunState
) -> None:
    checkpoints.save(state, origin, snapshot(learner, state), origin.recipe.train.keep_checkpoints)


def restore(learner: Learner, checkpoint: Checkpoint) -> None:
    """All that a learner keeps beside its weights."""
    stored = checkpoint.tensors("optimizer")
    own = {name: learner.gradients.own(name, whole) for name, whole in stored.items()}
    learner.update.load_state(own, checkpoint.state.optimizer)
    learner.loss_scale = checkpoint.state.loss_scale
