"""A class, or a set of classes, for a text or a pair of texts."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from optk.batch import Batch, Integers
from optk.data.tables.labels.names import label_key
from optk.data.tables.row import Row
from optk.errors import InputError
from optk.metrics.scores import Graded
from optk.recipe.tasks import ClassifySettings
from optk.tasks.rows.examples import softmax
from optk.tasks.rows.task import cross_entropy, row_task
from optk.tasks.rows.text_examples import TextRowExamples, input_texts
from optk.tasks.task import Task
from optk.tokenizer.tokenizer import Tokenizer


class ClassExamples(TextRowExamples[ClassifySettings]):
    def target(self, label: Any) -> NDArray[np.float32]:
        """Each of the row's classes has its weight, and all others 0."""
        target = np.zeros((1, len(self.settings.labels)), np.float32)
        if label is not None:
            classes = list(label) if isinstance(label, tuple) else label
            target[0, classes] = self._weights[classes]
        return target

    def answer(self, outputs: NDArray[np.float64]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """`outputs` holds what `kept_outputs` gives."""
        labels = self.settings.labels
        if not self.settings.multi_label:
            return (
                (int(best), {"prediction": labels[int(best)], "probability": probability})
                for probability, best in outputs.tolist()
            )
        numbers = outputs.astype(int)
        row_starts = np.flatnonzero(numbers == 0)
        by_row = (tuple((kept[1:] - 1).tolist()) for kept in np.split(numbers, row_starts[1:]))
        return (
            (classes, {"prediction": [labels[number] for number in classes]}) for classes in by_row
        )

    def log_odds(self) -> Tensor:
        """Each class's log odds of being among a row's labels, with its weight in the loss."""
        counts = self._class_counts()
        # One more row on each side keeps the odds finite for a class that is in no row, or in all.
        odds = self._weights * (counts + 1) / (len(self.rows) - counts + 1)
        return torch.from_numpy(odds).log().float()

    def grade(self, row: Row, answer: dict[str, Any]) -> Graded:
        labels, prediction = self.settings.labels, answer["prediction"]
        if self.settings.multi_label:
            right = [labels[number] for number in sorted(row.label)]
            differences = len(set(right) ^ set(prediction))
            return Graded(
                row.where, input_texts(row), right, prediction, None, not differences, differences
            )
        probability, is_correct = answer["probability"], prediction == labels[row.label]
        return Graded(
            row.where,
            input_texts(row),
            labels[row.label],
            prediction,
            probability,
            is_correct,
            probability,
        )

    def _class_counts(self) -> Integers:
        classes = np.hstack([row.label for row in self.rows]).astype(int)
        return np.bincount(classes, minlength=len(self.settings.labels))

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        """Each class's weight in the loss. On dev all are 1, so that runs can be compared."""
        labels, given = self.settings.labels, self.settings.class_weights
        if given is None or not self.framer.training:
            return np.ones(len(labels))
        if isinstance(given, dict):
            weights = {label_key(name): weight for name, weight in given.items()}
            if unknown := weights.keys() - map(label_key, labels):
                raise InputError(
                    f"task.class_weights names {min(unknown)!r}, which is none of the labels "
                    f"{', '.join(labels)}."
                )
            return np.array([weights.get(label_key(name), 1) for name in labels])
        counts = self._class_counts().clip(1)
        if self.settings.multi_label:  # a class's rows weigh as much as all the others
            return np.asarray((len(self.rows) - counts).clip(1) / counts)
        return np.asarray(len(self.rows) / (len(labels) * counts))

    def sequence_lengths(self, tokenizer: Tokenizer) -> Iterator[tuple[list[int], bool]]:
        self.target(self.rows[0].label)  # so that a misnamed class weight shows before the run
        return super().sequence_lengths(tokenizer)


class ClassProbabilities(ClassExamples):
    def answer(self, outputs: NDArray[np.float64]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """`outputs` holds all of each row's logits."""
        labels, multi_label = self.settings.labels, self.settings.multi_label
        by_row = _sigmoid(outputs) if multi_label else softmax(outputs)
        for row, best, probabilities in zip(
            self.rows, outputs.argmax(1).tolist(), by_row.tolist(), strict=True
        ):
            answer = input_texts(row)
            if multi_label:
                least = self.settings.min_probability
                best = tuple(number for number, value in enumerate(probabilities) if value > least)
                answer["prediction"] = [labels[number] for number in best]
            else:
                answer |= {"prediction": labels[best], "probability": probabilities[best]}
            yield best, answer | {"probabilities": dict(zip(labels, probabilities, strict=True))}


def _sigmoid(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def _multi_label_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Binary cross-entropy, averaged over classes. A target is its class's weight, or 0."""
    weights = batch.targets["label"].labels
    return -(weights * F.logsigmoid(logits) + (weights == 0) * F.logsigmoid(-logits)).mean(1).sum()


def _with_targets(logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    return logits, batch.targets["label"].labels


def kept_outputs(settings: ClassifySettings, logits: Tensor) -> Tensor:
    """Each row's best class after its probability.

    With several labels: for each row a 0, and then each class that is predicted, counted from 1.
    """
    if not settings.multi_label:
        return torch.column_stack([logits.softmax(1).amax(1), logits.argmax(1)])
    chosen = logits > math.log(settings.min_probability / (1 - settings.min_probability))
    return F.pad(chosen, (1, 0), value=True).nonzero()[:, 1]


def classification(settings: ClassifySettings) -> Task:
    """Scoring keeps only the predicted classes, since rows times classes can outgrow memory."""
    loss = _multi_label_loss if settings.multi_label else cross_entropy
    keep = partial(kept_outputs, settings)
    scoring = row_task(settings, ClassExamples, loss, keep, _with_targets)
    return replace(scoring, for_predicting=row_task(settings, ClassProbabilities, loss))
