"""What the loops ask of a task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from optk.batch import Batch, Example
from optk.data.holdout.trained_on import Overlap, TrainedOn
from optk.data.tables.reader import TableReader
from optk.errors import InputError
from optk.events import Job
from optk.metrics.scores import HIGHER_IS_BETTER, Graded, Scores
from optk.model.architecture import Architecture
from optk.model.network import Network
from optk.recipe import Recipe
from optk.tokenizer.tokenizer import Tokenizer

# For `train` and `dev`: each file's path, by the hash of its contents.
type Hashes = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Observation:
    """What evaluation keeps of one batch. It never keeps logits."""

    losses: Mapping[str, Tensor]  # each term's sum
    correct: Mapping[str, Tensor] = field(default_factory=dict)  # right answers, by term
    rows: Tensor | None = None  # [examples, sequences or words; a few numbers]


@dataclass(frozen=True)
class Totals:
    """A whole set's observations. A term without any target is left out."""

    loss: float
    losses: Mapping[str, float]
    accuracies: Mapping[str, float]  # times 100
    rows: NDArray[np.float64]


class Examples(Protocol):
    """One split of a task's data."""

    def __len__(self) -> int: ...

    def example(self, index: int, random: np.random.Generator) -> Example: ...

    def counts(self) -> dict[str, int]:
        """At least `examples` (as the user counts them), `sequences` and `tokens`."""
        ...

    def score(self, totals: Totals) -> Scores: ...

    def baseline(self) -> dict[str, float] | None:
        """By metric, the threshold that guessing is unlikely to pass. None if there is none."""
        ...


@runtime_checkable
class Gradable(Examples, Protocol):
    """A fine-tuning task's labelled examples."""

    def graded(self, scores: Scores) -> list[Graded]:
        """Each answer in `scores`, beside the right one."""
        ...


class TrainingExamples(Examples, Protocol):
    def given_difficulties(self) -> NDArray[np.float64]:
        """Each example's value in the curriculum's column."""
        ...


@runtime_checkable
class Scheduled(Protocol):
    """Training examples that change over a run."""

    def at(self, progress: float) -> Examples:
        """As they are at this point: 0 at the first step, and 1 at the last."""
        ...


@dataclass(frozen=True)
class Splits:
    train: TrainingExamples | None  # None when only evaluating
    dev: Examples | None  # None when nothing could be held out
    unigram_loss: float | None = None  # on dev, of a model that knows only token frequencies
    inferred_keys: Mapping[str, Any] = field(default_factory=dict)  # of the recipe, from the tokens

    def counts(self) -> dict[str, dict[str, int]]:
        splits = {"train": self.train, "dev": self.dev}
        return {name: split.counts() for name, split in splits.items() if split is not None}


class Source(Protocol):
    """A task's data, read and checked, before a model is fetched or a tokenizer is known."""

    @property
    def recipe(self) -> Recipe:
        """The recipe with the keys inferred from the data, such as the labels, filled in."""
        ...

    @property
    def hashes(self) -> Hashes: ...

    @property
    def trained_on(self) -> TrainedOn:
        """What the model will have trained on, once it has trained on this."""
        ...

    @property
    def overlap(self) -> Overlap: ...

    def dev_fingerprint(self) -> object:
        """Equal for two sources of the same files only if they score the same part of them."""
        ...

    def train_tokenizer(self, size: int) -> Job[Tokenizer]: ...

    def encode(self, tokenizer: Tokenizer, architecture: Architecture) -> Job[Splits]: ...


@dataclass(frozen=True)
class Metric:
    name: str

    @property
    def higher_is_better(self) -> bool:
        return HIGHER_IS_BETTER[self.name]

    def prefers(self, new: Mapping[str, float], best: Mapping[str, float]) -> bool:
        """Whether `new` beats `best`. Scores on a small dev set often tie; then loss decides."""
        if best and new[self.name] == best[self.name]:
            return new.get("loss", np.nan) < best.get("loss", np.nan)
        return self.improves(new[self.name], best.get(self.name))

    def improves(self, value: float, best: float | None) -> bool:
        if not np.isfinite(value):
            return False
        return best is None or (value > best if self.higher_is_better else value < best)


class Inputs(NamedTuple):
    """How to read and tokenize the inputs that a trained model is asked about."""

    reader: Callable[[Recipe], TableReader[Any]]
    encode: Callable[[Sequence[Any], Tokenizer, Architecture, Recipe], Job[Examples]]


class Options(NamedTuple):
    """For calibrating: what the model picks among, be it classes, choices or places in a text."""

    # Both are [decisions, options]. An option that is not on offer has a logit of -inf.
    logits_and_targets: Callable[[Network, Batch], tuple[Tensor, Tensor]]
    most: Callable[[Architecture, int], int]  # options of one decision, given the longest sequence


@dataclass(frozen=True)
class Task:
    """A task for one `task` section. The recipes that it is given must have that section."""

    # From a recipe, whether to train or only evaluate, and what the model has trained on so far.
    read: Callable[[Recipe, bool, TrainedOn], Job[Source]]
    terms: Mapping[str, float]  # loss = Σ weight * the term's sum / the term's count
    losses: Callable[[Network, Batch], Mapping[str, Tensor]]  # each term's sum
    observe: Callable[[Network, Batch], Observation]
    metrics: tuple[str, ...]  # those that a run can watch; the first is the default
    inputs: Inputs | None = None  # None: it predicts nothing
    options: Options | None = None  # None: its outputs are not probabilities
    for_predicting: "Task | None" = None  # if full answers need more than scoring keeps


def watched_metric(task: Task, recipe: Recipe) -> Metric:
    """The metric that picks the best model, and that early stopping watches."""
    stopping = recipe.extras.early_stopping
    name = (stopping and stopping.metric) or task.metrics[0]
    if name not in task.metrics:
        raise InputError(
            f"extras.early_stopping.metric is {name}, but {recipe.title} has only "
            f"{', '.join(task.metrics)}."
        )
    return Metric(name)
