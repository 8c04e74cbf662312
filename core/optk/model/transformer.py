"""The one transformer, over a flat run of tokens with no padding. Its traits make each family."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from optk.batch import Batch
from optk.model.architecture import Architecture
from optk.model.attention import Attention, KeyValueCache, QKNorm, Rotary, Sequences
from optk.model.layers import MLP, Residual, make_norm
from optk.model.ordered_attention import OrderedAttention


class Block(nn.Module):
    def __init__(self, architecture: Architecture, layer: int) -> None:
        super().__init__()
        hidden, bias = architecture.hidden, architecture.attention_bias
        self.heads = architecture.heads
        self.pre_norm = architecture.norm_placement == "pre"
        window = architecture.windows[layer] if architecture.windows else None
        already_normed = self.pre_norm and architecture.embedding_norm and layer == 0

        self.qkv = nn.Linear(hidden, 3 * hidden, bias)
        head_size = hidden // self.heads
        self.qk_norm = QKNorm(head_size, architecture.norm_eps) if architecture.qk_norm else None
        self.rotary = (
            Rotary(architecture.rotary_bases[layer]) if architecture.rotary_bases else None
        )
        self.attention = Attention(architecture.causal, window, architecture.attention_dropout)
        self.ordered_attention = OrderedAttention(window, architecture.attention_dropout)
        self.attention_out = nn.Linear(hidden, hidden, bias)
        self.add_attention = Residual(architecture.dropout_p(architecture.attention_out_dropout))
        self.attention_norm = nn.Identity() if already_normed else make_norm(architecture, hidden)
        self.mlp = MLP(architecture)
        self.add_mlp = Residual(architecture.dropout)
        self.mlp_norm = make_norm(architecture, hidden)

    def forward(
        self,
        x: Tensor,
        sequences: Sequences,
        rows: Tensor | None = None,
        cache: KeyValueCache | None = None,
    ) -> Tensor:
        """[tokens, hidden] to the same, or to [rows, hidden] if only those rows are wanted."""
        normed = self.attention_norm(x).to(self.qkv.weight.dtype) if self.pre_norm else x
        qkv = self.qkv(normed).unflatten(1, (3, self.heads, -1))
        if self.qk_norm:
            qkv = self.qk_norm(qkv)
        if self.rotary:
            qkv = self.rotary(qkv, sequences)
        attention = self.ordered_attention if sequences.visibility else self.attention
        attended = (cache.attend(qkv) if cache else attention(qkv, sequences)).flatten(1)
        if rows is not None:
            x, attended = x.index_select(0, rows), attended.index_select(0, rows)
        return self.after_attention(x, attended)

    def after_attention(self, x: Tensor, attended: Tensor) -> Tensor:
        """The half of the block in which each token is on its own."""
        x = self.add_attention(x, self.attention_out(attended))
        if self.pre_norm:
            output: Tensor = self.add_mlp(x, self.mlp(self.mlp_norm(x).to(attended.dtype)))
        else:
            x = self.attention_norm(x)
            output = self.mlp_norm(self.add_mlp(x, self.mlp(x)))
        return output


class Blocks(nn.ModuleList):
    def forward(
        self, x: Tensor, sequences: Sequences, rows: Tensor | None, caches: Sequence[KeyValueCache]
    ) -> Tensor:
        for layer, block in enumerate(self):
            is_last = layer == len(self) - 1
            x = block(x, sequences, rows if is_last else None, caches[layer] if caches else None)
        return x


class Transformer(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        hidden, width = architecture.hidden, architecture.embedding_width
        position_rows = architecture.positions + architecture.position_offset
        self.tokens = _embedding(architecture.vocab_size, width)
        self.positions = None if architecture.rotary_bases else _embedding(position_rows, width)
        self.segments = _embedding(architecture.segments, width) if architecture.segments else None
        self.embedding_norm = (
            make_norm(architecture, width) if architecture.embedding_norm else nn.Identity()
        )
        self.dropout = nn.Dropout(architecture.dropout_p(architecture.embedding_dropout))
        self.embedding_proj = nn.Identity() if width == hidden else nn.Linear(width, hidden)
        self.blocks = Blocks(Block(architecture, layer) for layer in range(architecture.layers))
        pre_norm = architecture.norm_placement == "pre"
        self.final_norm = make_norm(architecture, hidden) if pre_norm else nn.Identity()
        self.compute_dtype = torch.float32  # of the blocks' matmuls

    def forward(
        self, batch: Batch, rows: Tensor | None = None, caches: Sequence[KeyValueCache] = ()
    ) -> Tensor:
        """The last vector of each token, or only of `rows`, which saves work.

        With `caches`, each block also attends to the tokens of earlier calls.
        """
        if self.architecture.norm == "batch":  # its statistics need all real tokens, and no others
            x = self._encode(batch.without_filler(), None, caches)
            return x if rows is None else x.index_select(0, rows)
        return self._encode(batch, rows, caches)

    def _encode(self, batch: Batch, rows: Tensor | None, caches: Sequence[KeyValueCache]) -> Tensor:
        architecture = self.architecture
        x: Tensor = self.tokens(batch.tokens)
        if self.positions is not None:
            x = x + self.positions(batch.positions + architecture.position_offset)
        if self.segments is not None:
            last_segment = architecture.segments - 1 if architecture.segment_ids else 0
            x = x + self.segments(batch.segments.clamp(max=last_segment))
        x = self.embedding_norm(x)
        # A pre-norm model's residual stream grows too large for 16 bits, so it stays in fp32.
        if architecture.norm_placement == "post":
            x = x.to(self.compute_dtype)
        x = self.embedding_proj(self.dropout(x))
        x = self.blocks(
            x, Sequences(batch.lengths, batch.positions, batch.visibility), rows, caches
        )
        output: Tensor = self.final_norm(x).to(self.compute_dtype)
        return output


def _embedding(rows: int, width: int) -> nn.Embedding:
    """Left unfilled: torch would import its compiler, for a second, to draw values on `meta`."""
    return nn.Embedding.from_pretrained(torch.empty(rows, width), freeze=False)  # type: ignore[no-any-return]
