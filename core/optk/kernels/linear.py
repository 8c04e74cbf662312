"""The large matmuls, by the fastest kernel that this machine has for each."""

from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from optk.kernels import private_ops
from optk.kernels.devices import cpu_has_bf16
from optk.model.layers import MLP, gelu

_APPROXIMATIONS = {"tanh": "tanh", "erf": "none"}  # each form of GELU, as torch names it
_SMALLEST = 1 << 14  # a smaller matrix does not repay the kernel that is built for each shape
# torch gives fp32 to MKL, which on AMD's processors with AVX-512 runs at under half of oneDNN's
# speed. With only AVX2, MKL is the faster one.
_ONEDNN = {
    torch.float32: torch.backends.cpu.get_cpu_capability() == "AVX512",
    torch.bfloat16: cpu_has_bf16(),
}
_ONEDNN = _ONEDNN if torch.backends.mkldnn.is_available() else {}


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x weightᵀ + bias, where no gradient is wanted."""
    if not _uses_onednn(x, weight):
        return F.linear(x, weight, bias)
    return private_ops.onednn_linear(x, weight, bias)


def weight_gradient(d_output: Tensor, x: Tensor) -> Tensor:
    """d_outputᵀ x: the gradient of `linear`'s weight."""
    return linear(d_output.T, x.T) if x.dtype == torch.float32 else d_output.T @ x


class FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not _uses_onednn(input, self.weight):
            return super().forward(input)
        output: Tensor = _Linear.apply(input, self.weight, self.bias, None)
        return output


class FastMLP(MLP):
    """GELU's output is not kept: it is fused into a matmul, or recomputed for the gradient."""

    def forward(self, x: Tensor) -> Tensor:
        up, down = self.up_proj, self.down_proj
        is_plain_gelu = self.activation == "gelu" and not self.gated
        if not is_plain_gelu or self.dropout.p or not _uses_onednn(x, up.weight):
            return super().forward(x)
        if torch.is_grad_enabled():
            return linear_of_activation(up(x), down, _Gelu(self.gelu))
        approximation = _APPROXIMATIONS[self.gelu]
        output: Tensor = down(private_ops.onednn_linear(x, up.weight, up.bias, approximation))
        return output


class Activation(Protocol):
    def forward(self, x: Tensor) -> Tensor: ...

    def backward(self, d_output: Tensor, x: Tensor) -> Tensor:
        """The gradient of `x`. It may overwrite `d_output`."""


def linear_of_activation(x: Tensor, layer: nn.Linear, activation: Activation) -> Tensor:
    """layer(activation(x)). Only x is kept: the backward pass takes its activation again."""
    output: Tensor = _Linear.apply(x, layer.weight, layer.bias, activation)
    return output


class _Gelu(NamedTuple):
    form: str

    def forward(self, x: Tensor) -> Tensor:
        return gelu(x, self.form)

    def backward(self, d_output: Tensor, x: Tensor) -> Tensor:
        return private_ops.gelu_backward(d_output, x, _APPROXIMATIONS[self.form])


def _uses_onednn(x: Tensor, weight: Tensor) -> bool:
    if torch.compiler.is_compiling() or not x.is_cpu:
        return False
    is_faster = _ONEDNN.get(x.dtype, False) and weight.numel() >= _SMALLEST and x.numel() > 0
    return is_faster and private_ops.onednn_linear_works(x.dtype)


class _Linear(torch.autograd.Function):
    """A linear layer, on its input or, given an activation, on that of its input."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, activation: Activation | None
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.activation = activation
        return linear(activation.forward(x) if activation else x, weight, bias)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), activation = ctx.saved_tensors, ctx.activation
        needs_x, needs_weight, needs_bias, _ = ctx.needs_input_grad
        d_x = d_weight = None
        if needs_weight:
            d_weight = weight_gradient(d_output, activation.forward(x) if activation else x)
        if needs_x:
            d_x = linear(d_output, weight.T)
            if activation:
                d_x = activation.backward(d_x, x)
        return d_x, d_weight, d_output.sum(0) if needs_bias else None, None
