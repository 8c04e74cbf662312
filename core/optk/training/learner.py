"""The owner of a step: master weights, gradient accumulation, clipping and the update."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from optk.batch import Example, count_targets, micro_batches, pack
from optk.data.order import Use, generator
from optk.model.network import Network
from optk.optim.rules import build_optimizer
from optk.recipe import Recipe
from optk.tasks.task import Task
from optk.training.hardware import DTYPES


class StepResult(NamedTuple):
    loss: float
    gradient_norm: float
    skipped: bool


def place(network: Network, device: torch.device, precision: str) -> dict[str, Tensor]:
    """Move a network to its device and working precision, and return its fp32 weights.

    Embeddings, norms and small heads stay in fp32, and are their own master weights.
    """
    network.to(device)
    masters = {}
    for parameter in network.product_parameters():
        if parameter.dtype != DTYPES[precision]:
            masters[parameter] = parameter.data
            parameter.data = parameter.data.to(DTYPES[precision])
    return {name: masters.get(p, p) for name, p in network.named_parameters()}


class Learner:
    def __init__(self, network: Network, task: Task, recipe: Recipe, device: torch.device) -> None:
        self.network, self.task, self.recipe, self.device = network, task, recipe, device
        self.masters = place(network, device, recipe.train.precision)
        self.optimizer = build_optimizer(self.masters.values(), recipe.optimizer)
        self._copies: dict[Tensor, Tensor] = {
            working: self.masters[name]
            for name, working in network.named_parameters()
            if working is not self.masters[name]
        }
        # Gradients keep their memory from step to step, so that the heap does not fragment.
        self._gradients = [torch.zeros_like(master) for master in self.masters.values()]
        for master, gradient in zip(self.masters.values(), self._gradients, strict=True):
            master.grad = gradient
        self._stale: set[Tensor] = set()  # their masters hold an earlier step's gradient
        for working in self._copies:
            working.register_post_accumulate_grad_hook(self._move_gradient)
        network.body.tokens.sparse = device.type == "cpu"  # add to a batch's rows alone

    def step(self, examples: Sequence[Example], step: int, lr: float) -> StepResult:
        """One update. A step whose loss or gradient is not finite changes nothing."""
        loss = self.accumulate(examples, step)
        loss_value, norm = torch.stack([loss, _norm(self._gradients)]).tolist()
        finite = math.isfinite(loss_value + norm)
        if finite:
            clip = self.recipe.optimizer.clip
            if clip and norm > clip:
                torch._foreach_mul_(self._gradients, clip / norm)
            for group in self.optimizer.param_groups:
                group["lr"] = lr
            self.optimizer.step()
            self._refresh()
        return StepResult(loss_value, norm, not finite)

    def accumulate(self, examples: Sequence[Example], step: int) -> Tensor:
        """Leave the whole batch's gradient on the master weights, and return its loss."""
        assert self.recipe.train.token_budget
        self.network.train()
        self.network.zero_grad(set_to_none=False)
        self._stale = set(self._copies)
        counts = count_targets(examples)
        scales = {term: weight / max(counts[term], 1) for term, weight in self.task.terms.items()}
        total = torch.zeros((), device=self.device)
        for number, chosen in enumerate(micro_batches(examples, self.recipe.train.token_budget)):
            self._seed_dropout(step, number)
            sums = self.task.losses(self.network, pack(chosen, self.device))
            loss = torch.stack([scales[term] * value for term, value in sums.items()]).sum()
            loss.backward()
            total += loss.detach()
        for unused in self._stale:
            self._gradient_of(unused).zero_()
        return total

    def optimizer_state(self) -> dict[str, Tensor]:
        """Keyed by `parameter name/slot`."""
        return {
            f"{name}/{slot}": value
            for name, master in self.masters.items()
            for slot, value in self.optimizer.state.get(master, {}).items()
        }

    def load_optimizer_state(self, state: Mapping[str, Tensor]) -> None:
        for key, value in state.items():
            name, slot = key.split("/")
            self.optimizer.state[self.masters[name]][slot] = value.to(self.device)

    def _move_gradient(self, working: Tensor) -> None:
        """As soon as it exists, while it is still in the cache, and so that sums are in fp32."""
        assert working.grad is not None
        gradient = self._gradient_of(working)
        (gradient.copy_ if working in self._stale else gradient.add_)(working.grad)
        self._stale.discard(working)
        working.grad = None

    def _gradient_of(self, working: Tensor) -> Tensor:
        gradient = self._copies[working].grad
        assert gradient is not None
        return gradient

    @torch.no_grad()
    def _refresh(self) -> None:
        if self._copies:
            torch._foreach_copy_(list(self._copies), list(self._copies.values()))

    def _seed_dropout(self, step: int, micro_batch: int) -> None:
        seed = int(generator(self.recipe.seed, Use.DROPOUT, step, micro_batch).integers(2**62))
        if self.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)
        else:
            torch.default_generator.manual_seed(seed)


def _norm(gradients: list[Tensor]) -> Tensor:
    if gradients[0].is_cuda:
        return torch.nn.utils.get_total_norm(gradients)
    # On a CPU, a dot product is several times quicker than torch's norm.
    return torch.stack([torch.dot(g.flatten(), g.flatten()) for g in gradients]).sum().sqrt()
