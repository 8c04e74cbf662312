"""Pairs that need no labelling: a text is like itself, and unlike a text from another row.

A model that has never compared two texts does not learn to do so from a few hundred pairs. These
teach it, so that the real pairs only have to place the scale.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from optk.batch import Integers
from optk.data.tables.row import Row
from optk.recipe.tasks import ClassifySettings, RowTask, SimilaritySettings

_FEWEST_STANDARD_ERRORS = 2.6  # by which the correlation must differ from 0: a chance of 1%


@dataclass(frozen=True)
class MadeUpPairs:
    rows: Sequence[Row]
    share: float
    alike: Any  # the label of a text with itself
    unlike: Any

    @classmethod
    def of(
        cls, settings: RowTask, rows: Sequence[Row], ids: Mapping[str, Integers], share: float
    ) -> Self | None:
        """None unless the labels rise or fall with the share of tokens that both texts have."""
        if not (share and _has_two_ends(settings) and rows[0].pair is not None):
            return None
        overlaps = np.array([_overlap(ids[row.text], ids[row.pair or ""]) for row in rows])
        labels = np.array([row.label for row in rows])
        if not (overlaps.std() and labels.std()):
            return None
        correlation = np.corrcoef(overlaps, labels)[0, 1]
        if abs(correlation) * np.sqrt(len(rows) - 1) < _FEWEST_STANDARD_ERRORS:
            return None
        high, low = labels.max().item(), labels.min().item()
        return cls(rows, share, *((high, low) if correlation > 0 else (low, high)))

    def in_place_of(self, row: Row, random: np.random.Generator) -> Row:
        draw = random.random()
        if draw < self.share / 2:
            return replace(row, pair=row.text, label=self.alike)
        if draw < self.share:
            other = self.rows[int(random.integers(len(self.rows)))]
            if other.text != row.text and other.pair != row.pair:
                return replace(row, pair=other.pair, label=self.unlike)
        return row


def _has_two_ends(settings: RowTask) -> bool:
    if isinstance(settings, ClassifySettings):
        return len(settings.labels) == 2 and not settings.multi_label
    return isinstance(settings, SimilaritySettings)


def _overlap(first: Integers, second: Integers) -> float:
    return len(np.intersect1d(first, second)) / max(len(np.union1d(first, second)), 1)
