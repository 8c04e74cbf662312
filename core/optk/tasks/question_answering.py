"""Extractive question answering: a start score and an end score for each token."""

import torch
from torch import Tensor
from torch.nn import functional as F

from optk.batch import Batch
from optk.data.tokenizer import BERT_TOKENS, GPT_TASK_TOKENS
from optk.model.network import Network
from optk.recipe import Recipe
from optk.recipe.schema import SquadSettings
from optk.tasks.question_source import read_question_source
from optk.tasks.task import Metric, Observation, Task


def span_logits(network: Network, batch: Batch) -> Tensor:
    """[examples, longest, 2]: start and end scores, and -inf past each example's end."""
    return _by_example(network.heads["span"](network.body(batch)), batch, -torch.inf)


def best_spans(logits: Tensor, in_context: Tensor, max_answer: int) -> Tensor:
    """[examples, 3]: the score, first and last position of the best span in each context."""
    start, end = logits.masked_fill(~in_context[..., None], -torch.inf).unbind(-1)
    width = min(max_answer, end.shape[1])
    ends = F.pad(end, (0, width - 1), value=-torch.inf).unfold(1, width, 1)
    score, place = (start[..., None] + ends).flatten(1).max(1)  # over [first, last - first]
    first = place // width
    return torch.stack([score, first, first + place % width], dim=1)


def _by_example(values: Tensor, batch: Batch, fill: float) -> Tensor:
    lengths = batch.lengths[: batch.examples]
    real = slice(int(lengths.sum()))
    table = values.new_full((batch.examples, int(lengths.max()), *values.shape[1:]), fill)
    return table.index_put((batch.sequences[real], batch.positions[real]), values[real])


def _span_losses(logits: Tensor, batch: Batch) -> dict[str, Tensor]:
    losses = {}
    for term, scores in zip(("start", "end"), logits.unbind(-1), strict=True):
        rows, labels = batch.targets[term]
        losses[term] = F.cross_entropy(scores[batch.sequences[rows]], labels, reduction="sum")
    return losses


def _observe(network: Network, batch: Batch, recipe: Recipe) -> Observation:
    assert isinstance(recipe.task, SquadSettings)
    logits = span_logits(network, batch)
    second = _by_example(batch.segments.bool(), batch, False)
    in_context = second & F.pad(second[:, 1:], (0, 1))  # all of segment 1 but its closing token
    spans = best_spans(logits, in_context, recipe.task.max_answer)
    return Observation(_span_losses(logits, batch), rows=spans)


QUESTION_ANSWERING = Task(
    read=read_question_source,
    special_tokens={"bert": BERT_TOKENS, "gpt": GPT_TASK_TOKENS},
    heads=("span",),
    terms={"start": 0.5, "end": 0.5},
    losses=lambda network, batch: _span_losses(span_logits(network, batch), batch),
    observe=_observe,
    watched=Metric("f1", higher_is_better=True),
)
