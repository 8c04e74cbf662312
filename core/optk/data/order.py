"""All of a run's randomness, as a function of its seed and its step."""

import math
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from optk.batch import Integers
from optk.data.files.spool import permutation
from optk.recipe.extras import CurriculumSettings


class RandomStream(IntEnum):
    """An independent random stream for every use. Renumbering them changes what a seed gives."""

    ORDER = 1
    EXAMPLES = 2
    DROPOUT = 3
    EVALUATION = 4
    SUBSET = 5
    HOLDOUT = 6
    NOISE = 7
    CURRICULUM = 8


def generator(seed: int, stream: RandomStream, *position: int) -> np.random.Generator:
    """Return the generator of one stream at one position, such as an epoch or a step."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *position)))


def subset(size: int, limit: int | None, seed: int) -> Integers | slice:
    """Return an index that picks at most `limit` of `size` items at random, in their order."""
    if limit is None or limit >= size:
        return slice(None)
    return np.sort(generator(seed, RandomStream.SUBSET).choice(size, limit, replace=False))


def sample_indices(size: int, limit: int, seed: int) -> list[int]:
    """Return the items that `subset` picks, as a list of their indices."""
    indices: list[int] = np.arange(size)[subset(size, limit, seed)].tolist()
    return indices


class Order:
    """Chooses the examples of a step. An epoch takes every example once, in a new shuffle."""

    def __init__(self, examples: int, batch_size: int, seed: int, shuffled: bool = True) -> None:
        self.shuffled = shuffled
        self.examples, self.batch_size, self.seed = examples, batch_size, seed
        self.steps_per_epoch = (examples + batch_size - 1) // batch_size
        self._epoch = -1

    def batch(self, step: int) -> Integers:
        """Return the example indices of a step, counted from 1. An epoch's last may be fewer."""
        epoch, batch_index = divmod(step - 1, self.steps_per_epoch)
        start = batch_index * self.batch_size
        end = min(start + self.batch_size, self.examples)
        if not self.shuffled:
            return np.arange(start, end)
        if epoch != self._epoch:
            random = generator(self.seed, RandomStream.ORDER, epoch)
            self._permutation = permutation(self.examples, random)
            self._epoch = epoch
        return self._permutation[start:end]


# A pacing function gives the fraction of examples that may be drawn, from the fraction at the start
# and the curriculum's progress (0 to 1).
_PACINGS: dict[str, Callable[[float, float], float]] = {
    "linear": lambda start, progress: start + (1 - start) * progress,
    "sqrt": lambda start, progress: math.sqrt(start**2 + (1 - start**2) * progress),
    "step": lambda start, progress: start + (1 - start) * math.floor(4 * progress) / 4,
}


class Curriculum(Order):
    """Draws batches from a growing fraction of the easiest examples (Platanios et al., 2019).

    `ranked` lists the examples from easy to hard. Ordinary epochs follow the curriculum.
    """

    def __init__(
        self, ranked: Integers, batch_size: int, seed: int, settings: CurriculumSettings, steps: int
    ) -> None:
        super().__init__(len(ranked), batch_size, seed)
        self.ranked, self.settings = ranked, settings
        self.paced_steps = math.ceil(settings.until * steps)

    def batch(self, step: int) -> Integers:
        if step > self.paced_steps:
            return super().batch(step - self.paced_steps)
        pacing = _PACINGS[self.settings.pacing]
        fraction = pacing(self.settings.start, (step - 1) / self.paced_steps)
        batch_size = min(self.batch_size, self.examples)
        # Round first, so that a floating-point error cannot add an example.
        pool_size = max(math.ceil(round(fraction * self.examples, 6)), batch_size)
        random = generator(self.seed, RandomStream.CURRICULUM, step)
        return self.ranked[random.choice(pool_size, batch_size, replace=False)]
