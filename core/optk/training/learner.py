"""The owner of a step: master weights, gradient accumulation, clipping and the update."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor

from optk.batch import Example, count_targets, micro_batches, pack
from optk.data.order import Use, generator
from optk.model.dropout import seed_dropout
from optk.model.network import Network
from optk.optim.noise import add_noise
from optk.optim.update import Update
from optk.recipe import Recipe
from optk.tasks.task import Task
from optk.training.gradients import Gradients
from optk.training.hardware import DTYPES
from optk.training.lanes import lanes_for

_FIRST_SCALE, _SCALE_STEPS = 2.0**14, 1000  # fp16's loss scale doubles after so many steps


class StepResult(NamedTuple):
    loss: float
    gradient_norm: float
    skipped: bool
    noise_norm: float | None = None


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
        self._copies: dict[Tensor, Tensor] = {
            working: self.masters[name]
            for name, working in network.named_parameters()
            if working is not self.masters[name]
        }
        self.gradients = Gradients(list(network.parameters()), list(self.masters.values()))
        self.update = Update(self.masters, recipe.optimizer)
        self.loss_scale = _FIRST_SCALE if recipe.train.precision == "fp16" else 1.0
        self._lanes = lanes_for(recipe, network.architecture, device)
        network.body.tokens.sparse = device.type == "cpu"  # add to a batch's rows alone
        network.body.recompute = recipe.train.activation_checkpointing

    def step(
        self,
        examples: Iterable[Example],
        step: int,
        lr: float,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> StepResult:
        """One update. A step whose loss or gradient is not finite changes nothing.

        `examples` is read twice: for the loss terms' counts, and then a micro-batch at a time.
        `meanwhile` is the host's work while a GPU is busy: nothing waits for one before it.
        """
        statistics = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
        loss = self.accumulate(examples, step)
        norm = self.gradients.norm() / self.loss_scale
        broken = ~(loss + norm).isfinite()
        divisor = (norm / (self.recipe.optimizer.clip or math.inf)).clamp(min=1) * self.loss_scale
        noise_norm = None
        if noise := self.recipe.extras.gradient_noise:
            seed = int(generator(self.recipe.seed, Use.NOISE, step).integers(2**62))
            self.gradients.flat.div_(divisor)
            noise_norm = add_noise(self.gradients.each, noise, step, seed)
            divisor = torch.ones_like(divisor)
        self.update.step(lr, divisor, broken)
        self._refresh()
        meanwhile()
        loss_value, norm_value, skipped = torch.stack([loss, norm, broken]).tolist()
        if not skipped:
            if self.recipe.train.precision == "fp16" and step % _SCALE_STEPS == 0:
                self.loss_scale *= 2
            return StepResult(loss_value, norm_value, False, noise_norm)
        for buffer, before in statistics:
            buffer.copy_(before)
        if self.loss_scale > 1 and math.isfinite(loss_value):  # fp16 overflowed: no step is lost
            self.loss_scale /= 2
            return self.step(examples, step, lr)
        return StepResult(loss_value, norm_value, skipped=True)

    def weights(self) -> dict[str, Tensor]:
        return self.masters | dict(self.network.named_buffers())

    @contextmanager
    def reported(self) -> Iterator[None]:
        """Within it, the network and `weights` are the model to evaluate and to save."""
        with self.update.reported():
            self._refresh()
            yield
        self._refresh()

    def accumulate(self, examples: Iterable[Example], step: int) -> Tensor:
        """Leave the batch's gradient times `loss_scale` on the masters, and return its loss."""
        if not self.network.training:
            self.network.train()
        counts = count_targets(examples)
        scales = {term: weight / max(counts[term], 1) for term, weight in self.task.terms.items()}
        seeds = generator(self.recipe.seed, Use.DROPOUT, step)
        turns = count()
        losses: list[Tensor] = []
        with self.gradients.summing():
            for chosen in micro_batches(examples, self._budget(examples)):
                jobs = [
                    partial(self._backward, part, scales, int(seeds.integers(2**62)), next(turns))
                    for part in self._lanes.share(chosen)
                ]
                losses = [torch.stack(losses + self._lanes.run(jobs)).sum()]
        return losses[0]

    def _budget(self, examples: Iterable[Example]) -> int:
        """Lanes want micro-batches of like size, since a small last one would not be shared."""
        budget = self.recipe.train.token_budget
        assert budget
        if self._lanes.count == 1 or not isinstance(examples, list):
            return budget
        lengths = [len(example.tokens) for example in examples]
        return min(sum(lengths) // math.ceil(sum(lengths) / budget) + max(lengths), budget)

    def _backward(
        self, examples: list[Example], scales: dict[str, float], seed: int, turn: int
    ) -> Tensor:
        try:
            seed_dropout(seed, self.device, self.recipe.train.compile is True)
            sums = self.task.losses(self.network, pack(examples, self.device))
            loss = torch.stack([scales[term] * value for term, value in sums.items()]).sum()
            self.gradients.add(loss * self.loss_scale, turn)
        except BaseException:
            self.gradients.abandon()
            raise
        return loss.detach()

    @torch.no_grad()
    def _refresh(self) -> None:
        if self._copies:
            torch._foreach_copy_(list(self._copies), list(self._copies.values()))
