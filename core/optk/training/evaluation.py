"""The one evaluation loop."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from optk.batch import Example, count_targets, micro_batches, pack
from optk.data.order import RandomStream, generator
from optk.events import Job, Progress
from optk.metrics.scores import Scores
from optk.model.network import Network
from optk.recipe.schema import TrainSettings
from optk.tasks.task import Examples, Task, Totals
from optk.training.distributed import ranks
from optk.training.lanes import lanes_for


def evaluate(
    network: Network, task: Task, examples: Examples, settings: TrainSettings
) -> Job[Scores]:
    """Score all examples. Masks and pairs depend only on an example's index, so scores compare."""
    return examples.score((yield from totals_of(network, task, examples, settings)))


def totals_of(
    network: Network,
    task: Task,
    examples: Examples,
    settings: TrainSettings,
    alone: bool = False,
    indices: Sequence[int] | None = None,
) -> Job[Totals]:
    """Of all examples, or those at `indices`. The ranks share the work, unless one is `alone`."""
    assert settings.token_budget
    if network.training:  # going through all modules would slow a single prediction
        network.eval()
    device = network.body.tokens.weight.device
    indices = range(len(examples)) if indices is None else indices
    stream = (examples.example(i, generator(0, RandomStream.EVALUATION, i)) for i in indices)
    rank_count = 1 if alone else ranks.size()
    counts: Counter[str] = Counter()
    losses: dict[str, float] = defaultdict(float)
    correct: dict[str, float] = defaultdict(float)
    rows: list[NDArray[Any]] = []
    done = 0
    lanes = lanes_for(settings, network.architecture, device)
    batches = micro_batches(stream, settings.token_budget)
    while batch_of_rank := list(islice(batches, rank_count)):  # a micro-batch for each rank
        yield Progress("Evaluating", done, len(indices))
        # Under FSDP every rank must run, so a spare one repeats a micro-batch that is not counted.
        parts = lanes.cut(batch_of_rank[ranks.rank() % len(batch_of_rank)])
        local = lanes.run([partial(_observe, network, task, part, device) for part in parts])
        gathered = [local] if alone else ranks.all_gather(local)
        for chosen, observed in zip(batch_of_rank, gathered, strict=False):
            for part_losses, part_correct, part_rows in observed:
                for sums, values in ((losses, part_losses), (correct, part_correct)):
                    for term, value in values.items():
                        sums[term] += value
                rows += [] if part_rows is None else [part_rows]
            counts.update(count_targets(chosen))
            done += len(chosen)
    yield Progress("Evaluating", done, len(indices))
    means = {term: total / counts[term] for term, total in losses.items() if counts[term]}
    return Totals(
        loss=sum(task.terms[term] * mean for term, mean in means.items()) if means else np.nan,
        losses=means,
        accuracies={term: 100 * correct[term] / counts[term] for term in correct if counts[term]},
        rows=np.concatenate(rows or [np.zeros(0)], dtype=np.float64),
    )


@torch.no_grad()
def _observe(
    network: Network, task: Task, examples: list[Example], device: torch.device
) -> tuple[dict[str, float], dict[str, float], NDArray[Any] | None]:
    seen = task.observe(network, pack(examples, device, network.architecture.hidden))
    losses, correct = (
        {k: v.item() for k, v in sums.items()} for sums in (seen.losses, seen.correct)
    )
    return losses, correct, None if seen.rows is None else seen.rows.cpu().numpy()
