"""Kernels for x86 CPUs, written in Python and compiled by Numba.

Each makes one pass over memory where torch would make several. Importing Numba takes time, so
this package is imported only for a network that will use it.
"""

from collections.abc import Container

import torch
from torch import Tensor, nn

from optk.kernels.fused.attention import FusedAttention
from optk.kernels.fused.dropout import FusedDropout, FusedResidual
from optk.kernels.fused.gelu import FusedMLP
from optk.kernels.fused.int8 import Int8Linear
from optk.kernels.fused.norms import FusedLayerNorm, FusedRMSNorm
from optk.kernels.fused.rotary import FusedRotary
from optk.kernels.fused.rounding import Int8Rows, room_for_weights, round_rotated
from optk.kernels.fused.vocabulary import Int8VocabularyLayer
from optk.model.attention import Attention, Rotary
from optk.model.layers import MLP, Residual, RMSNorm
from optk.model.network import Network

FUSED_KERNELS: dict[type[nn.Module], type[nn.Module]] = {
    nn.LayerNorm: FusedLayerNorm,
    RMSNorm: FusedRMSNorm,
    nn.Dropout: FusedDropout,
    Residual: FusedResidual,
    MLP: FusedMLP,
    Rotary: FusedRotary,
    Attention: FusedAttention,
}


class Int8Weights:
    """Swaps a network's large matmuls for int8 ones, and keeps their weights' int8 copies."""

    def __init__(self, network: Network, output_dtype: torch.dtype) -> None:
        self._matrices: dict[Int8Linear | Int8VocabularyLayer, Tensor] = {}
        for module in network.body.blocks.modules():
            if isinstance(module, nn.Linear):
                module.__class__ = Int8Linear
                assert isinstance(module, Int8Linear)
                module.output_dtype = output_dtype
                self._matrices[module] = module.weight
        if network.predicts_tokens:
            network.vocabulary = Int8VocabularyLayer()
            self._matrices[network.vocabulary] = network.vocabulary_matrix
        self.copies: dict[Tensor, Int8Rows] = {}  # by master weight

    def round(self, skipped: Container[Tensor] = ()) -> None:
        """Make the copies from the fp32 weights as they now are."""
        for layer, matrix in self._matrices.items():
            if matrix not in self.copies:
                layer.rounded = self.copies[matrix] = room_for_weights(matrix)
            if matrix not in skipped:
                round_rotated(matrix, self.copies[matrix])

    def drop(self) -> None:
        """Until the next `round`, the network computes in floating point, as its users will."""
        self.copies = {}
        for layer in self._matrices:
            layer.rounded = None
