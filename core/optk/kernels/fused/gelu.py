"""GELU, plain or gated, and its gradient, each in one pass."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from optk.kernels.devices import VECTOR_SIZE
from optk.kernels.fused.functions import exp
from optk.kernels.fused.launching import Array, helper, kernel, share
from optk.kernels.fused.vectors import Vector, larger_magnitude, load, store, where_less
from optk.kernels.linear import FastLinear, linear_of_activation
from optk.model.layers import MLP


class FusedMLP(MLP):
    def forward(self, x: Tensor) -> Tensor:
        if self.activation != "gelu":
            return super().forward(x)
        activation, down = FusedGelu(self.gelu == "tanh", self.gated), self.down_proj
        x = self.up_proj(x)
        if type(down) is FastLinear and not self.dropout.p:
            return linear_of_activation(x, down, activation)  # which keeps less
        output: Tensor = down(self.dropout(_Activation.apply(x, activation)))
        return output


class FusedGelu(NamedTuple):
    tanh_form: bool
    gated: bool  # each row holds the values, and then their gates

    def forward(self, x: Tensor) -> Tensor:
        output = x.new_empty(len(x), x.shape[1] // 2 if self.gated else x.shape[1])
        _activate(x, self.tanh_form, self.gated, output)
        return output

    def backward(self, d_output: Tensor, x: Tensor) -> Tensor:
        d_x = torch.empty_like(x) if self.gated else d_output
        _gradient(x, self.tanh_form, self.gated, d_output, d_x)
        return d_x


class _Activation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, activation: FusedGelu) -> Tensor:
        ctx.save_for_backward(x)
        ctx.activation = activation
        return activation.forward(x)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, None]:
        # One layer reads the output, so its gradient is this function's to overwrite.
        return ctx.activation.backward(d_output.contiguous(), *ctx.saved_tensors), None


@helper
def _gelu_and_slope(x: Vector, tanh_form: bool) -> tuple[Vector, Vector]:
    """GELU is x Φ(x), so its slope is Φ(x) + x Φ'(x). `tail` is Φ(-|x|), and `density` is Φ'(x)."""
    size = larger_magnitude(x, 0)
    if tanh_form:  # Φ(x) = sigmoid(2 √(2/π) (x + 0.044715 x³))
        odds = exp(size * (-1.5957691216 - 0.0713548163 * x * x))
        inverse = 1 / (1 + odds)
        tail = odds * inverse
        density = tail * inverse * (1.5957691216 + 0.2140644488 * x * x)
    else:  # Abramowitz and Stegun's formula 26.2.17, which is within 1e-7
        density = 0.3989422804 * exp(-0.5 * x * x)
        t = 1 / (1 + 0.2316419 * size)
        series = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
        tail = density * t * (0.319381530 + t * (-0.356563782 + t * series))
    cdf = where_less(x, 0, tail, 1 - tail)
    return x * cdf, cdf + x * density


@kernel
def _activate(
    thread: int, threads: int, x: Array, tanh_form: bool, gated: bool, out: Array
) -> None:
    width = out.shape[1]
    for row in share(len(x), thread, threads):
        for j in range(0, width, VECTOR_SIZE):
            value, _ = _gelu_and_slope(load(x, (row, j)), tanh_form)
            store(out, (row, j), value * load(x, (row, width + j)) if gated else value)


@kernel
def _gradient(
    thread: int, threads: int, x: Array, tanh_form: bool, gated: bool, d_output: Array, d_x: Array
) -> None:
    width = d_output.shape[1]
    for row in share(len(x), thread, threads):
        for j in range(0, width, VECTOR_SIZE):
            value, slope = _gelu_and_slope(load(x, (row, j)), tanh_form)
            gradient = load(d_output, (row, j))
            if gated:
                store(d_x, (row, width + j), gradient * value)
                gradient *= load(x, (row, width + j))
            store(d_x, (row, j), gradient * slope)
