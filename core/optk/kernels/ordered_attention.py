"""Ordered attention over all sequences at once, each padded to the longest."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from optk.batch import on_device
from optk.kernels.dropout import dropout
from optk.model.attention import Sequences
from optk.model.ordered_attention import OrderedAttention


class _Padding(NamedTuple):
    rows: Tensor  # [sequences, longest]: each slot's row of the flat batch
    slots: Tensor  # [tokens]: each row's slot
    visible: Tensor  # [sequences, 1, queries, keys]


class PaddedOrderedAttention(OrderedAttention):
    def forward(self, qkv: Tensor, sequences: Sequences) -> Tensor:
        layout_key = "ordered", self.window
        if layout_key not in sequences.layouts:
            sequences.layouts[layout_key] = self._pad(sequences, qkv.device)
        rows, slots, visible = sequences.layouts[layout_key]
        padded = qkv.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        query, key, value = padded.permute(2, 0, 3, 1, 4)  # [sequences, heads, longest, head_size]
        scores = query * query.shape[-1] ** -0.5 @ key.mT
        # A query that sees no key gets no weights, as in the plain module, and not NaN.
        weights = scores.masked_fill(~visible, torch.finfo(scores.dtype).min).softmax(-1) * visible
        output: Tensor = dropout(weights, self.dropout_p if self.training else 0) @ value
        return output.transpose(1, 2).flatten(0, 1).index_select(0, slots)

    def _pad(self, sequences: Sequences, device: torch.device) -> _Padding:
        lengths = sequences.lengths[:, None]
        offsets = np.arange(lengths.max())
        is_real = offsets < lengths
        starts = lengths.cumsum(0) - lengths
        rows = on_device(starts + offsets * is_real, device)  # padding repeats the first row
        visible = self.visible(rows, sequences) & on_device(is_real, device)[:, None, :]
        return _Padding(rows, on_device(np.flatnonzero(is_real), device), visible[:, None])
