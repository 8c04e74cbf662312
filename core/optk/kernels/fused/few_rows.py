"""An fp32 linear layer for the few tokens of one short text.

Matmul libraries first copy the weights into a layout of their own, which for so few rows takes
longer than the arithmetic. This kernel reads the weights once, where they are, and has the next
ones fetched from memory while it multiplies.
"""

import numpy as np
import torch
from torch import Tensor, nn

from optk.kernels import swap_modules
from optk.kernels.devices import VECTOR_SIZE
from optk.kernels.fused.launching import Array, helper, kernel, share
from optk.kernels.fused.tiles import scratch
from optk.kernels.fused.vectors import RUN, filled, load, load_run, prefetch, store
from optk.kernels.linear import FastLinear, FastMLP
from optk.model.layers import MLP

_MOST_ROWS = 32
_ROWS = VECTOR_SIZE // RUN  # a vector holds a run of values from each of this many rows


def speed_up_few_rows(blocks: nn.Module) -> None:
    """For blocks in fp32 that need no gradient."""
    # FastMLP would multiply by its first layer's weights itself, so the plain one is used.
    kernels: dict[type[nn.Module], type[nn.Module]] = {FastLinear: FewRowsLinear, FastMLP: MLP}
    swap_modules(blocks, kernels)


class FewRowsLinear(FastLinear):
    def forward(self, input: Tensor) -> Tensor:
        if not 1 < len(input) <= _MOST_ROWS:
            return super().forward(input)
        output = torch.empty(len(input), self.out_features)
        _multiply(self.weight, input.contiguous(), output)
        return output if self.bias is None else output.add_(self.bias)


@kernel
def _multiply(thread: int, threads: int, weight: Array, x: Array, out: Array) -> None:
    rows, depth = x.shape
    groups = (rows + _ROWS - 1) // _ROWS
    packed, sums = scratch(groups, depth * _ROWS), scratch(2, VECTOR_SIZE)
    for row in range(rows):
        for k in range(0, depth, RUN):
            for i in range(RUN):
                packed[row // _ROWS, k * _ROWS + row % _ROWS * RUN + i] = x[row, k + i]
    stride = (2 * RUN + groups - 1) // groups  # spreads the fetching over all groups
    # Two outputs at a time, since AVX2's registers hold no more vectors of sums.
    for pair in share(len(weight) // 2, thread, threads):
        first, ahead = 2 * pair, (2 * pair + 2) * depth
        for group in range(groups):
            s0 = s1 = filled(0)
            for k in range(0, depth, RUN):
                prefetch(weight, (0, ahead))
                ahead += stride
                values = load(packed, (group, k * _ROWS))
                s0 += values * load_run(weight, (first, k))
                s1 += values * load_run(weight, (first + 1, k))
            store(sums, (0, 0), s0)
            store(sums, (1, 0), s1)
            for row in range(group * _ROWS, min((group + 1) * _ROWS, rows)):
                for j in range(2):
                    out[row, first + j] = _sum_of_run(sums, j, row % _ROWS * RUN)


@helper
def _sum_of_run(array: Array, row: int, start: int) -> np.float32:
    total = np.float32(0)
    for i in range(RUN):
        total += array[row, np.uint64(start + i)]  # unsigned, so Numba checks for no negative index
    return total
