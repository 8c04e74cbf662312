"""What all pretraining tasks share: from text files to windows of tokens."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from optk.batch import Example, Integers
from optk.data.cells import Record, cell_at
from optk.data.files.spool import chunk_slices, concatenate_on_disk, in_chunks
from optk.data.holdout.trained_on import Overlap, TrainedOn
from optk.data.order import subset
from optk.data.tables.numbers import as_number
from optk.data.tables.table import Table
from optk.data.text.corpus import read_corpus, text_to_score
from optk.data.text.selection import Text
from optk.data.text.store import TokenStore, even_windows, tokenize
from optk.data.text.tokenizer_training import train_tokenizer
from optk.errors import InputError
from optk.events import Job, Note
from optk.metrics.scores import Scores
from optk.model.architecture import Architecture
from optk.recipe import Recipe
from optk.tasks.task import Hashes, Source, Splits, Totals
from optk.tokenizer.framing import Framing
from optk.tokenizer.tokenizer import Tokenizer


class TextExamples[Settings](ABC):
    """One example for each window of a token store."""

    by_sentence: ClassVar[bool] = False
    ends_documents: ClassVar[bool] = False  # in training, with the tokenizer's end-of-text token
    term: ClassVar[str]  # the loss term that predicts tokens

    def __init__(
        self,
        settings: Settings,
        text: Text,
        store: TokenStore,
        tokenizer: Tokenizer,
        *,
        max_length: int,
        max_windows: int | None,
        seed: int,  # chooses the windows, if there are more than `max_windows`
        difficulty_column: str | None,
    ) -> None:
        self.settings, self.text, self.store, self.tokenizer = settings, text, store, tokenizer
        self._difficulty_column = difficulty_column
        windows = self.cut(max_length)
        self.windows = windows[subset(len(windows), max_windows, seed)]
        self._tokens = sum(
            int(np.diff(self.windows[part]).sum()) for part in chunk_slices(len(self))
        )

    @classmethod
    def read(
        cls, settings: Settings, recipe: Recipe, training: bool, before: TrainedOn
    ) -> Job[Source]:
        """With `settings` bound, this is the task's `Task.read`."""
        read_text = read_corpus if training else text_to_score
        corpus = yield from read_text(recipe.data, before)
        return TextSource(cls, settings, recipe, *corpus)

    @abstractmethod
    def cut(self, max_length: int) -> Integers:
        """[windows, 2]: where each starts and ends."""

    @abstractmethod
    def example(self, index: int, random: np.random.Generator) -> Example: ...

    def check_for_training(self) -> None:
        if not len(self):
            raise InputError(
                "The training text is too short, or all of it is dev text too: no document has "
                "enough tokens to predict one. Give more text."
            )

    def __len__(self) -> int:
        return len(self.windows)

    def given_difficulties(self) -> NDArray[np.float64]:
        """A window is as hard as the record that it is cut from."""
        records = (passage.record for passage in self.text.passages() if passage.opens_document)
        column = self._difficulty_column
        assert column
        values = concatenate_on_disk(
            in_chunks((_number_in(record, column) for record in records), float), float
        )
        starts = (self.windows[part, 0] for part in chunk_slices(len(self)))
        documents = (self.store.documents.searchsorted(chunk, "right") - 1 for chunk in starts)
        return concatenate_on_disk((values[chunk] for chunk in documents), float)

    def counts(self) -> dict[str, int]:
        return {
            "examples": len(self),
            "sequences": len(self),
            "tokens": self._tokens,
            "documents": len(self.store.documents) - 1,
        }

    def score(self, totals: Totals) -> Scores:
        loss = totals.losses.get(self.term, math.nan)
        metrics = {"loss": totals.loss, "perplexity": math.inf if loss > 700 else math.exp(loss)}
        if len(totals.losses) > 1:
            metrics |= {f"{term}_loss": value for term, value in totals.losses.items()}
        metrics |= {f"{term}_accuracy": value for term, value in totals.accuracies.items()}
        return Scores(len(self), metrics)

    def baseline(self) -> None:  # noqa: B027
        """Text is compared with `Splits.unigram_loss`, which needs the training text too."""


class FramedExamples[Settings](TextExamples[Settings]):
    """An encoder's windows, which leave room for the special tokens around a text."""

    def cut(self, max_length: int) -> Integers:
        return even_windows(self.store, max_length - self.framing.added(pair=False))

    @cached_property
    def framing(self) -> Framing:
        return Framing.of(self.tokenizer)


@dataclass(frozen=True)
class TextSource:
    examples_class: type[TextExamples[Any]]
    settings: Any
    recipe: Recipe
    train: Text | None
    dev: Text
    trained_on: TrainedOn
    overlap: Overlap

    @property
    def hashes(self) -> Hashes:
        return {
            split: {file.digest: str(file.path) for file in text.files}
            for split, text in (("train", self.train), ("dev", self.dev))
            if text is not None
        }

    def dev_fingerprint(self) -> object:
        return self.overlap

    def train_tokenizer(self, size: int) -> Job[Tokenizer]:
        assert self.train is not None
        return train_tokenizer(self.train, size)

    def encode(self, tokenizer: Tokenizer, architecture: Architecture) -> Job[Splits]:
        recipe, examples_class = self.recipe, self.examples_class

        def examples(text: Text, training: bool) -> Job[TextExamples[Any]]:
            ends = training and examples_class.ends_documents and "eos_token" in tokenizer.specials
            store = yield from tokenize(text, tokenizer, examples_class.by_sentence, ends)
            yield from tokenizer.check_coverage(store.counts, recipe.tokenizer.max_unknown)
            return examples_class(
                self.settings,
                text,
                store,
                tokenizer,
                max_length=recipe.data.max_length,
                max_windows=recipe.data.max_train if training else recipe.data.max_dev,
                seed=recipe.seed if training else 0,
                difficulty_column=recipe.extras.column,
            )

        dev = yield from examples(self.dev, training=False)
        if self.train is None:
            if not len(dev):
                raise InputError(
                    "No text is held out, or too little to score. Give some with --data."
                )
            return Splits(None, dev)
        train = yield from examples(self.train, training=True)
        train.check_for_training()
        if not len(dev):
            yield Note("No text is held out, so the run has no scores and keeps its last model.")
            return Splits(train, None)
        return Splits(train, dev, _unigram_loss(train.store.counts, dev.store.counts))


def _number_in(record: Record | None, column: str) -> float:
    where, cells = record or ("A plain text file", {"text": ""})
    name = column if column in cells else Table(where, [cells]).named("difficulty", column)
    return as_number(cell_at(cells, name), where)


def _unigram_loss(train: Integers, dev: Integers) -> float:
    """The dev loss of predicting tokens by their training counts, with add-one smoothing."""
    probabilities = (train + 1) / (train + 1).sum()
    return float(-(dev * np.log(probabilities)).sum() / dev.sum())
