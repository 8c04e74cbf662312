"""The one evaluation loop."""

from collections import Counter, defaultdict
from functools import partial

import numpy as np
import torch

from optk.batch import Example, count_targets, micro_batches, pack
from optk.data.order import Use, generator
from optk.events import Job, Progress
from optk.metrics.scores import Scores
from optk.model.network import Network
from optk.recipe import Recipe
from optk.tasks.task import Examples, Observation, Task, Totals
from optk.training.lanes import lanes_for


def evaluate(network: Network, task: Task, examples: Examples, recipe: Recipe) -> Job[Scores]:
    """Masks and pairs depend on an example's number alone, so any two evaluations compare."""
    assert recipe.train.token_budget
    network.eval()
    device = network.body.tokens.weight.device
    stream = (examples.example(i, generator(0, Use.EVALUATION, i)) for i in range(len(examples)))
    counts: Counter[str] = Counter()
    losses: dict[str, float] = defaultdict(float)
    correct: dict[str, float] = defaultdict(float)
    rows, done = [], 0
    lanes = lanes_for(recipe, network.architecture, device)
    for chosen in micro_batches(stream, recipe.train.token_budget):
        yield Progress("Evaluating", done, len(examples))
        jobs = [partial(_observe, network, task, part, device) for part in lanes.cut(chosen)]
        for seen in lanes.run(jobs):
            for sums, parts in ((losses, seen.losses), (correct, seen.correct)):
                for term, value in parts.items():
                    sums[term] += value.item()
            if seen.rows is not None:
                rows.append(seen.rows.cpu().numpy())
        counts.update(count_targets(chosen))
        done += len(chosen)
    yield Progress("Evaluating", done, len(examples))
    means = {term: total / counts[term] for term, total in losses.items() if counts[term]}
    totals = Totals(
        loss=sum(task.terms[term] * mean for term, mean in means.items()) if means else np.nan,
        losses=means,
        accuracies={term: 100 * correct[term] / counts[term] for term in correct if counts[term]},
        rows=np.concatenate(rows or [np.zeros(0)], dtype=np.float64),
    )
    return examples.score(totals)


@torch.inference_mode()
def _observe(
    network: Network, task: Task, examples: list[Example], device: torch.device
) -> Observation:
    return task.observe(network, pack(examples, device))
