"""BERT's pretraining: masked tokens, alone or with next-sentence prediction."""

from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from optk.batch import NO_TARGETS, Batch, Example, Integers, Targets
from optk.data.text.store import sentence_windows
from optk.errors import InputError
from optk.model.network import Network
from optk.recipe.tasks import MaskingSettings, NextSentenceSettings
from optk.tasks.language.masking import Masker
from optk.tasks.language.source import FramedExamples
from optk.tasks.language.token_scores import score_tokens
from optk.tasks.task import Observation, Task

FOLLOWS, RANDOM = 0, 1  # the labels of the published next-sentence head


class MaskedExamples[Settings: MaskingSettings](FramedExamples[Settings]):
    term = "mlm"

    def example(self, index: int, random: np.random.Generator) -> Example:
        return self._masked([slice(*self.windows[index])], {}, random)

    def at(self, progress: float) -> Self:
        first, last = self.settings.initial_mask_rate, self.settings.mask_rate
        if first is None:
            return self
        settings = self.settings.model_copy(update={"mask_rate": first + (last - first) * progress})
        examples = copy(self)
        examples._masker = Masker(self.tokenizer, settings)
        return examples

    def _masked(
        self, runs: list[slice], other_targets: dict[str, Targets], random: np.random.Generator
    ) -> Example:
        """One or two runs of the store's tokens, framed and masked."""
        framed = self.framing.wrap(*(self.store.tokens[run] for run in runs))
        tokens, masked = self._masker(framed.tokens, random)
        return Example(tokens, {"mlm": masked, **other_targets}, framed.second_segment)

    @cached_property
    def _masker(self) -> Masker:
        return Masker(self.tokenizer, self.settings)


class SentencePairExamples(MaskedExamples[NextSentenceSettings]):
    """A is a window's first sentences. B starts at a sentence, and fills the rest of the length.

    B is as long as both candidates allow, so that its length does not give the label away.
    """

    by_sentence = True

    def cut(self, max_length: int) -> Integers:
        self.room = max_length - self.framing.added(pair=True)
        return sentence_windows(self.store, self.room)

    def example(self, index: int, random: np.random.Generator) -> Example:
        start, end = self.windows[index]
        cuts = self._cuts(start, end)
        if len(cuts):
            cut = cuts[random.integers(len(cuts))]
            room = self.room - (cut - start)
            other = self._elsewhere(start, cut + room, room, random)
        if not len(cuts) or other is None:  # without a pair, the window trains masking alone
            return self._masked([slice(start, end)], {"nsp": NO_TARGETS}, random)
        label = FOLLOWS if random.random() < 0.5 else RANDOM
        second = cut if label == FOLLOWS else other
        length = min(room, *(self._document(at)[1] - at for at in (cut, other)))
        runs = [slice(start, cut), slice(second, second + length)]
        return self._masked(runs, {"nsp": Targets(np.array([0]), np.array([label]))}, random)

    def check_for_training(self) -> None:
        super().check_for_training()
        random = np.random.default_rng(0)
        sample = np.linspace(0, len(self) - 1, min(len(self), 200)).astype(int)
        pairs = sum(len(self.example(index, random).targets["nsp"].labels) for index in sample)
        if pairs < len(sample) / 10:
            raise InputError(
                "Next-sentence prediction needs several sentences in a document, and more text to "
                f"draw others from, but only {pairs} of {len(sample)} windows here give a pair. "
                "Give more text, raise data.max_length, keep data.document at file, or train "
                "masking alone: --set task.name=mlm"
            )

    def _cuts(self, start: int, end: int) -> Integers:
        """The sentence starts at which A may end: those within the window, or else its end."""
        sentences = self.store.sentences
        first, last = sentences.searchsorted((start + 1, end))
        room_left = end - start <= self.room * 3 // 4
        if first == last and room_left and end < self._document(start)[1]:
            last += 1
        return sentences[first:last]

    def _elsewhere(
        self, start: int, end: int, room: int, random: np.random.Generator
    ) -> int | None:
        """A sentence start from which `room` tokens would share none with `start` to `end`."""
        document = self._document(start)
        sources = [(0, len(self.store.tokens))]
        if self.settings.negatives == "same-document":
            sources.insert(0, document)  # a short one may have no such sentence
        before = max(start - room + 1, document[0])
        for source in sources:
            low, high = self.store.sentences.searchsorted(source)
            for _ in range(10):
                other = int(self.store.sentences[random.integers(low, high)])
                overlaps = before <= other < min(end, document[1])
                # A true B never opens a document, so a wrong one that did would be easy to spot.
                if not overlaps and other != self._document(other)[0]:
                    return other
        return None

    def _document(self, position: int) -> tuple[int, int]:
        """The start and the end of the document that holds this position."""
        number = self.store.documents.searchsorted(position, "right")
        return self.store.documents[number - 1], self.store.documents[number]


def _outputs(
    network: Network, batch: Batch
) -> tuple[tuple[Tensor, Tensor], dict[str, Tensor], dict[str, Tensor]]:
    """The masked tokens' vectors and labels, and any next-sentence loss and right answers."""
    rows, labels = batch.targets["mlm"]
    pairs = batch.targets.get("nsp")
    x = network.body(batch, rows if pairs is None else torch.cat([rows, pairs.rows]))
    inputs = x[: len(rows)], labels
    if pairs is None:
        return inputs, {}, {}
    logits = network.logits(x[len(rows) :])
    loss = F.cross_entropy(logits, pairs.labels, reduction="sum")
    return inputs, {"nsp": loss}, {"nsp": (logits.argmax(-1) == pairs.labels).sum()}


def _losses(network: Network, batch: Batch) -> dict[str, Tensor]:
    inputs, losses, _ = _outputs(network, batch)
    return {"mlm": network.token_loss(*inputs)} | losses


def _observe(network: Network, batch: Batch) -> Observation:
    inputs, losses, correct = _outputs(network, batch)
    loss, right = score_tokens(network, *inputs)
    return Observation({"mlm": loss} | losses, {"mlm": right} | correct)


def masked_lm(settings: MaskingSettings) -> Task:
    return Task(
        read=partial(MaskedExamples.read, settings),
        terms={"mlm": 1},
        losses=_losses,
        observe=_observe,
        metrics=("loss", "perplexity", "mlm_accuracy"),
    )


def next_sentence(settings: NextSentenceSettings) -> Task:
    masking = masked_lm(settings)
    return replace(
        masking,
        read=partial(SentencePairExamples.read, settings),
        terms={"mlm": 1, "nsp": 1},
        metrics=(*masking.metrics, "mlm_loss", "nsp_loss", "nsp_accuracy"),
    )
