"""Whether a ranking holds when the same variants are tuned and scored at other run lengths."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

_MAX_PAIRS_NAMED = 3


def reversals(lengths: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Return the pairs of variants of which each outranks the other at some length.

    A tie outranks nobody, and a variant without a rank comes last.
    """
    ranks = _ranks(lengths)
    return [
        [first, second]
        for first, second in combinations(ranks[0], 2)
        if any(rank[first] < rank[second] for rank in ranks)
        and any(rank[first] > rank[second] for rank in ranks)
    ]


def verdict_on_lengths(lengths: Sequence[Mapping[str, Any]]) -> str:
    if pairs := reversals(lengths):
        named = "; ".join(" and ".join(pair) for pair in pairs[:_MAX_PAIRS_NAMED])
        rest = len(pairs) - _MAX_PAIRS_NAMED
        more = f"; {rest} more pair(s)" if rest > 0 else ""
        return f"The ranking depends on the run's length. These swap places: {named}{more}."
    first, *others = _ranks(lengths)
    if all(ranks == first for ranks in others):
        return "The ranking is the same at every length."
    return "No two variants swap places between lengths, though not all keep their rank."


def _ranks(lengths: Sequence[Mapping[str, Any]]) -> list[dict[str, float]]:
    return [
        {standing["name"]: standing["rank"] or math.inf for standing in length["ranking"]}
        for length in lengths
    ]
