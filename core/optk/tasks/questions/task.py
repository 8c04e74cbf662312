"""Extractive question answering: a start score and an end score for each token."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from optk.batch import Batch
from optk.data.tables.questions import QuestionReader
from optk.model.network import Network
from optk.recipe.tasks import QuestionSettings
from optk.tasks.fine_tuning import body_vectors
from optk.tasks.questions.source import encode_questions, read_question_source
from optk.tasks.task import Inputs, Observation, Options, Task


def span_logits(network: Network, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
    """[examples, longest, 2]: start and end scores, and -inf past each example's end."""
    x, auxiliary = body_vectors(network, batch, None)
    return _by_example(network.logits(x), batch, -torch.inf), auxiliary


def best_spans(logits: Tensor, in_context: Tensor, max_answer: int) -> Tensor:
    """[examples, 3]: the score, first and last position of the best span in each context."""
    start, end = logits.masked_fill(~in_context[..., None], -torch.inf).unbind(-1)
    width = min(max_answer, end.shape[1])
    ends = F.pad(end, (0, width - 1), value=-torch.inf).unfold(1, width, 1)
    score, place = (start[..., None] + ends).flatten(1).max(1)  # over [first, last - first]
    first = place // width
    return torch.stack([score, first, first + place % width], dim=1)


def _by_example(values: Tensor, batch: Batch, fill: float) -> Tensor:
    """From [tokens, ...] to [examples, longest, ...], padded with `fill`."""
    lengths = batch.lengths[: len(batch.sequence_counts)]
    real = slice(int(lengths.sum()))
    table = values.new_full((len(lengths), int(lengths.max()), *values.shape[1:]), fill)
    return table.index_put((batch.sequences[real], batch.positions[real]), values[real])


def _ends(logits: Tensor, batch: Batch) -> Iterator[tuple[str, Tensor, Tensor]]:
    """For the start and for the end: each labelled example's scores, and the right position."""
    for term, scores in zip(("start", "end"), logits.unbind(-1), strict=True):
        rows, labels = batch.targets[term]
        yield term, scores[batch.sequences[rows]], labels


def _span_losses(logits: Tensor, batch: Batch) -> dict[str, Tensor]:
    return {
        term: F.cross_entropy(scores, labels, reduction="sum")
        for term, scores, labels in _ends(logits, batch)
    }


def _logits_and_targets(network: Network, batch: Batch) -> tuple[Tensor, Tensor]:
    _, scores, labels = zip(*_ends(span_logits(network, batch)[0], batch), strict=True)
    return torch.cat(scores), F.one_hot(torch.cat(labels), scores[0].shape[1])


def _losses(network: Network, batch: Batch) -> dict[str, Tensor]:
    logits, auxiliary = span_logits(network, batch)
    return _span_losses(logits, batch) | auxiliary


def _observe(max_answer: int, network: Network, batch: Batch) -> Observation:
    """Each window's best span, the log of its probability, and the score of "no answer"."""
    logits, _ = span_logits(network, batch)
    second = _by_example(batch.segments.bool(), batch, False)
    in_context = second & F.pad(second[:, 1:], (0, 1))  # all of segment 1 but its closing token
    spans = best_spans(logits, in_context, max_answer)
    summaries = network.summary_rows(batch)
    summary = logits[batch.sequences[summaries], batch.positions[summaries]]
    likelihood = spans[:, 0] - logits.logsumexp(1).sum(-1)
    rows = torch.column_stack([spans, likelihood, summary.sum(-1)])
    return Observation(_span_losses(logits, batch), rows=rows)


def question_answering(settings: QuestionSettings) -> Task:
    tuned = ("best_f1", "best_exact_match") if settings.allows_no_answer else ()
    return Task(
        read=partial(read_question_source, settings),
        terms={"start": 0.5, "end": 0.5, "next_token": settings.lm_weight},
        losses=_losses,
        observe=partial(_observe, settings.longest_answer),
        metrics=(*tuned, "f1", "exact_match", "loss"),
        inputs=Inputs(
            lambda recipe: QuestionReader(recipe.data), partial(encode_questions, settings)
        ),
        options=Options(_logits_and_targets, lambda _, max_length: max_length),
    )
