"""Working on parts of a micro-batch side by side, each on its own share of a CPU's cores.

Between the large matmuls a step has many small operations, which use a second core badly.
Two lanes keep both busy, and each keeps its tensors in its own cache.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from threading import Barrier

import numpy as np
import torch

from optk.batch import Example, count_tokens, equal_shares, micro_batches
from optk.model.architecture import Architecture
from optk.recipe.schema import TrainSettings

_FEWEST_TOKENS = 512  # in a lane; below that, one more gradient to add costs more than it gains


class Lanes:
    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count, "lane")
        threads, started = torch.get_num_threads(), Barrier(count)

        def take_share(_: int) -> None:
            torch.get_num_threads()  # a thread's first call would otherwise undo the next line
            torch.set_num_threads(max(threads // count, 1))
            started.wait()  # so that each call is on a thread of its own

        if count > 1:
            list(self._pool.map(take_share, range(count)))
            torch.set_num_threads(threads)  # the default for threads yet to come

    def share(self, examples: Sequence[Example], budget: int) -> tuple[list[list[Example]], bool]:
        """Parts for the budget, and whether lanes should run them.

        If the examples are few, or do not split evenly, all cores work on each micro-batch.
        """
        tokens = count_tokens(examples)
        if self.count > 1 and tokens >= _FEWEST_TOKENS * self.count:
            parts = equal_shares(examples, self.count * math.ceil(tokens / budget))
            if all(parts) and max(map(count_tokens, parts)) <= 1.15 * tokens / len(parts):
                return parts, True
        return list(micro_batches(examples, budget)), False

    def cut(self, examples: Sequence[Example]) -> list[list[Example]]:
        """A part for each lane, in which the examples keep their order."""
        ends = np.cumsum([len(example.tokens) for example in examples])
        if ends[-1] < _FEWEST_TOKENS * self.count:
            return [list(examples)]
        marks = np.arange(1, self.count) * ends[-1] / self.count
        edges = [0, *(abs(ends - mark).argmin() + 1 for mark in marks), len(examples)]
        return [list(examples[start:end]) for start, end in pairwise(edges) if start < end]

    def run[Result](self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        """The results in order. A lone job gets all cores."""
        if len(jobs) == 1:
            return [jobs[0]()]
        running = [self._pool.submit(job) for job in jobs]
        wait(running)  # also if one fails, so that none outlives its step
        return [future.result() for future in running]


def lanes_for(settings: TrainSettings, architecture: Architecture, device: torch.device) -> Lanes:
    is_plain = settings.compile is not True and settings.parallel == "ddp"
    possible = is_plain and device.type == "cpu" and architecture.norm != "batch"
    return _cached_lanes((settings.lanes or 1) if possible else 1, torch.get_num_threads())


@cache
def _cached_lanes(count: int, threads: int) -> Lanes:
    """Lanes are made once for a process, since each thread builds up its own kernels and heap."""
    return Lanes(count)
