"""Layer and RMS normalisation in fp32 of rows in any precision, with one kernel for each pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from optk.kernels.devices import VECTOR_SIZE
from optk.kernels.fused.launching import Array, for_each_thread, helper, kernel, share, total
from optk.kernels.fused.vectors import filled, load, store, sum_of
from optk.model.layers import RMSNorm


class FusedLayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        bias = torch.zeros(self.normalized_shape) if self.bias is None else self.bias.float()
        output: Tensor = _Norm.apply(input.contiguous(), self.weight.float(), bias, self.eps, True)
        return output


class FusedRMSNorm(RMSNorm):
    """A layer norm that takes each row's mean to be 0."""

    def forward(self, x: Tensor) -> Tensor:
        rows, bias = x.flatten(0, -2).contiguous(), torch.zeros(len(self.weight))
        output: Tensor = _Norm.apply(rows, self.weight.float(), bias, self.eps, False)
        return output.view_as(x)


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float, centre: bool
    ) -> Tensor:
        output = torch.empty_like(x)
        _normalise(x, weight, bias, eps, centre, output)
        ctx.save_for_backward(x, weight)
        ctx.settings = eps, centre
        return output

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        d_x = torch.empty_like(x)
        d_weight, d_bias = for_each_thread(len(weight)), for_each_thread(len(weight))
        _gradients(x, weight, *ctx.settings, d_output.contiguous(), d_x, d_weight, d_bias)
        return d_x, total(d_weight), total(d_bias), None, None


@helper
def _statistics(x: Array, row: int, eps: float, centre: bool) -> tuple[float, float]:
    """A row's mean, and the inverse of its standard deviation."""
    width = x.shape[1]
    sums, squares = filled(0), filled(0)
    for j in range(0, width, VECTOR_SIZE):
        sums += load(x, (row, j))
    mean = sum_of(sums) / width if centre else 0.0
    for j in range(0, width, VECTOR_SIZE):
        centred = load(x, (row, j)) - mean
        squares += centred * centred
    return mean, 1 / np.sqrt(sum_of(squares) / width + eps)


@kernel
def _normalise(
    thread: int,
    threads: int,
    x: Array,
    weight: Array,
    bias: Array,
    eps: float,
    centre: bool,
    out: Array,
) -> None:
    for row in share(len(x), thread, threads):
        mean, scale = _statistics(x, row, eps, centre)
        for j in range(0, len(weight), VECTOR_SIZE):
            normed = (load(x, (row, j)) - mean) * scale
            store(out, (row, j), normed * load(weight, j) + load(bias, j))


@kernel
def _gradients(
    thread: int,
    threads: int,
    x: Array,
    weight: Array,
    eps: float,
    centre: bool,
    d_output: Array,
    d_x: Array,
    d_weight: Array,
    d_bias: Array,
) -> None:
    """With n the normed row and g its gradient: dx = (g - mean(g) - n mean(g n)) / std."""
    width = len(weight)
    for row in share(len(x), thread, threads):
        mean, scale = _statistics(x, row, eps, centre)
        sums, products = filled(0), filled(0)
        for j in range(0, width, VECTOR_SIZE):
            normed, gradient = (load(x, (row, j)) - mean) * scale, load(d_output, (row, j))
            store(d_weight, (thread, j), load(d_weight, (thread, j)) + gradient * normed)
            store(d_bias, (thread, j), load(d_bias, (thread, j)) + gradient)
            d_normed = gradient * load(weight, j)
            sums += d_normed
            products += d_normed * normed
        mean_gradient = sum_of(sums) / width if centre else 0.0
        mean_product = sum_of(products) / width
        for j in range(0, width, VECTOR_SIZE):
            normed = (load(x, (row, j)) - mean) * scale
            d_normed = load(d_output, (row, j)) * load(weight, j)
            store(d_x, (row, j), (d_normed - mean_gradient - normed * mean_product) * scale)
