"""Faster ways to compute the plain model, put onto it from outside.

Each kernel is a subclass of a plain module, with the same parameters and another `forward`.
"""

import torch
from torch import nn

from optk.kernels.attention import FastAttention
from optk.kernels.devices import VECTOR_SIZE, cpu_has_fused_kernels
from optk.kernels.dropout import FastDropout, FastResidual
from optk.kernels.linear import FastLinear, FastMLP
from optk.kernels.norms import FastLayerNorm
from optk.kernels.ordered_attention import PaddedOrderedAttention
from optk.kernels.recomputing import RecomputedBlocks
from optk.kernels.vocabulary import ChunkedVocabularyLayer
from optk.model.architecture import Architecture
from optk.model.attention import Attention
from optk.model.heads import VocabularyLayer
from optk.model.layers import MLP, Residual
from optk.model.ordered_attention import OrderedAttention
from optk.model.transformer import Blocks

_KERNELS: dict[type[nn.Module], type[nn.Module]] = {
    nn.Linear: FastLinear,
    nn.LayerNorm: FastLayerNorm,
    nn.Dropout: FastDropout,
    Residual: FastResidual,
    MLP: FastMLP,
    Attention: FastAttention,
    OrderedAttention: PaddedOrderedAttention,
    VocabularyLayer: ChunkedVocabularyLayer,
}


def apply_kernels[Module: nn.Module](
    network: Module, activation_checkpointing: bool = False, fused: bool = False
) -> Module:
    """Swap each plain module for its kernel, in place. The parameters and their names stay.

    `fused` takes the compiled CPU kernels, where `can_fuse` allows them.
    """
    kernels = _KERNELS | ({Blocks: RecomputedBlocks} if activation_checkpointing else {})
    if fused:
        from optk.kernels.fused import FUSED_KERNELS  # only now, since it imports Numba

        kernels |= FUSED_KERNELS
    swap_modules(network, kernels)
    return network


def swap_modules(network: nn.Module, kernels: dict[type[nn.Module], type[nn.Module]]) -> None:
    for module in network.modules():
        if kernel := kernels.get(type(module)):
            module.__class__ = kernel


def can_fuse(architecture: Architecture, device: torch.device, precision: str) -> bool:
    """The fused kernels have no fp16, and take rows of whole vectors."""
    head_size = architecture.hidden // architecture.heads
    widths = head_size, architecture.feed_forward, architecture.embedding_width
    fits = all(width % VECTOR_SIZE == 0 for width in widths)
    return fits and device.type == "cpu" and precision != "fp16" and cpu_has_fused_kernels()
