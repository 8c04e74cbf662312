"""All of a run's randomness, as a function of its seed and its step."""

from enum import IntEnum

import numpy as np

from optk.batch import Integers


class Use(IntEnum):
    """Each use has a stream of its own. The numbers are part of what a seed means."""

    ORDER = 1
    EXAMPLES = 2
    DROPOUT = 3
    EVALUATION = 4
    SUBSET = 5
    HOLDOUT = 6


def generator(seed: int, use: Use, *place: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(use, *place)))


def subset(size: int, limit: int | None, seed: int) -> Integers | slice:
    """An index that picks at most `limit` of `size` things at random, and keeps their order."""
    if limit is None or limit >= size:
        return slice(None)
    return np.sort(generator(seed, Use.SUBSET).choice(size, limit, replace=False))


class Order:
    """Which examples each step takes: all of them once an epoch, in a new order each time."""

    def __init__(self, examples: int, batch_size: int, seed: int) -> None:
        self.examples, self.batch_size, self.seed = examples, batch_size, seed
        self.steps_per_epoch = -(-examples // batch_size)
        self._epoch = -1

    def batch(self, step: int) -> Integers:
        """Steps count from 1. An epoch's last batch may be short."""
        epoch, number = divmod(step - 1, self.steps_per_epoch)
        if epoch != self._epoch:
            self._shuffled = generator(self.seed, Use.ORDER, epoch).permutation(self.examples)
            self._epoch = epoch
        return self._shuffled[number * self.batch_size : (number + 1) * self.batch_size]
