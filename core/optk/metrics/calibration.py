"""Making a classifier's probabilities mean what they say, and measuring whether they do."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_TEMPERATURES = 1 / 50, 50  # the range that is searched
_BINS = 10
_CONFIDENCES = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def mean_loss(logits: Tensor, targets: Tensor, multi_label: bool) -> float:
    """`targets` has each class's probability, as [rows, classes]."""
    loss = F.binary_cross_entropy_with_logits if multi_label else F.cross_entropy
    return loss(logits, targets).item()


def best_temperature(logits: Tensor, targets: Tensor, multi_label: bool) -> float:
    """The divisor of the logits that gives the lowest loss (Guo et al., 2017).

    A few rows may all be right by luck, and would then ask for certainty. So, as in Platt's
    scaling, the targets allow for one more mistake than was seen.
    """
    from scipy.optimize import minimize_scalar

    offered = logits > -math.inf  # a row may have fewer classes than the widest
    logits = logits.clamp(min=torch.finfo(torch.float32).min)  # since 0 * -inf is NaN
    doubt = 1 / (len(targets) + 2)
    others = offered.sum(1, keepdim=True) - (0 if multi_label else 1)
    soft = torch.where(targets > 0, 1 - doubt, doubt * offered / others.clamp(min=1)).to(logits)
    found = minimize_scalar(
        lambda log: mean_loss(logits / math.exp(log), soft, multi_label),
        bounds=np.log(_TEMPERATURES),
        options={"xatol": 1e-3},
    )
    return math.exp(found.x)


def reliability(probabilities: Sequence[float], correct: Sequence[bool]) -> list[dict[str, float]]:
    """For each tenth of the probabilities' range: what was claimed, and how often it was right."""
    claimed, hits = np.array(probabilities), np.array(correct)
    bins = np.minimum((claimed * _BINS).astype(int), _BINS - 1)
    return [
        {
            "claimed": 100 * float(claimed[bins == number].mean()),
            "accuracy": 100 * float(hits[bins == number].mean()),
            "rows": int((bins == number).sum()),
        }
        for number in np.unique(bins)
    ]


def coverage(probabilities: Sequence[float], correct: Sequence[bool]) -> list[dict[str, float]]:
    """If only answers of some confidence are used: their share of all rows, and their accuracy."""
    claimed, hits = np.array(probabilities), np.array(correct)
    return [
        {
            "confidence": confidence,
            "coverage": 100 * float(kept.mean()),
            "accuracy": 100 * float(hits[kept].mean()),
        }
        for confidence in _CONFIDENCES
        if (kept := claimed >= confidence).any()
    ]
