"""softmax(Q Kᵀ / √d) V within each sequence of a flat batch, in plain PyTorch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from optk.batch import Integers, Visibility
from optk.model.layers import RMSNorm

_QUERIES_AT_ONCE = 256  # under a sliding window, so that no mask covers a whole long sequence


class Sequences:
    """Where the sequences of a flat batch lie."""

    def __init__(
        self, lengths: Integers, positions: Tensor, visibility: Visibility | None = None
    ) -> None:
        self.lengths = lengths  # [sequences]
        self.positions = positions  # [tokens], each within its sequence
        self.visibility = visibility
        self.layouts: dict[object, Any] = {}  # what a kernel works out once, for all blocks


class Attention(nn.Module):
    def __init__(self, causal: bool, window: int | None, dropout_p: float) -> None:
        super().__init__()
        self.causal, self.window, self.dropout_p = causal, window, dropout_p

    def forward(self, qkv: Tensor, sequences: Sequences) -> Tensor:
        """[tokens, 3, heads, head_size] to [tokens, heads, head_size]."""
        parts = qkv.split(sequences.lengths.tolist())
        return torch.cat([self._one_sequence(*_by_head(part)) for part in parts])

    def _one_sequence(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        dropout_p = self.dropout_p if self.training else 0.0
        if self.window is None:
            output = F.scaled_dot_product_attention(query, key, value, None, dropout_p, self.causal)
            return output[0].transpose(0, 1)
        positions = torch.arange(query.shape[2], device=query.device)
        outputs = []
        for start in range(0, len(positions), _QUERIES_AT_ONCE):
            queries = slice(start, start + _QUERIES_AT_ONCE)
            keys = slice(max(start - self.window, 0), queries.stop + self.window)
            distance = positions[queries, None] - positions[keys]
            visible = (distance <= self.window) & (distance >= (0 if self.causal else -self.window))
            parts = query[:, :, queries], key[:, :, keys], value[:, :, keys]
            outputs.append(F.scaled_dot_product_attention(*parts, visible, dropout_p))
        return torch.cat(outputs, dim=2)[0].transpose(0, 1)


class KeyValueCache:
    """One block's attention over a sequence that grows: first a prompt, then a token at a time."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.length = capacity, 0

    def attend(self, qkv: Tensor) -> Tensor:
        tokens, _, heads, head_size = qkv.shape
        if not self.length:
            self._keys_and_values = qkv.new_empty(2, 1, heads, self.capacity, head_size)
        new = _by_head(qkv)
        self._keys_and_values[..., self.length : self.length + tokens, :] = new[1:]
        self.length += tokens
        keys, values = self._keys_and_values[..., : self.length, :]
        output = F.scaled_dot_product_attention(new[0], keys, values, is_causal=tokens > 1)
        return output[0].transpose(0, 1)


def _by_head(qkv: Tensor) -> Tensor:
    """[3, 1, heads, tokens, head_size], as torch's attention takes a batch of one."""
    return qkv.permute(1, 2, 0, 3)[:, None]


class QKNorm(nn.Module):
    """Normalises each head's queries and keys, which bounds the attention scores."""

    def __init__(self, head_size: int, eps: float) -> None:
        super().__init__()
        self.query, self.key = RMSNorm(head_size, eps), RMSNorm(head_size, eps)

    def forward(self, qkv: Tensor) -> Tensor:
        query, key, value = qkv.unbind(1)
        return torch.stack([self.query(query), self.key(key), value], dim=1)


class Rotary(nn.Module):
    """Rotary positions (Su et al., 2021): turn each query and key by an angle of its position."""

    def __init__(self, base: float) -> None:
        super().__init__()
        self.base = base

    def forward(self, qkv: Tensor, sequences: Sequences) -> Tensor:
        cos, sin = self.cos_and_sin(sequences.positions[:, None, None], qkv.shape[-1] // 2)
        query_and_key, value = qkv.split([2, 1], dim=1)
        x, y = query_and_key.chunk(2, dim=-1)
        turned = torch.cat([x * cos - y * sin, y * cos + x * sin], dim=-1)
        return torch.cat([turned.to(qkv.dtype), value], dim=1)

    def cos_and_sin(self, positions: Tensor, pairs: int) -> tuple[Tensor, Tensor]:
        """[*positions.shape, pairs]: each pair of channels turns at its own frequency."""
        frequencies = self.base ** (-torch.arange(pairs, device=positions.device) / pairs)
        angles = positions[..., None] * frequencies
        return angles.cos(), angles.sin()
