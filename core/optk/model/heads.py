"""The layers between a transformer's last vectors and a task's logits."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from optk.model.architecture import Architecture
from optk.model.layers import gelu, layer_norm
from optk.recipe.tasks import HeadKind

LANGUAGE_HEADS = ("causal_lm", "masked_lm", "next_sentence")  # those that predict tokens
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": F.relu,
    "gelu": F.gelu,
}


class Transform(nn.Module):
    """A dense layer, GELU and a norm."""

    def __init__(self, architecture: Architecture, width: int) -> None:
        super().__init__()
        self.gelu = architecture.gelu
        self.dense = nn.Linear(architecture.hidden, width, architecture.transform_bias)
        self.norm = layer_norm(architecture, width)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.norm(gelu(self.dense(x), self.gelu))
        return output


class MaskedLMHead(Transform):
    """What comes before the vocabulary matrix, and that matrix's bias."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture, architecture.embedding_width)
        self.bias = nn.Parameter(torch.empty(architecture.vocab_size))


class OutputEmbeddings(nn.Module):
    """The vocabulary matrix of a model that does not tie it to the token embeddings."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        shape = architecture.vocab_size, architecture.embedding_width
        self.weight = nn.Parameter(torch.empty(shape))


class Pooler(nn.Linear):
    """A dense layer on the vector that stands for a whole sequence."""

    def __init__(self, width: int, activation: str, dropout_p: float) -> None:
        super().__init__(width, width)
        self.activation = activation
        self.dropout = nn.Dropout(dropout_p)

    def forward(self, input: Tensor) -> Tensor:
        return _ACTIVATIONS[self.activation](super().forward(self.dropout(input)))


class Classifier(nn.Linear):
    """A last layer with few outputs. It stays in fp32, where close scores do not tie."""

    def __init__(self, width: int, outputs: int, dropout_p: float = 0, bias: bool = True) -> None:
        super().__init__(width, outputs, bias)
        self.dropout = nn.Dropout(dropout_p)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.dropout(input).to(self.weight.dtype))


class VocabularyLayer(nn.Module):
    """Logits over the vocabulary. It has no weights, since its matrix is most often tied."""

    def logits(
        self, x: Tensor, matrix: Tensor, bias: Tensor | None
    ) -> Iterator[tuple[slice, Tensor]]:
        """Some rows of x, and their logits. A subclass may give a few rows at a time."""
        yield slice(None), F.linear(x, matrix, bias)

    def loss(self, x: Tensor, matrix: Tensor, bias: Tensor | None, labels: Tensor) -> Tensor:
        """The cross-entropy, summed over the rows."""
        return F.cross_entropy(F.linear(x, matrix, bias), labels, reduction="sum")


def make_heads(architecture: Architecture, kind: HeadKind) -> dict[str, nn.Module]:
    """The layers of one kind of head, in the order in which they run."""
    hidden, outputs = architecture.hidden, architecture.outputs
    dropout_p = architecture.dropout_p(architecture.classifier_dropout)
    heads: dict[str, nn.Module] = {}
    if kind in ("masked_lm", "next_sentence"):
        heads["masked_lm"] = MaskedLMHead(architecture)
    if kind in LANGUAGE_HEADS and not architecture.tie_embeddings:
        heads["output"] = OutputEmbeddings(architecture)
    if architecture.pooler and kind in ("next_sentence", "sequence", "choice"):
        drops = architecture.pooler_dropout and kind == "sequence"
        heads["pooler"] = Pooler(hidden, architecture.pooler, dropout_p if drops else 0)
    if architecture.head_transform and kind in ("sequence", "choice", "token", "span"):
        heads["transform"] = Transform(architecture, hidden)
    match kind:
        case "next_sentence":
            heads["next_sentence"] = Classifier(hidden, 2)
        case "sequence":
            heads["classifier"] = Classifier(hidden, outputs, dropout_p, architecture.sequence_bias)
        case "choice":
            if architecture.choice_dropout is not None:
                dropout_p = architecture.choice_dropout
            heads["classifier"] = Classifier(hidden, outputs, dropout_p)
        case "token":
            if architecture.token_dropout is not None:
                dropout_p = architecture.token_dropout
            heads["classifier"] = Classifier(hidden, outputs, dropout_p)
        case "span":
            heads["span"] = Classifier(hidden, 2, architecture.span_dropout)
    return heads
