"""A tag for each word, read in overlapping windows where a sentence is long."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from optk.batch import Example, Integers, Targets
from optk.data.tables.row import Row
from optk.metrics.classes import entities
from optk.metrics.scores import Graded, Spans
from optk.recipe.tasks import TagSettings
from optk.tasks.rows.examples import RowExamples
from optk.tasks.rows.task import cross_entropy, row_task, with_one_hot
from optk.tasks.task import Task
from optk.tokenizer.tokenizer import Tokenizer


class _Window(NamedTuple):
    tokens: Integers
    targets: Targets  # of the words that this window tags
    row: Row


class TagExamples(RowExamples[TagSettings]):
    """An encoder tags a word at its first piece. A decoder has seen it all only at its last."""

    def texts(self, row: Row) -> Iterable[str]:
        return row.items

    def sequence_lengths(self, tokenizer: Tokenizer) -> Iterator[tuple[list[int], bool]]:
        roles = ("unk_token", "sep_token", "eos_token")
        role = next(name for name in roles if name in tokenizer.specials)
        stand_in = np.array([tokenizer.special(role)], np.int32)  # for a word that has no token
        self.ids = {word: ids if len(ids) else stand_in for word, ids in self.ids.items()}
        self.windows: list[_Window] = []
        added = self.framer.framing.added(pair=False)
        for row in self.rows:
            windows = list(self._slide(row))
            self.windows += windows
            yield [len(window.tokens) + added for window in windows], False

    def _slide(self, row: Row) -> Iterator[_Window]:
        """Windows overlap by half, and each word is tagged where it has the most context."""
        pieces = [self.ids[word] for word in row.items]
        tokens = np.concatenate(pieces or [np.zeros(0, np.int32)])
        lengths = np.array([len(ids) for ids in pieces], np.int64)
        tagged_at = lengths.cumsum() - (1 if self.framer.causal else lengths)
        tags = np.array(row.label or [0] * len(pieces), np.int64)
        room = self.framer.room(pair=False)
        starts = [*range(0, len(tokens) - room, room // 2), max(len(tokens) - room, 0)]
        lead = room // 2 if self.framer.causal else room // 4  # tokens that give only context
        # Window n tags the words from edges[n] up to edges[n + 1].
        edges = [0, *tagged_at.searchsorted(np.array(starts[1:]) + lead), len(tagged_at)]
        for start, first, last in zip(starts, edges, edges[1:], strict=False):
            if first < last or not pieces:
                positions = tagged_at[first:last] - start + self.framer.framing.first_start
                targets = Targets(positions, tags[first:last])
                yield _Window(tokens[start : start + room], targets, row)

    def __len__(self) -> int:
        return len(self.windows)

    def given_difficulties(self) -> NDArray[np.float64]:
        return np.array([window.row.difficulty for window in self.windows])

    def example(self, index: int, random: np.random.Generator) -> Example:
        tokens, targets, _ = self.windows[index]
        return self.framer.example([self.framer.framing.wrap(tokens)], {"label": targets})

    def answer(self, outputs: NDArray[np.float64]) -> Iterator[tuple[Any, dict[str, Any]]]:
        ends = np.cumsum([len(row.items) for row in self.rows])
        for row, by_word in zip(self.rows, np.split(outputs, ends[:-1]), strict=True):
            numbers = by_word[:, 1].astype(int).tolist()
            tags = [self.settings.labels[number] for number in numbers]
            answer: dict[str, Any] = {"tokens": list(row.items), "prediction": tags}
            answer |= {"probabilities": by_word[:, 0].tolist(), "entities": _entities_in(row, tags)}
            yield numbers, answer

    def grade(self, row: Row, answer: dict[str, Any]) -> Graded:
        """A sentence is as surprising as its most confident wrong tag."""
        right, prediction = [self.settings.labels[tag] for tag in row.label], answer["prediction"]
        by_word = zip(right, prediction, answer["probabilities"], strict=True)
        surprise = max((odds for tag, guess, odds in by_word if tag != guess), default=0)
        marks = _spans(_entities_in(row, right)), _spans(answer["entities"])
        inputs = {"text": row.text}
        return Graded(
            row.where, inputs, right, prediction, None, right == prediction, surprise, marks
        )


def _spans(found: list[dict[str, Any]]) -> Spans:
    return [(entity["start"], entity["end"], entity["type"]) for entity in found]


def _entities_in(row: Row, tags: list[str]) -> list[dict[str, Any]]:
    """Each entity as a slice of the row's text."""
    starts, end = [], 0
    for word in row.items:
        starts.append(max(row.text.find(word, end), end))
        end = starts[-1] + len(word)
    found = []
    for entity_type, first, last in entities(tags):
        start, end = starts[first], starts[last - 1] + len(row.items[last - 1])
        found.append({"type": entity_type, "text": row.text[start:end], "start": start, "end": end})
    return found


def tagging(settings: TagSettings) -> Task:
    def best(logits: Tensor) -> Tensor:
        """[words, 2]: the best tag's probability and number."""
        return torch.column_stack(logits.softmax(-1).max(-1))

    return row_task(settings, TagExamples, cross_entropy, best, with_one_hot)
