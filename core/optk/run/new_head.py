"""A better start than random weights for a new classifier."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from optk.batch import Batch
from optk.data.order import sample_indices
from optk.errors import InputError
from optk.events import Job
from optk.kernels import apply_kernels
from optk.model.network import Network
from optk.run.plan import Plan
from optk.tasks.rows.classification import ClassExamples
from optk.tasks.task import Observation
from optk.training.evaluation import totals_of
from optk.training.placing import Weights, uses_fused_kernels

_PROBE_ROWS = 5000
_PENALTY = 0.1  # on the probe's squared weights, for features of length 1


def first_classifier(plan: Plan, weights: dict[str, Tensor]) -> Job[dict[str, Tensor]]:
    """Those of the classifier's weights that should not be random. `weights` has all the others."""
    examples = plan.splits.train
    if not isinstance(examples, ClassExamples):
        return {}
    if examples.settings.multi_label:
        # Most classes are absent from most rows. A head that starts at even odds would first
        # bend the body toward saying no to everything.
        return {"heads.classifier.bias": examples.log_odds()}
    if not plan.recipe.train.linear_probe:
        return {}
    if not plan.start.architecture.sequence_bias:
        raise InputError(
            f"train.linear_probe needs a classifier with a bias, which {plan.recipe.model.name} "
            "cannot have. Remove the key."
        )
    weight, bias = linear_probe(*(yield from _features_and_targets(plan, weights, examples)))
    return {"heads.classifier.weight": weight.float(), "heads.classifier.bias": bias.float()}


def linear_probe(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias of a logistic regression. `targets` is [rows, classes]."""
    center = features.mean(0)
    length = (features - center).norm(dim=1).mean().clamp(min=1e-6)
    scaled = (features - center) / length
    weight = scaled.new_zeros(targets.shape[1], scaled.shape[1], requires_grad=True)
    bias = scaled.new_zeros(targets.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = F.cross_entropy(F.linear(scaled, weight, bias), targets, reduction="sum")
        total += _PENALTY / 2 * weight.square().sum()
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)
    unscaled = weight.detach() / length
    return unscaled, bias.detach() - unscaled @ center


def _features_and_targets(
    plan: Plan, weights: dict[str, Tensor], examples: ClassExamples
) -> Job[tuple[Tensor, Tensor]]:
    architecture, settings, options = plan.start.architecture, plan.recipe.train, plan.task.options
    assert options
    network = Network(architecture, "sequence").fill(weights)
    del network.heads["classifier"]  # so that the network's "logits" are that layer's inputs
    apply_kernels(network, fused=uses_fused_kernels(settings, architecture, plan.device))
    Weights(network, plan.device, "fp32")

    def observe(network: Network, batch: Batch) -> Observation:
        return Observation({}, rows=torch.cat(options.logits_and_targets(network, batch), 1))

    sample = sample_indices(len(examples), _PROBE_ROWS, plan.recipe.seed)
    task = replace(plan.task, observe=observe)
    totals = yield from totals_of(network, task, examples, settings, indices=sample)
    rows = torch.from_numpy(totals.rows)
    return rows[:, : architecture.hidden], rows[:, architecture.hidden :]
