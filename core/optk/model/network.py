"""A transformer with the head that a task reads, and its first weights."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import torch
from torch import Tensor, nn

from optk.batch import Batch, on_device
from optk.model.architecture import Architecture
from optk.model.heads import LANGUAGE_HEADS, Classifier, VocabularyLayer, make_heads
from optk.model.transformer import Transformer
from optk.recipe.tasks import HeadKind

# The matrices through which a block's two branches write to the residual stream.
_BRANCH_OUTPUTS = ("attention_out.weight", "down_proj.weight")


class Network(nn.Module):
    """It is built on the meta device, with no memory. `fill` gives it weights."""

    def __init__(self, architecture: Architecture, head: HeadKind = "causal_lm") -> None:
        super().__init__()
        self.architecture = architecture
        self.predicts_tokens = head in LANGUAGE_HEADS
        with torch.device("meta"):
            self.body = Transformer(architecture)
            self.heads = nn.ModuleDict(make_heads(architecture, head))
        self.vocabulary = VocabularyLayer()

    def logits(self, x: Tensor) -> Tensor:
        """From pooled sequences, or from tokens, through the layers of the task's head."""
        for name, layer in self.heads.items():
            if name not in ("masked_lm", "output"):
                x = layer(x)
        return x

    def summary_rows(self, batch: Batch) -> Tensor:
        """The row of each sequence's pooled token: the first, or in a causal model the last."""
        lengths = batch.lengths[: batch.sequence_counts.sum()]
        rows = lengths.cumsum() - (1 if self.architecture.causal else lengths)
        return on_device(rows, batch.tokens.device)

    def mean_of_sequences(self, x: Tensor, batch: Batch) -> Tensor:
        """[tokens, hidden] to [sequences, hidden], without the batch's filler."""
        sums = torch.zeros(len(batch.lengths), x.shape[1], device=x.device)
        sums = sums.index_add(0, batch.sequences[: len(x)], x.float())
        means = sums / on_device(batch.lengths, x.device)[:, None]
        return means[: batch.sequence_counts.sum()].to(x.dtype)

    def token_loss(self, x: Tensor, labels: Tensor) -> Tensor:
        """The summed cross-entropy of predicting these tokens from these last vectors."""
        return self.vocabulary.loss(*self._vocabulary_inputs(x), labels)

    def token_logits(self, x: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Some rows of x at a time, and their logits over the vocabulary."""
        return self.vocabulary.logits(*self._vocabulary_inputs(x))

    @property
    def vocabulary_matrix(self) -> Tensor:
        """[vocabulary, width]: what turns last vectors into logits over the vocabulary."""
        is_tied = self.architecture.tie_embeddings
        return self.body.tokens.weight if is_tied else self.heads.get_parameter("output.weight")

    def _vocabulary_inputs(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        if "masked_lm" not in self.heads:
            return x, self.vocabulary_matrix, None
        head = self.heads["masked_lm"]
        return head(x), self.vocabulary_matrix, head.get_parameter("bias")

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def heads_lacking(self, weights: Mapping[str, Tensor]) -> list[str]:
        return [
            name
            for name, head in self.heads.items()
            if any(key not in weights for key, _ in head.named_parameters(f"heads.{name}"))
        ]

    def fill(
        self,
        weights: Mapping[str, Tensor],
        seed: int = 0,
        std: float = 0.02,
        zero_init: bool = False,
    ) -> Self:
        """Load the given weights. Missing ones, and the rows of added tokens, are random.

        With `zero_init`, each branch of a new block starts out adding nothing.
        """
        generator = torch.Generator().manual_seed(seed)
        std = self.architecture.init_std or std

        def draw(name: str, shape: tuple[int, ...]) -> Tensor:
            if len(shape) > 1:
                # Drawn in any case, so that `zero_init` changes no other weight.
                matrix = torch.empty(shape).normal_(0, std, generator=generator)
                return matrix.zero_() if zero_init and name.endswith(_BRANCH_OUTPUTS) else matrix
            return torch.zeros(shape) if name.endswith(("bias", "mean")) else torch.ones(shape)

        state = {}
        for name, parameter in self.state_dict().items():
            weight = weights[name] if name in weights else draw(name, parameter.shape)
            if added := len(parameter) - len(weight):
                weight = torch.cat([weight, draw(name, (added, *weight.shape[1:]))])
            state[name] = weight
        self.load_state_dict(state, assign=True)
        return self

    def matmul_parameters(self) -> Iterable[nn.Parameter]:
        """The parameters of the large matmuls. Only those gain from a lower precision."""
        for module in self.modules():
            if isinstance(module, nn.Linear) and not isinstance(module, Classifier):
                yield from module.parameters()
