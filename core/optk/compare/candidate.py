"""One variant's progress in a comparison: the search, then its best settings on fresh seeds."""

import math
from dataclasses import dataclass, field, replace

from optk.compare.chance import ChanceLevel
from optk.compare.pruning import Pruner
from optk.compare.search import Point, Scores, Search, best_point
from optk.compare.trial import Outcome, Trial, scores_by_step
from optk.compare.variants import Variant
from optk.tasks.task import Metric

_TIE_BREAK_WEIGHT = 1e-6


@dataclass(eq=False)
class Candidate:
    """A variant and the outcomes of its trials. `trials` and `seeds` are its budget."""

    variant: Variant
    search: Search
    metric: Metric
    steps: int  # of one run
    trials: int
    seeds: int
    chance: ChanceLevel | None = None
    tuning: dict[Point, Outcome] = field(default_factory=dict)
    finals: dict[int, Outcome] = field(default_factory=dict)  # by seed

    @property
    def scores(self) -> Scores:
        """The score of every point of the search so far, where higher is better.

        A tiny multiple of the loss breaks ties, as between models that always predict one class.
        """
        sign = 1 if self.metric.higher_is_better else -1
        scores = {}
        for point, outcome in self.tuning.items():
            value = self.value(outcome)
            loss = outcome.metrics.get("loss") or 0
            if value is None:
                scores[point] = -math.inf
            else:
                scores[point] = sign * value - _TIE_BREAK_WEIGHT * loss
        return scores

    @property
    def best(self) -> Trial:
        return self.trial(best_point(self.scores))

    def value(self, outcome: Outcome) -> float | None:
        return outcome.metrics.get(self.metric.name)

    def trial(self, point: Point, seed: int | None = None) -> Trial:
        seed = self.variant.recipe.seed if seed is None else seed
        return Trial(self.variant, self.search.values(point), seed)

    def pending_trials(self) -> list[Trial]:
        """Return the trials that can run now and have no outcome yet."""
        if point := self._next_point():
            trial = self.trial(point)
            return [replace(trial, pruner=self._pruner(trial))]
        if max(self.scores.values()) == -math.inf:  # every tuning trial diverged
            return []
        seeds = (self.variant.recipe.seed + number for number in range(1, self.seeds + 1))
        best = best_point(self.scores)
        return [self.trial(best, seed) for seed in seeds if seed not in self.finals]

    def record(self, trial: Trial, outcome: Outcome) -> None:
        if point := self._next_point():
            self.tuning[point] = outcome
        else:
            self.finals[trial.seed] = outcome

    def _next_point(self) -> Point | None:
        if len(self.tuning) >= self.trials:
            return None
        if self._is_stuck() and (point := self.search.distant_point(self.scores)):
            return point
        return self.search.next_point(self.scores)

    def _is_stuck(self) -> bool:
        """Whether some trials have run to their end, and none of them is better than chance."""
        finished = [outcome for outcome in self.tuning.values() if outcome.metrics]
        return bool(finished) and not any(map(self._has_learned, finished))

    def _has_learned(self, outcome: Outcome) -> bool:
        if self.chance is None:
            return bool(outcome.metrics)
        return self.chance.beaten_by(outcome.metrics)

    def _pruner(self, trial: Trial) -> Pruner | None:
        """A trial is judged only against its own variant's best, and only if that has learned."""
        leader = self.tuning[best_point(self.scores)] if self.tuning else None
        if leader is None or not self._has_learned(leader):
            return None
        curve = scores_by_step(leader.curve, self.metric.name)
        return Pruner(self.metric, curve, self.steps, trial.settings["warmup"])
