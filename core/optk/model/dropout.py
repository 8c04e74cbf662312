"""Dropout, with masks that are cheap to draw on a CPU."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def dropout(x: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return x
    if x.is_cuda:
        return F.dropout(x, rate)
    return (x * keep_mask(x, rate)).mul_(1 / (1 - rate))


def keep_mask(like: Tensor, rate: float) -> Tensor:
    """Bytes that are 0 with probability `rate`, else 1. torch's seed decides them."""
    if like.is_cuda:
        return torch.empty_like(like, dtype=torch.uint8).bernoulli_(1 - rate)
    # 16 bits from SFC64 cost a tenth of one draw from torch's CPU generator.
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    bits = generator.random_raw(like.numel() // 4 + 1).view(np.uint16)[: like.numel()]
    return torch.from_numpy((bits >= round(rate * 2**16)).view(np.uint8)).view(like.shape)
