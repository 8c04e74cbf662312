"""Checkpoints: one safetensors file each, which holds all that a run needs but its data."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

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


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: RunState
    origin: Origin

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
        raise InputError(
            f"{path} is damaged. Remove it, and the run goes on from the one before."
        ) from error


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
        """Write one, and only then remove all but the newest `keep` and the best."""
        self.folder.mkdir(exist_ok=True)
        tensors = {
            f"{group}/{name}": tensor.detach().contiguous()
            for group, named in groups.items()
            for name, tensor in named.items()
        }
        header = {
            "format_version": str(FORMAT_VERSION),
            "state": json.dumps(asdict(state)),
            "origin": origin.model_dump_json(),
        }
        write_tensors(self.path(state.step), tensors, header)
        for path in self.paths()[:-keep]:
            if path != self.path(state.best_step or 0):
                path.unlink()


def save_learner(
    checkpoints: Checkpoints, origin: Origin, learner: Learner, state: RunState
) -> None:
    groups = {"weights": learner.weights()}
    if learner.update.reports_elsewhere:
        with learner.reported():
            groups["reported"] = {name: x.detach().clone() for name, x in learner.weights().items()}
    groups["optimizer"], state.optimizer = learner.update.state()
    state.loss_scale = learner.loss_scale
    checkpoints.save(state, origin, groups, origin.recipe.train.keep_checkpoints)
