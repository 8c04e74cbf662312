"""Examples, and the flat, padding-free batch that the model reads."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

type Integers = NDArray[np.integer[Any]]


class Targets(NamedTuple):
    """What one loss term reads in one example: a label for each of these positions."""

    positions: Integers
    labels: NDArray[Any]  # integers, or floats of any shape [positions, ...]


NO_TARGETS = Targets(np.zeros(0, np.int64), np.zeros(0, np.int64))


class BatchTargets(NamedTuple):
    """What one loss term reads in a batch: a label for each of these rows."""

    rows: Tensor
    labels: Tensor


class Visibility(NamedTuple):
    """Within its sequence, a row sees the rows whose rank is at most its own horizon."""

    rank: Tensor  # [tokens]
    horizon: Tensor  # [tokens]


@dataclass(frozen=True)
class Example:
    """One sequence, or a few that one loss compares.

    All examples in a batch name the same terms, if need be with no targets.
    """

    tokens: Integers
    targets: Mapping[str, Targets]
    second_segment: int | None = None  # the position at which segment 1 starts
    joined: tuple["Example", ...] = ()  # the sequences that make up `tokens`, if several
    query_token: int | None = None  # stands for a target in two-stream attention


def join(sequences: Sequence[Example], targets: Mapping[str, Targets]) -> Example:
    if len(sequences) == 1:
        return Example(sequences[0].tokens, targets, sequences[0].second_segment)
    return Example(np.concatenate([s.tokens for s in sequences]), targets, None, tuple(sequences))


@dataclass(frozen=True)
class Batch:
    """Sequences laid end to end. After the examples may come one filler that no loss reads."""

    tokens: Tensor  # [tokens]
    positions: Tensor  # [tokens], within the sequence
    segments: Tensor  # [tokens]
    sequences: Tensor  # [tokens], the sequence that each token belongs to
    lengths: Integers  # [sequences], on the host so that reading them never waits for a GPU
    sequence_counts: Integers  # [examples], the number of sequences in each
    targets: Mapping[str, BatchTargets]
    query_token: int | None = None  # that of its examples
    visibility: Visibility | None = None  # None: the model alone decides what a token sees

    def without_filler(self) -> "Batch":
        lengths = self.lengths[: self.sequence_counts.sum()]
        real = slice(lengths.sum())
        return replace(
            self,
            tokens=self.tokens[real],
            positions=self.positions[real],
            segments=self.segments[real],
            sequences=self.sequences[real],
            lengths=lengths,
        )


def pack(examples: Sequence[Example], device: torch.device, width: int = 768) -> Batch:
    """Lay examples end to end, for a model of this width."""
    parts = [part for example in examples for part in example.joined or (example,)]
    sizes = np.array([len(example.joined) or 1 for example in examples])
    runs = [part.tokens for part in parts]
    if filler := filler_tokens(sum(map(len, runs)), width):
        runs.append(np.zeros(filler, np.int64))
    lengths = np.array([len(run) for run in runs])
    starts = np.cumsum(lengths) - lengths
    sequences = np.repeat(np.arange(len(runs)), lengths)
    positions = np.arange(len(sequences)) - starts[sequences]
    positions[sequences == len(parts)] = 0  # the filler may be longer than the model's context
    segments = np.zeros_like(positions)
    for part, start in zip(parts, starts, strict=False):
        if part.second_segment is not None:
            segments[start + part.second_segment : start + len(part.tokens)] = 1

    def tensor(*arrays: NDArray[Any]) -> Tensor:
        dtype = np.float32 if arrays[0].dtype.kind == "f" else np.int64
        return on_device(np.concatenate(arrays, dtype=dtype), device)

    def gather(term: str) -> BatchTargets:
        example_starts = starts[np.cumsum(sizes) - sizes]
        rows, labels = [], []
        for example, start in zip(examples, example_starts, strict=True):
            rows.append(start + example.targets[term].positions)
            labels.append(example.targets[term].labels)
        return BatchTargets(tensor(*rows), tensor(*labels))

    return Batch(
        tokens=tensor(*runs),
        positions=tensor(positions),
        segments=tensor(segments),
        sequences=tensor(sequences),
        lengths=lengths,
        sequence_counts=sizes,
        targets={term: gather(term) for term in examples[0].targets},
        query_token=examples[0].query_token,
    )


def on_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy through pinned memory, so that the host does not wait for a GPU."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def filler_tokens(tokens: int, width: int) -> int:
    """How many filler tokens round a batch up to one of a few sizes.

    Matmul libraries build a kernel for each shape, so only 64 sizes between two powers of two are
    used. A narrow model gets 16, since building its kernels takes longer than a whole step.
    """
    is_narrow = width <= 256 and tokens > 256
    significant_bits = 5 if is_narrow else 7
    multiple = 1 << max(tokens.bit_length() - significant_bits, 0)
    return -tokens % multiple


def micro_batches(examples: Iterable[Example], token_budget: int) -> Iterator[list[Example]]:
    """Cut examples, in order, into lists within the budget. A longer example goes alone."""
    chosen: list[Example] = []
    tokens = 0
    for example in examples:
        if chosen and tokens + len(example.tokens) > token_budget:
            yield chosen
            chosen, tokens = [], 0
        chosen.append(example)
        tokens += len(example.tokens)
    if chosen:
        yield chosen


def count_targets(examples: Iterable[Example]) -> Counter[str]:
    """The number that each loss term's sum is divided by."""
    counts: Counter[str] = Counter()
    for example in examples:
        for term, targets in example.targets.items():
            counts[term] += len(targets.labels)
    return counts


def equal_shares(examples: Sequence[Example], count: int) -> list[list[Example]]:
    """Split into parts with about equal tokens. Longest first, each joins the smallest part."""
    parts: list[list[Example]] = [[] for _ in range(count)]
    loads = [0] * count
    for example in sorted(examples, key=lambda example: -len(example.tokens)):
        smallest = loads.index(min(loads))
        parts[smallest].append(example)
        loads[smallest] += len(example.tokens)
    return parts


def count_tokens(examples: Iterable[Example]) -> int:
    return sum(len(example.tokens) for example in examples)
