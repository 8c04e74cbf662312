"""A model's sizes and traits: all that is needed to build it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from optk.recipe.fields import Count, Layers, Positive, Share
from optk.recipe.schema import Activation


@dataclass(frozen=True)
class Architecture:
    """The defaults are BERT's. Each file in `families/` says how its models differ."""

    family: str  # the model_type in config.json
    vocab_size: Count
    layers: Layers
    hidden: Count
    heads: Count
    feed_forward: Count
    positions: Count  # the longest sequence

    # Embeddings
    embedding_size: Count | None = None  # if it differs from `hidden`, a projection follows
    position_offset: int = 0  # the row of the position table that the first token takes
    segments: int = 2
    segment_ids: bool = True  # False: both texts of a pair get the first segment's embedding
    embedding_norm: bool = True

    # Blocks
    causal: bool = False
    norm_placement: Literal["post", "pre"] = "post"  # after each residual, or before each branch
    norm: Literal["layer", "rms", "batch"] = "layer"
    norm_eps: Positive = 1e-12
    rotary_bases: tuple[Positive, ...] = ()  # for each layer. Empty: positions are learned
    windows: tuple[Count | None, ...] = ()  # for each layer, how far a token sees. Empty: no limit
    qk_norm: bool = False  # an RMS norm of each head's queries and keys
    activation: Activation = "gelu"  # of the feed-forward branch
    gelu: Literal["tanh", "erf"] = "erf"  # its form, wherever the model has a GELU
    gated: bool = False
    attention_bias: bool = True
    mlp_bias: bool = True
    norm_bias: bool = True

    # Heads
    tie_embeddings: bool = True  # the token embeddings also give the logits over the vocabulary
    outputs: Count = 1  # of the classifier
    pooling: Literal["first", "last", "mean"] = "first"
    pooler: Literal["tanh", "relu", "gelu"] | None = "tanh"  # its activation. None: no such layer
    head_transform: bool = False  # a dense layer, GELU and a norm before every task's last layer
    transform_bias: bool = True
    sequence_bias: bool = True  # of the classifier on a pooled sequence
    both_orders: bool = False  # a symmetric pair is read in both orders, and the vectors are added

    # Dropout. None stands for `dropout`.
    dropout: Share = 0.1  # of the feed-forward branch's output
    attention_dropout: Share = 0.1  # of the attention weights
    attention_out_dropout: Share | None = None
    mlp_dropout: Share = 0  # within the feed-forward branch
    embedding_dropout: Share | None = None
    classifier_dropout: Share | None = None
    token_dropout: Share | None = None  # before a classifier of tokens. None: classifier_dropout
    choice_dropout: Share | None = None  # before the score of a choice. None: classifier_dropout
    span_dropout: Share = 0
    pooler_dropout: bool = False  # classifier_dropout before the pooler too

    init_std: Positive | None = None  # of weights that a saved model lacks. None: the recipe's
    token_ids: dict[str, Any] = field(default_factory=dict)  # config.json's, to be written back

    @property
    def embedding_width(self) -> int:
        return self.embedding_size or self.hidden

    @property
    def reads_segment_ids(self) -> bool:
        """Whether `token_type_ids` is one of the model's inputs."""
        return self.segments > 1 and self.segment_ids

    @property
    def can_offset_output(self) -> bool:
        """Whether some bias can add a constant to a regression's output."""
        return self.sequence_bias or (self.norm_bias and self.norm != "rms")

    @property
    def up_width(self) -> int:
        """A gated layer projects to the values and to their gates at once."""
        return self.feed_forward * (2 if self.gated else 1)

    def dropout_p(self, p: float | None) -> float:
        """One of the dropout fields, with `dropout` in place of None."""
        return self.dropout if p is None else p

    def with_dropout(self, p: float) -> Self:
        """With every dropout that this model has, or that BERT has, at `p`."""
        return replace(
            self,
            dropout=p,
            attention_dropout=p,
            attention_out_dropout=None,
            embedding_dropout=None,
            classifier_dropout=None,
            token_dropout=None,
            choice_dropout=None,
            mlp_dropout=p if self.mlp_dropout else 0,
            span_dropout=p if self.span_dropout else 0,
        )
