"""What the fine-tuning tasks share: framing inputs, and GPT-1's auxiliary language-model loss."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from optk.batch import Batch, Example, Integers, Targets, join
from optk.model.architecture import Architecture
from optk.model.network import Network
from optk.recipe.schema import DataSettings
from optk.tokenizer.framing import Framing
from optk.tokenizer.tokenizer import Tokenizer


class Framer:
    """Makes examples from tokens, for one model and one split."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        architecture: Architecture,
        data: DataSettings,
        lm_weight: float,
        training: bool,
    ) -> None:
        self.framing, self._tokenizer = Framing.of(tokenizer), tokenizer
        self.causal, self.both_orders = architecture.causal, architecture.both_orders
        self.training, self.max_length = training, data.max_length
        self._keep_end = data.keep_end
        # An untied model's vocabulary matrix is no part of a fine-tuned one.
        self._auxiliary = self.causal and architecture.tie_embeddings and training and lm_weight > 0

    def room(self, pair: bool) -> int:
        """How many tokens of text fit in a sequence, beside the special tokens."""
        return self.max_length - self.framing.added(pair)

    def truncate(self, ids: Integers, length: int) -> Integers:
        if not self._keep_end or len(ids) <= length:
            return self._tokenizer.truncate(ids, length)
        start = length // 4  # and three quarters from the end, as in Sun et al., 2019
        return np.concatenate([ids[:start], ids[len(ids) - (length - start) :]])

    def example(self, sequences: Sequence[Example], targets: Mapping[str, Targets]) -> Example:
        """Join framed sequences, adding next-token targets if the auxiliary loss is on."""
        if not self._auxiliary:
            return join(sequences, targets)
        # Every token but the first of its sequence is predicted from the position before it.
        follows = np.concatenate([np.arange(len(sequence.tokens)) > 0 for sequence in sequences])
        labels = np.concatenate([sequence.tokens[1:] for sequence in sequences])
        return join(sequences, {**targets, "next_token": Targets(follows.nonzero()[0] - 1, labels)})


def body_vectors(
    network: Network, batch: Batch, rows: Tensor | None
) -> tuple[Tensor, dict[str, Tensor]]:
    """The vectors at `rows`, and the language-model loss if the batch has targets for it."""
    if "next_token" not in batch.targets:
        return network.body(batch, rows), {}
    x = network.body(batch)
    predicting, labels = batch.targets["next_token"]
    loss = network.token_loss(x.index_select(0, predicting), labels)
    return x if rows is None else x.index_select(0, rows), {"next_token": loss}


def pooled_vectors(network: Network, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
    """Like `body_vectors`, with one vector for each sequence."""
    if network.architecture.pooling != "mean":
        return body_vectors(network, batch, network.summary_rows(batch))
    x, auxiliary = body_vectors(network, batch, None)
    return network.mean_of_sequences(x, batch), auxiliary
