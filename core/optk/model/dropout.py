"""Dropout, with masks that are cheap to draw on a CPU."""

import math
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

# Each thread draws from its own, so that lanes side by side repeat exactly.
_BITS: ContextVar[np.random.SFC64] = ContextVar("dropout bits")


def seed_dropout(seed: int, device: torch.device) -> None:
    """Decide the masks that this thread draws from now on."""
    if device.type == "cuda":
        torch.cuda.manual_seed_all(seed)
    else:
        _BITS.set(np.random.SFC64(seed))


def dropout(x: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return x
    if x.is_cuda:
        return F.dropout(x, rate)
    return (x * keep_mask(x, rate)).mul_(1 / (1 - rate))


def add_dropped(x: Tensor, y: Tensor, rate: float) -> Tensor:
    """x + dropout(y), in fewer passes over memory."""
    if rate == 0 or x.is_cuda:
        return x + dropout(y, rate)
    return torch.addcmul(x, y, keep_mask(y, rate), value=1 / (1 - rate))


def keep_mask(like: Tensor, rate: float) -> Tensor:
    """0 with probability `rate`, else 1."""
    if like.is_cuda:
        return torch.empty_like(like).bernoulli_(1 - rate)
    # A byte from SFC64 costs a twentieth of one draw from torch's CPU generator.
    bits, size = _BITS.get(None) or np.random.SFC64(), like.numel()
    threshold = int(rate * 256)
    keep = bits.random_raw(size // 8 + 1).view(np.uint8)[:size] >= threshold
    # Bytes give the rate in 256ths. A Poisson number of random hits drops exactly the rest.
    random = np.random.Generator(bits)
    hits = random.poisson(size * math.log((1 - threshold / 256) / (1 - rate)))
    keep[random.integers(size, size=hits)] = False
    return torch.from_numpy(keep.view(np.uint8)).view(like.shape).to(like.dtype)
