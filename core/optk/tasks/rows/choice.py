"""Multiple choice: a score for the context with each answer, and a softmax over them."""

import re
import string
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from optk.batch import Batch, Example, Integers, Targets, on_device
from optk.data.tables.row import Row
from optk.metrics.scores import Graded
from optk.recipe.tasks import ChoiceSettings
from optk.tasks.rows.examples import RowExamples, softmax, truncated_lengths
from optk.tasks.rows.task import cross_entropy, row_task, with_one_hot
from optk.tasks.rows.text_examples import input_texts
from optk.tasks.task import Task
from optk.tokenizer.tokenizer import Tokenizer

_BLANK = re.compile(r"(?<![^\W_])_+(?![^\W_])")  # not the mark within a name such as max_length


class ChoiceExamples(RowExamples[ChoiceSettings]):
    """An encoder reads the question with the answer. A decoder reads it with the context."""

    def texts(self, row: Row) -> Iterable[str]:
        """The context, the question and each answer. If the question has a blank, they fill it."""
        context, question = ("", row.text) if row.pair is None else (row.text, row.pair)
        if blank := _BLANK.search(question):
            before, after = question[: blank.start()], question[blank.end() :]
            return [context, "", *(before + answer + after for answer in row.items)]
        if not row.pair:
            return [row.text, "", *row.items]
        # A text that follows another without a separator token needs a leading space, because
        # byte-level tokenizers make that space a part of the word.
        if self.framer.causal:
            return [row.text, f" {row.pair}", *row.items]
        return [row.text, row.pair, *(f" {answer}" for answer in row.items)]

    def sequence_lengths(self, tokenizer: Tokenizer) -> Iterator[tuple[list[int], bool]]:
        added = self.framer.framing.added(pair=True)
        for row in self.rows:
            context, question, *answers = (len(self.ids[text]) for text in self.texts(row))
            lengths = [context + question + answer + added for answer in answers]
            limit = self.framer.max_length
            yield [min(length, limit) for length in lengths], max(lengths) > limit

    def example(self, index: int, random: np.random.Generator) -> Example:
        row = self.rows[index]
        context, question, *answers = (self.ids[text] for text in self.texts(row))
        sequences = [self._sequence(context, question, answer) for answer in answers]
        target = Targets(np.zeros(1, np.int64), np.array([row.label or 0]))
        return self.framer.example(sequences, {"label": target})

    def _sequence(self, context: Integers, question: Integers, answer: Integers) -> Example:
        context_length, room = truncated_lengths(
            len(context), len(question) + len(answer), self.framer.room(pair=True)
        )
        question_length, answer_length = truncated_lengths(len(question), len(answer), room)
        context = self.framer.truncate(context, context_length)
        question = self.framer.truncate(question, question_length)
        answer = self.framer.truncate(answer, answer_length)
        if self.framer.causal:
            return self.framer.framing.wrap(np.concatenate([context, question]), answer)
        return self.framer.framing.wrap(context, np.concatenate([question, answer]))

    def answer(self, outputs: NDArray[np.float64]) -> Iterator[tuple[Any, dict[str, Any]]]:
        ends = np.cumsum([len(row.items) for row in self.rows])
        for row, scores in zip(self.rows, np.split(outputs[:, 0], ends[:-1]), strict=True):
            best, probabilities = int(scores.argmax()), softmax(scores).tolist()
            yield (
                best,
                {
                    "prediction": string.ascii_uppercase[best],
                    "choice": row.items[best],
                    "probability": probabilities[best],
                    "probabilities": probabilities,
                },
            )

    def grade(self, row: Row, answer: dict[str, Any]) -> Graded:
        inputs = input_texts(row) | {"choices": list(row.items)}
        right, prediction = string.ascii_uppercase[row.label], answer["prediction"]
        probability = answer["probability"]
        return Graded(
            row.where, inputs, right, prediction, probability, right == prediction, probability
        )


def _by_row(logits: Tensor, batch: Batch) -> Tensor:
    """[rows, choices]. Rows with fewer choices are padded with -inf."""
    offered = np.arange(batch.sequence_counts.max()) < batch.sequence_counts[:, None]
    places = on_device(np.flatnonzero(offered), logits.device)
    scores = logits.new_full([offered.size], -torch.inf).index_copy(0, places, logits[:, 0])
    return scores.view(offered.shape)


def multiple_choice(settings: ChoiceSettings) -> Task:
    return row_task(
        settings,
        ChoiceExamples,
        lambda logits, batch: cross_entropy(_by_row(logits, batch), batch),
        options=lambda logits, batch: with_one_hot(_by_row(logits, batch), batch),
    )
