"""Compiled blocks and CUDA graphs for training, put onto a plain transformer from outside."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from optk.batch import Integers, on_device
from optk.kernels.attention import FlashAttention, flash_fits, layout_key
from optk.kernels.cuda_graphs import Graphed, GraphPool
from optk.kernels.private_ops import mark_rows_dynamic
from optk.model.architecture import Architecture
from optk.model.attention import KeyValueCache, Sequences
from optk.model.transformer import Block, Blocks, Transformer

_LAUNCH_BOUND = 4096 * 768**2  # tokens x hidden², above which graphs save little launch time
_MOST_GRAPHED = 16384  # tokens
_EXPECTED_GRAPHS = 40  # in a run; each keeps a gradient of all blocks


def compile_blocks(body: Transformer, tokens: int, memory: int) -> None:
    """Fuse the element-wise work after each block's attention, and try that out on `tokens`.

    If this raises, or a later pass that compiles or captures again, call `uncompile_blocks`.
    """
    architecture, compiled = body.architecture, torch.compile(Block.after_attention)
    for block in body.train().blocks:
        block.__class__ = CompiledBlock
        assert isinstance(block, CompiledBlock)
        block.compiled = compiled
    first = body.blocks[0]
    assert isinstance(first, CompiledBlock)
    attended = first.qkv.weight.new_zeros(max(tokens, 2), architecture.hidden, requires_grad=True)
    x = torch.zeros_like(attended, dtype=torch.float32 if first.pre_norm else None).requires_grad_()
    torch.autograd.grad(first.after_attention(x, attended).sum(), [x, attended])

    gradient_bytes = sum(weight.nbytes for weight in body.blocks.parameters())
    has_room = _EXPECTED_GRAPHS * gradient_bytes < memory // 4
    # A graph's only inputs are x and the sequences' boundaries. That is not enough for rotary
    # positions or sliding windows.
    is_simple = type(body.blocks) is Blocks and not (
        architecture.rotary_bases or architecture.windows
    )
    head_size = architecture.hidden // architecture.heads
    if has_room and is_simple and flash_fits(attended, head_size, architecture.causal):
        graph_blocks(body)


def uncompile_blocks(body: Transformer) -> None:
    """Swap back whatever `compile_blocks` has swapped."""
    if isinstance(body.blocks, GraphedBlocks):
        del body.blocks.graphs, body.blocks.pool
        body.blocks.__class__ = Blocks  # type: ignore[assignment]
    for block in body.blocks:
        block.__class__ = Block


def graph_blocks(body: Transformer) -> None:
    blocks = body.blocks
    blocks.__class__ = GraphedBlocks
    assert isinstance(blocks, GraphedBlocks)
    blocks.architecture, blocks.graphs, blocks.pool = body.architecture, {}, None


class CompiledBlock(Block):
    compiled: Callable[[Block, Tensor, Tensor], Tensor]  # one function for all blocks

    def after_attention(self, x: Tensor, attended: Tensor) -> Tensor:
        if not self.training or len(x) < 2:  # each would need a compilation of its own
            return super().after_attention(x, attended)
        mark_rows_dynamic(x)
        mark_rows_dynamic(attended)
        return self.compiled(self, x, attended)


class GraphedBlocks(Blocks):
    """All blocks as one CUDA graph for each pass, over a few sizes of micro-batch."""

    architecture: Architecture
    graphs: dict[tuple[int, int, int], Graphed]  # by tokens, boundaries and longest sequence
    pool: GraphPool | None

    def forward(
        self, x: Tensor, sequences: Sequences, rows: Tensor | None, caches: Sequence[KeyValueCache]
    ) -> Tensor:
        most_tokens = min(_LAUNCH_BOUND // self.architecture.hidden**2, _MOST_GRAPHED)
        if not self.training or len(x) > most_tokens or sequences.visibility:
            return super().forward(x, sequences, rows, caches)
        longest = max(self.architecture.positions, int(sequences.lengths.max()))
        edges = rounded_boundaries(sequences.lengths, longest)
        inputs = F.pad(x, (0, 0, 0, int(edges[-1]) - len(x))), on_device(edges, x.device)
        size = int(edges[-1]), len(edges), longest
        if size not in self.graphs:
            stack = _Stack(self, longest, self.architecture.causal)
            self.graphs[size] = self.capture(stack, *inputs)
        output = self.graphs[size](*inputs)
        return output[: len(x)] if rows is None else output.index_select(0, rows)

    def capture(self, stack: nn.Module, x: Tensor, edges: Tensor) -> Graphed:
        self.pool = self.pool or GraphPool(x.device)
        return self.pool.capture(stack, x, edges)


def rounded_boundaries(lengths: Integers, longest: int) -> Integers:
    """Pad the batch to one of a few shapes, so that CUDA graphs are reused.

    Filler sequences round the tokens up to one of four sizes between two powers of two. Empty
    sequences then round the number of sequences up to a power of two.
    """
    ends = np.cumsum(lengths)
    real = int(ends[-1])
    tokens = real + -real % max(1 << max(real.bit_length() - 3, 0), 64)
    ends = np.concatenate([ends, np.arange(real + longest, tokens, longest), [tokens]])
    spare = (1 << (len(ends) - 1).bit_length()) - len(ends)
    return np.concatenate([[0], ends, np.full(spare, tokens)]).astype(np.int32)


class _Stack(nn.Module):
    """The blocks as a function of two tensors, which is what a graph can capture."""

    def __init__(self, blocks: Blocks, longest: int, causal: bool) -> None:
        super().__init__()
        self.blocks, self.longest, self.causal = nn.ModuleList(blocks), longest, causal

    def forward(self, x: Tensor, boundaries: Tensor) -> Tensor:
        sequences = Sequences(np.zeros(0, int), positions=torch.empty(0))
        layout = FlashAttention(boundaries, self.longest, self.causal)
        sequences.layouts[layout_key(self.causal, None)] = layout
        for block in self.blocks:
            x = block(x, sequences)
        return x
