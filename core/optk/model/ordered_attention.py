"""Attention in which an order of the tokens decides what each one sees, in plain PyTorch."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from optk.model.attention import Sequences


class OrderedAttention(nn.Module):
    """It takes the place of `Attention` for a batch that has a `visibility`."""

    def __init__(self, window: int | None, dropout_p: float) -> None:
        super().__init__()
        self.window, self.dropout_p = window, dropout_p

    def forward(self, qkv: Tensor, sequences: Sequences) -> Tensor:
        """[tokens, 3, heads, head_size] to [tokens, heads, head_size]."""
        dropout_p = self.dropout_p if self.training else 0.0
        outputs = []
        for rows in torch.arange(len(qkv), device=qkv.device).split(sequences.lengths.tolist()):
            query, key, value = qkv[rows].permute(1, 2, 0, 3)
            visible = self.visible(rows, sequences)
            outputs.append(F.scaled_dot_product_attention(query, key, value, visible, dropout_p))
        return torch.cat(outputs, dim=1).transpose(0, 1)

    def visible(self, rows: Tensor, sequences: Sequences) -> Tensor:
        """From the [..., length] rows of a sequence to [..., queries, keys]."""
        assert sequences.visibility is not None
        rank, horizon = (values[rows] for values in sequences.visibility)
        visible = rank[..., None, :] <= horizon[..., None]
        if self.window is None:
            return visible
        positions = sequences.positions[rows]
        return visible & ((positions[..., None] - positions[..., None, :]).abs() <= self.window)
