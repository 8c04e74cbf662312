"""The search for a variant's best settings: hill climbing on a grid, from a recipe's values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

type Point = tuple[int, ...]  # for every axis, an index into its values
# The score of every point tried so far. Higher is better. A diverged or pruned trial has -inf.
type Scores = Mapping[Point, float]

_LR, _WARMUP = 0, 1  # places among the axes
_DISTANT_STRIDE = 2  # places along an axis; for the default learning rates, a factor of four
# The names of an axis's two edges in results.json, unless they are "lowest" and "highest" NAME.
_EDGE_NAMES = {
    "lr": ("lowest rate", "highest rate"),
    "warmup": ("shortest warm-up", "longest warm-up"),
}


@dataclass(frozen=True)
class Axis:
    name: str
    values: tuple[float, ...]  # sorted; of two neighbours, the later one is tried first
    start: int  # an index into `values`


@dataclass(frozen=True)
class Search:
    axes: Sequence[Axis]  # the learning rate, the warm-up, and then the others by importance

    @property
    def start(self) -> Point:
        return tuple(axis.start for axis in self.axes)

    @property
    def searched(self) -> list[str]:
        return [axis.name for axis in self.axes if len(axis.values) > 1]

    def values(self, point: Point) -> dict[str, float]:
        return {axis.name: axis.values[index] for axis, index in zip(self.axes, point, strict=True)}

    def next_point(self, scores: Scores) -> Point | None:
        """Return an untried neighbour of the best point that still has one.

        The learning rate comes first, until the values on both sides of its best have been tried.
        That is checked again after the warm-up changes, since a longer one allows a higher rate.
        Then every other setting gets one trial, before any gets a second.
        """
        if not scores:
            return self.start
        ranked = sorted(scores, key=lambda point: (-scores[point], point[_LR]))
        best = ranked[0]
        tried = {(point[_LR], point[_WARMUP]) for point in scores}
        if all((point[_LR], point[_WARMUP]) in tried for point in self._along(best, _LR)):
            for axis in self._unvaried(scores):
                return self._along(best, axis)[0]
        all_diverged = scores[best] == -math.inf
        for point in ranked:
            for neighbour in self._neighbours(point):
                # If every trial has diverged, a higher learning rate alone cannot help.
                is_futile = all_diverged and neighbour == self._moved(point, {_LR: 1})
                if neighbour not in scores and not is_futile:
                    return neighbour
        return None

    def distant_point(self, scores: Scores) -> Point | None:
        """Return an untried point at a quarter of the first learning rate, or four times it, etc.

        This is for a search in which no trial has learned. Its scores are then mostly noise, and do
        not show whether the learning rate is too high or too low. The third such point has a much
        longer warm-up instead, since a short one can leave a transformer stuck at every rate.
        """
        diverged = [point[_LR] for point, score in scores.items() if score == -math.inf]
        too_high = min(diverged, default=math.inf)
        distances = range(_DISTANT_STRIDE, len(self.axes[_LR].values), _DISTANT_STRIDE)
        moves = [{_LR: sign * distance} for distance in distances for sign in (-1, 1)]
        moves.insert(2, {_WARMUP: _DISTANT_STRIDE})
        for move in moves:
            point = self._moved(self.start, move)
            if point and point not in scores and (move.get(_LR, 0) <= 0 or point[_LR] < too_high):
                return point
        return None

    def edges(self, scores: Scores) -> list[str]:
        """Name the edges of the tried values on which the best point lies. See `edge_names`.

        A value of 0 is not an edge, since nothing lies beyond it.
        """
        best, edges = self.values(best_point(scores)), []
        for name in self.searched:
            tried = [self.values(point)[name] for point in scores]
            lowest, highest = edge_names(name)
            if best[name] == max(tried):
                edges.append(highest)
            if best[name] == min(tried) and best[name] != 0:
                edges.append(lowest)
        return edges

    def not_reached(self, scores: Scores) -> list[str]:
        """Name the settings that the trials did not suffice to vary."""
        return [self.axes[axis].name for axis in self._unvaried(scores)]

    def _unvaried(self, scores: Scores) -> list[int]:
        return [
            number
            for number, axis in enumerate(self.axes)
            if len(axis.values) > 1 and len({point[number] for point in scores}) == 1
        ]

    def _neighbours(self, point: Point) -> Iterator[Point]:
        """One setting changes, or else the learning rate and one other, since those interact."""
        for axis in range(len(self.axes)):
            yield from self._along(point, axis)
        for axis in range(_LR + 1, len(self.axes)):
            for lr_move, move in ((1, 1), (-1, -1), (1, -1), (-1, 1)):
                if neighbour := self._moved(point, {_LR: lr_move, axis: move}):
                    yield neighbour

    def _along(self, point: Point, axis: int) -> list[Point]:
        return [moved for move in (1, -1) if (moved := self._moved(point, {axis: move}))]

    def _moved(self, point: Point, moves: Mapping[int, int]) -> Point | None:
        """Return the point after these moves, by axis, or None if it is off the grid."""
        moved = tuple(index + moves.get(axis, 0) for axis, index in enumerate(point))
        on_grid = all(0 <= moved[axis] < len(self.axes[axis].values) for axis in moves)
        return moved if on_grid else None


def best_point(scores: Scores) -> Point:
    return max(scores, key=scores.__getitem__)


def edge_names(setting: str) -> tuple[str, str]:
    """Return the names of a setting's lower and upper edge."""
    return _EDGE_NAMES.get(setting, (f"lowest {setting}", f"highest {setting}"))
