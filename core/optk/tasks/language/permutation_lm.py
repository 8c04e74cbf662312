"""XLNet's pretraining: predict spans of tokens, one token after another in a random order."""

from functools import partial

import numpy as np
from torch import Tensor

from optk.batch import NO_TARGETS, Batch, Example, Integers, Targets
from optk.model.network import Network
from optk.recipe.tasks import PermutationLMSettings
from optk.tasks.language.mask_filling import MASK_FILLING
from optk.tasks.language.source import FramedExamples
from optk.tasks.language.token_scores import score_tokens
from optk.tasks.language.two_streams import with_query_stream
from optk.tasks.task import Observation, Task

_TERM = "permutation"


class PermutedExamples(FramedExamples[PermutationLMSettings]):
    """The tokens stay as they are. The targets are listed in the order of prediction."""

    term = _TERM

    def example(self, index: int, random: np.random.Generator) -> Example:
        tokens = self.framing.wrap(self.store.tokens[slice(*self.windows[index])]).tokens
        candidates = self.tokenizer.ordinary[tokens].nonzero()[0]
        chosen = choose_spans(len(candidates), self.settings, random)
        positions = random.permutation(candidates[chosen])
        # The query stream starts from the embedding of [MASK], which no text holds. So it needs
        # no weight that the model's class in transformers lacks.
        query_token = self.tokenizer.special("mask_token")
        targets = {_TERM: Targets(positions, tokens[positions])}
        return Example(tokens, targets, query_token=query_token)


def choose_spans(
    count: int, settings: PermutationLMSettings, random: np.random.Generator
) -> Integers:
    """The settings' share of `count` places, in spans that do not touch if there is room."""
    if not count:
        return NO_TARGETS.positions
    wanted = max(1, round(settings.target_rate * count))
    drawn = random.integers(1, settings.max_span + 1, wanted)
    ends = np.unique(drawn.cumsum().clip(max=wanted))  # so the last span may be cut short
    lengths = random.permutation(np.diff(ends, prepend=0))
    # Each span goes into a gap between the other places, or before or after them all.
    gaps = count - wanted + 1
    others_before = np.sort(random.choice(gaps, len(lengths), replace=len(lengths) > gaps))
    return np.repeat(others_before, lengths) + np.arange(wanted)


def query_vectors(network: Network, batch: Batch) -> tuple[Tensor, Tensor]:
    """The query stream's last vector for each target, and the target's token."""
    rows, labels = batch.targets[_TERM]
    return network.body(*with_query_stream(batch, rows, network.architecture.hidden)), labels


def _losses(network: Network, batch: Batch) -> dict[str, Tensor]:
    return {_TERM: network.token_loss(*query_vectors(network, batch))}


def _observe(network: Network, batch: Batch) -> Observation:
    loss, correct = score_tokens(network, *query_vectors(network, batch))
    return Observation({_TERM: loss}, {_TERM: correct})


def permutation_lm(settings: PermutationLMSettings) -> Task:
    return Task(
        read=partial(PermutedExamples.read, settings),
        terms={_TERM: 1},
        losses=_losses,
        observe=_observe,
        metrics=("loss", "perplexity", "permutation_accuracy"),
        for_predicting=MASK_FILLING,
    )
