"""What classification and regression share: one target for a text or a pair of texts."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optk.batch import Example, Integers, Targets
from optk.data.tables.row import Row
from optk.events import Job, Note
from optk.recipe.schema import DataSettings
from optk.recipe.tasks import RowTask
from optk.tasks.rows.examples import RowExamples, truncated_lengths
from optk.tasks.rows.made_up_pairs import MadeUpPairs
from optk.tokenizer.tokenizer import Tokenizer

_FIRST = np.zeros(1, np.int64)  # a target needs a position, though pooling chooses the real one


class TextRowExamples[Settings: RowTask](RowExamples[Settings]):
    _made_up: MadeUpPairs | None = None

    def prepare_training(self, data: DataSettings) -> Job[None]:
        self._made_up = MadeUpPairs.of(self.settings, self.rows, self.ids, data.made_up_pairs)
        if self._made_up:
            yield Note(
                f"The labels go with how many words two texts share, so {data.made_up_pairs:.0%} "
                "of the pairs in training are made up: a text with itself, or with another row's."
            )

    @abstractmethod
    def target(self, label: Any) -> NDArray[np.float32]:
        """What the loss compares the logits with, as [1, outputs]."""

    def texts(self, row: Row) -> Iterable[str]:
        return [row.text] if row.pair is None else [row.text, row.pair]

    def sequence_lengths(self, tokenizer: Tokenizer) -> Iterator[tuple[list[int], bool]]:
        for row in self.rows:
            inputs = self._inputs(row)
            kept = sum(map(len, inputs[0]))
            cut = kept < sum(len(self.ids[text]) for text in self.texts(row))
            yield [kept + self.framer.framing.added(pair=len(texts) > 1) for texts in inputs], cut

    def example(self, index: int, random: np.random.Generator) -> Example:
        row = self.rows[index]
        if self._made_up:
            row = self._made_up.in_place_of(row, random)
        sequences = [self.framer.framing.wrap(*texts) for texts in self._inputs(row)]
        return self.framer.example(sequences, {"label": Targets(_FIRST, self.target(row.label))})

    def _inputs(self, row: Row) -> list[tuple[Integers, ...]]:
        """The truncated texts of each sequence. A symmetric pair may give one in each order."""
        first = self.ids[row.text]
        if row.pair is None:
            return [(self.framer.truncate(first, self.framer.room(pair=False)),)]
        second = self.ids[row.pair]
        kept = truncated_lengths(len(first), len(second), self.framer.room(pair=True))
        pair = self.framer.truncate(first, kept[0]), self.framer.truncate(second, kept[1])
        return (
            [pair, pair[::-1]] if self.settings.is_symmetric and self.framer.both_orders else [pair]
        )


def input_texts(row: Row) -> dict[str, Any]:
    """The fields in which an answer repeats its input."""
    return {"text": row.text} if row.pair is None else {"text": row.text, "pair": row.pair}
