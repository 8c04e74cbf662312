"""The rules of Ruder's overview (arXiv 1609.04747) that torch.optim computes differently."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

_PIECE = 1 << 19


class _OneSlot(Optimizer):
    """A rule that keeps one tensor for each parameter, starting at zero."""

    def __init__(self, params: Any, lr: float, gamma: float, eps: float = 0) -> None:
        super().__init__(params, {"lr": lr, "gamma": gamma, "eps": eps})

    def rule(self, theta: Tensor, g: Tensor, kept: Tensor, eta: float, gamma: float) -> None:
        raise NotImplementedError

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for theta, kept, group in self._each():
            assert theta.grad is not None
            # On a CPU, in pieces that stay in the cache through all of a rule's operations.
            pieces = theta.numel() // _PIECE + 1 if theta.is_cpu else 1
            for own in zip(*(x.chunk(pieces) for x in (theta, theta.grad, kept)), strict=True):
                self.rule(own[0], own[1], own[2], group["lr"], group["gamma"])

    def _each(self) -> Iterator[tuple[Tensor, Tensor, dict[str, Any]]]:
        for group in self.param_groups:
            for theta in group["params"]:
                if not self.state[theta]:
                    self.state[theta]["kept"] = torch.zeros_like(theta)
                yield theta, self.state[theta]["kept"], group


class Momentum(_OneSlot):
    """v = γ v + η g; θ -= v. The rate is inside the velocity, which matters under a schedule."""

    def rule(self, theta: Tensor, g: Tensor, kept: Tensor, eta: float, gamma: float) -> None:
        theta.sub_(kept.mul_(gamma).add_(g, alpha=eta))


class Nesterov(_OneSlot):
    """Momentum with g taken at θ - γ v. The parameters hold that point, except after `eval`."""

    def rule(self, theta: Tensor, g: Tensor, kept: Tensor, eta: float, gamma: float) -> None:
        theta.sub_(g, alpha=eta).sub_(kept.mul_(gamma).add_(g, alpha=eta), alpha=gamma)

    def eval(self, sign: int = 1) -> None:
        for theta, velocity, group in self._each():
            theta.data.add_(velocity, alpha=sign * group["gamma"])

    def train(self) -> None:
        self.eval(sign=-1)


class RMSProp(_OneSlot):
    """G = γ G + (1 - γ) g²; θ -= η g / √(G + ε), with ε inside the root."""

    def rule(self, theta: Tensor, g: Tensor, kept: Tensor, eta: float, gamma: float) -> None:
        kept.mul_(gamma).addcmul_(g, g, value=1 - gamma)
        theta.addcmul_(g, kept.add(self.defaults["eps"]).rsqrt_(), value=-eta)
