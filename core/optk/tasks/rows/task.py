"""A task on rows: one linear layer on each sequence's summary, or on each word."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from torch import Tensor
from torch.nn import functional as F

from optk.batch import Batch
from optk.data.tables.rows import MAX_CHOICES
from optk.model.architecture import Architecture
from optk.model.network import Network
from optk.recipe.tasks import RowTask
from optk.tasks.fine_tuning import body_vectors, pooled_vectors
from optk.tasks.rows.examples import RowExamples
from optk.tasks.rows.source import read_row_source, reader_for
from optk.tasks.task import Inputs, Observation, Options, Task


def row_task(
    settings: RowTask,
    examples_class: type[RowExamples[Any]],
    loss: Callable[[Tensor, Batch], Tensor],
    keep: Callable[[Tensor], Tensor] = lambda logits: logits,
    options: Callable[[Tensor, Batch], tuple[Tensor, Tensor]] | None = None,
) -> Task:
    """`loss` sums over a batch's labels. `keep` reduces logits to what evaluation stores.

    `options` turns logits into what `Options.logits_and_targets` gives.
    """

    def logits(network: Network, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        architecture = network.architecture
        if settings.per_word:
            x, auxiliary = body_vectors(network, batch, batch.targets["label"].rows)
        else:
            x, auxiliary = pooled_vectors(network, batch)
        if settings.is_symmetric and architecture.both_orders:
            # As in GPT-1's paper, the vectors of the pair's two orders are added.
            x = x.view(len(batch.sequence_counts), -1, x.shape[1]).sum(1)
        return network.logits(x), auxiliary

    def losses(network: Network, batch: Batch) -> dict[str, Tensor]:
        scores, auxiliary = logits(network, batch)
        return {"label": loss(scores, batch)} | auxiliary

    def observe(network: Network, batch: Batch) -> Observation:
        scores, _ = logits(network, batch)
        return Observation({"label": loss(scores, batch)}, rows=keep(scores))

    def logits_and_targets(network: Network, batch: Batch) -> tuple[Tensor, Tensor]:
        assert options
        return options(logits(network, batch)[0], batch)

    def most(architecture: Architecture, max_length: int) -> int:
        return MAX_CHOICES if settings.head == "choice" else architecture.outputs

    # A run can watch any metric that the type of `metrics`, a list of a Literal, allows.
    (metric_literal,) = get_args(type(settings).model_fields["metrics"].annotation)
    return Task(
        read=partial(read_row_source, settings, examples_class),
        terms={"label": 1, "next_token": settings.lm_weight},
        losses=losses,
        observe=observe,
        metrics=tuple(dict.fromkeys([*settings.metrics, *get_args(metric_literal)])),
        inputs=Inputs(
            reader=lambda recipe: reader_for(settings, recipe.data, recipe.benchmark),
            encode=partial(examples_class.encode, settings),
        ),
        options=Options(logits_and_targets, most) if options else None,
    )


def cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    return F.cross_entropy(logits, batch.targets["label"].labels, reduction="sum")


def with_one_hot(logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    return logits, F.one_hot(batch.targets["label"].labels, logits.shape[1])
