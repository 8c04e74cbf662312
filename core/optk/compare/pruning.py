"""Ending a tuning trial early, once it is too far behind its variant's best trial to catch up."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from optk.tasks.task import Metric

_FIRST_CHECK = 0.25  # as a fraction of the run
_NOISE = 0.03  # a gap below this fraction of the score may be the noise of one evaluation


@dataclass(frozen=True)
class Pruner:
    """Judges one trial against the best finished trial so far, the *leader*.

    Trials change places while the learning rate decays, so merely being behind is not enough.
    """

    metric: Metric
    leader: Mapping[int, float]  # its dev score by step
    steps: int  # the length of the run
    warmup: float  # the judged trial's, as a fraction of the run

    def is_hopeless(self, scores: Mapping[int, float]) -> bool:
        """Whether a trial with these dev scores so far, by step, should end now."""
        if not scores or not self.leader:
            return False
        step = max(scores)
        is_too_early = step < max(_FIRST_CHECK, self.warmup) * self.steps
        if is_too_early or step / 2 < min(self.leader) or step >= self.steps:
            return False
        sign = 1 if self.metric.higher_is_better else -1  # so that higher is better below
        leader = [sign * score for score in self.leader.values()]
        at_half, now = np.interp([step / 2, step], list(self.leader), leader)
        best = max(sign * score for score in scores.values())
        needs_twice_the_steps = best < at_half
        # This spares a trial on a plateau, which it may yet leave before the leader did.
        gap_exceeds_leaders_gain = now - best > max(max(leader) - now, _NOISE * abs(now))
        # A leader that overfits ends below its own peak, and may still be overtaken.
        return bool(needs_twice_the_steps and gap_exceeds_leaders_gain and best < leader[-1])
