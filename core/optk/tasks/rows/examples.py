"""What the tasks on rows share: tokenizing their texts, and from outputs to answers and scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from optk.batch import Example, Integers
from optk.data.encoded import encode_all
from optk.data.tables.row import Row
from optk.events import Job, Note
from optk.metrics.rows import row_scores, scorer_of
from optk.metrics.scores import Graded, Scores
from optk.model.architecture import Architecture
from optk.recipe import Recipe
from optk.recipe.schema import DataSettings
from optk.recipe.tasks import RowTask
from optk.tasks.fine_tuning import Framer
from optk.tasks.task import Totals
from optk.tokenizer.tokenizer import Tokenizer


class RowExamples[Settings: RowTask](ABC):
    """Each row's label is a number here, or several. Unlabelled rows get targets of 0."""

    def __init__(self, settings: Settings, rows: Sequence[Row], framer: Framer) -> None:
        self.settings, self.rows, self.framer = settings, rows, framer
        self.ids: dict[str, Integers] = {}  # each text's tokens, before truncation
        self._counts = {"examples": len(rows), "sequences": 0, "tokens": 0, "cut": 0}

    @classmethod
    def encode(
        cls,
        settings: Settings,
        rows: Sequence[Row],
        tokenizer: Tokenizer,
        architecture: Architecture,
        recipe: Recipe,
        training: bool = False,
    ) -> Job[Self]:
        """Tokenize the rows. With `settings` bound, this is the task's `Inputs.encode`."""
        framer = Framer(tokenizer, architecture, recipe.data, settings.lm_weight, training)
        examples = cls(settings, rows, framer)
        yield from examples._tokenize(tokenizer, recipe.tokenizer.max_unknown)
        if training:
            yield from examples.prepare_training(recipe.data)
        return examples

    def prepare_training(self, data: DataSettings) -> Job[None]:
        """Called once the training rows are tokenized."""
        yield from ()

    @abstractmethod
    def texts(self, row: Row) -> Iterable[str]:
        """The texts of a row that need tokenizing."""

    @abstractmethod
    def sequence_lengths(self, tokenizer: Tokenizer) -> Iterable[tuple[list[int], bool]]:
        """For each row: its sequences' lengths, and whether any text had to be cut."""

    @abstractmethod
    def example(self, index: int, random: np.random.Generator) -> Example: ...

    @abstractmethod
    def answer(self, outputs: NDArray[np.float64]) -> Iterable[tuple[Any, dict[str, Any]]]:
        """For each row: its prediction as a label's number, and as the user sees it."""

    @abstractmethod
    def grade(self, row: Row, answer: dict[str, Any]) -> Graded:
        """A labelled row's answer, beside its label."""

    def _tokenize(self, tokenizer: Tokenizer, max_unknown: float) -> Job[None]:
        texts = list(dict.fromkeys(text for row in self.rows for text in self.texts(row)))
        flat, starts, _ = yield from encode_all(texts, tokenizer, keep=self.framer.training)
        spans = zip(texts, pairwise(starts.tolist()), strict=True)
        self.ids = {text: flat[start:end] for text, (start, end) in spans}
        yield from tokenizer.check_tokens(flat, max_unknown)
        for lengths, cut in self.sequence_lengths(tokenizer):
            self._counts["sequences"] += len(lengths)
            self._counts["tokens"] += sum(lengths)
            self._counts["cut"] += cut
        if cut_rows := self._counts["cut"]:
            yield Note(
                f"Cut {cut_rows:,} of {len(self.rows):,} rows, which are longer than "
                f"data.max_length ({self.framer.max_length} tokens)."
            )

    def __len__(self) -> int:
        return len(self.rows)

    def given_difficulties(self) -> NDArray[np.float64]:
        return np.array([row.difficulty for row in self.rows])

    def counts(self) -> dict[str, int]:
        return dict(self._counts)

    def score(self, totals: Totals) -> Scores:
        numbers, shown = zip(*self.answer(totals.rows), strict=True)
        answers = [row.with_id(answer) for row, answer in zip(self.rows, shown, strict=True)]
        predictions = [answer["prediction"] for answer in answers]
        if self.rows[0].label is None:
            return Scores(len(self.rows), {}, predictions, answers)
        right, parts = [row.label for row in self.rows], [row.part for row in self.rows]
        scores = row_scores(self.settings, right, numbers, parts)
        metrics = scores.metrics | {"loss": totals.loss}
        return replace(
            scores, metrics=metrics, predictions=predictions, answers=answers, guesses=numbers
        )

    def graded(self, scores: Scores) -> list[Graded]:
        return list(map(self.grade, self.rows, scores.answers))

    def baseline(self) -> dict[str, float] | None:
        thresholds = scorer_of(self.settings).baseline(self.rows)
        # A threshold of 0 means that all rows have one label, which guessing gets right.
        return thresholds if all(thresholds.values()) else None


def truncated_lengths(first: int, second: int, room: int) -> tuple[int, int]:
    """How many tokens of each of two texts to keep within `room`. The longer one is cut first."""
    if first > second:
        second, first = truncated_lengths(second, first, room)
        return first, second
    if first + second > room:
        first = min(first, room // 2)
    return first, min(second, room - first)


def softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):  # a diverged model's NaN shows in its loss
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)))
