"""Muon (Jordan et al., 2024), with updates scaled to AdamW's (Liu et al., arXiv 2502.16982).

torch.optim.Muon is not used because it always orthogonalises in bf16, which is very slow on
hardware that only emulates it.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from optk.kernels.devices import DTYPES, fastest_precision

_A, _B, _C = 3.4445, -4.7750, 2.0315  # Jordan's coefficients
_ITERATIONS = 5
_SMALLEST_NORM = 1e-7
_ADAMW_RMS = 0.2  # the typical root mean square of AdamW's update


class Muon(Optimizer):
    """b = γ b + (1 - γ) g; θ -= 0.2 η √max(rows, columns) · orthogonalise(γ b + (1 - γ) g).

    The state has the same keys as that of `torch.optim.Muon`, because checkpoints store them.
    """

    def __init__(self, params: Any, lr: float, momentum: float) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": 0.0})
        device = self.param_groups[0]["params"][0].device
        self._dtype = DTYPES[fastest_precision(device)]

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            learning_rate, momentum = group["lr"], group["momentum"]
            for matrix in group["params"]:
                state = self.state[matrix]
                if not state:
                    state["momentum_buffer"] = torch.zeros_like(matrix)
                average = state["momentum_buffer"].lerp_(matrix.grad, 1 - momentum)
                nesterov = matrix.grad.lerp(average, momentum)
                update = orthogonalise(nesterov, self._dtype)
                scale = _ADAMW_RMS * math.sqrt(max(matrix.shape))
                matrix.mul_(1 - learning_rate * group["weight_decay"])
                matrix.add_(update, alpha=-learning_rate * scale)


def orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring all singular values near 1, by Newton-Schulz: X = a X + (b G + c G²) X, G = X Xᵀ."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix  # so that G is the smaller of X Xᵀ and Xᵀ X
    # Normalised before the cast, since a gradient may be too small for fp16.
    x = (x / x.norm().clamp(min=_SMALLEST_NORM)).to(dtype)
    rows, columns = x.shape
    # Iterating on G alone saves work on a wide X, but amplifies rounding too much for 16 bits.
    if columns >= 2 * rows and dtype == torch.float32:
        x = _product_of_iterations(x @ x.T) @ x
    else:
        for _ in range(_ITERATIONS):
            x = torch.addmm(x, _polynomial(x @ x.T), x, beta=_A)
    return x.T if tall else x


def _product_of_iterations(gram: Tensor) -> Tensor:
    """The one square matrix that does to X what all the iterations do.

    An iteration multiplies X by P = a I + b G + c G², so the next G is P G P.
    """
    identity = torch.eye(len(gram), device=gram.device)
    product = factor = _polynomial(gram).add_(identity, alpha=_A)
    for _ in range(_ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = _polynomial(gram).add_(identity, alpha=_A)
        product = factor @ product
    return product


def _polynomial(gram: Tensor) -> Tensor:
    return torch.addmm(gram, gram, gram, beta=_B, alpha=_C)
