"""What a job reports while it runs.

A job is a generator: it yields events and returns its result.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Note:
    """Something that the user should know."""

    text: str


@dataclass(frozen=True)
class Progress:
    """The progress of a long phase. The phase is over when `done` reaches `total`."""

    phase: str
    done: int = 0
    total: int | None = None


@dataclass(frozen=True)
class Started:
    """The run folder exists, and training is about to begin."""

    folder: Path


@dataclass(frozen=True)
class Stepped:
    """One training step. If `skipped`, it was not finite and changed no weight."""

    step: int
    steps: int
    loss: float
    lr: float
    gradient_norm: float
    tokens: int
    seconds: float
    skipped: bool
    noise_norm: float | None = None


@dataclass(frozen=True)
class Evaluated:
    """The dev metrics after a step."""

    step: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class Saved:
    """A checkpoint has been written completely."""

    step: int
    best: bool


@dataclass(frozen=True)
class Predicted:
    """The answers to the next few inputs, in their order."""

    answers: list[dict[str, Any]]


@dataclass(frozen=True)
class Tried:
    """One trial of a comparison has ended."""

    variant: str
    lr: float
    warmup: float
    settings: dict[str, float]  # the optimizer's other searched settings
    fresh_seed: int | None  # None: a tuning trial
    metric: str
    value: float | None  # None: it diverged, or was pruned
    pruned: bool  # whether it was ended early, far behind the variant's best trial
    best: bool  # whether it is this variant's best tuning trial so far


Event = Note | Progress | Started | Stepped | Evaluated | Saved | Predicted | Tried
type Job[Result] = Generator[Event, None, Result]


def finish[Result](
    job: Job[Result], listen: Callable[[Event], None] = lambda event: None
) -> Result:
    """Run a job to its end, pass its events to `listen`, and return its result."""
    while True:
        try:
            listen(next(job))
        except StopIteration as end:
            result: Result = end.value
            return result
