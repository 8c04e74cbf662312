"""Rank 0 decides, prepares and writes. The other ranks take their share of each step."""

import hashlib
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from torch import distributed as dist

from optk.data.order import Curriculum
from optk.errors import Diverged, InputError, RankLost
from optk.events import Job, Started, finish
from optk.recipe import Recipe
from optk.run.plan import Plan, make_plan
from optk.run.setup import make_trainer, make_workload
from optk.run.timing import time_plan
from optk.training import loop
from optk.training.checkpoints import Checkpoint, read_checkpoint
from optk.training.distributed import ranks
from optk.training.state import RunState

# Ranks wait in this group while one prepares data, which may take many hours.
_CONTROL_GROUP: ContextVar[dist.ProcessGroup | None] = ContextVar("control group", default=None)


@dataclass(frozen=True)
class _Assignment:
    recipe: Recipe  # with all of rank 0's automatic choices
    checkpoint: Path | None
    only_timing: bool  # a few steps, from which rank 0 chooses the run's length


def lead[Result](job: Job[Result]) -> Job[Result]:
    group = _CONTROL_GROUP.set(_new_control_group())
    try:
        result = yield from job
        ranks.all_gather(result, _CONTROL_GROUP.get())
        return result
    finally:
        _CONTROL_GROUP.reset(group)


def start_followers(
    plan: Plan, workload: loop.Workload, checkpoint: Checkpoint | None, only_timing: bool = False
) -> None:
    """Have the others make the same plan, from the cache that this rank has filled."""
    if group := _CONTROL_GROUP.get():
        path = checkpoint.path.absolute() if checkpoint else None
        ranks.all_gather(_Assignment(plan.recipe, path, only_timing), group)
        fingerprints = ranks.all_gather(_fingerprint(plan, workload), group)
        if different := [n for n, found in enumerate(fingerprints) if found != fingerprints[0]]:
            raise InputError(
                f"Rank {different[0]} finds other data than rank 0, or ranks it otherwise. "
                "Give all nodes the same files, and one OPTK_CACHE."
            )


def follow(stop: Event) -> Job[Any]:
    """Join each training that rank 0 starts, and return the result of rank 0's job."""
    group = _new_control_group()
    message: Any
    while isinstance(message := ranks.all_gather(None, group)[0], _Assignment):
        checkpoint = read_checkpoint(message.checkpoint) if message.checkpoint else None
        plan = finish(make_plan(message.recipe, checkpoint=checkpoint))
        workload = finish(make_workload(plan, checkpoint))
        ranks.all_gather(_fingerprint(plan, workload), group)
        if message.only_timing:
            finish(time_plan(plan, workload))
            continue
        trainer = finish(make_trainer(plan, checkpoint))
        state = checkpoint.state if checkpoint else RunState()
        yield Started(Path())
        try:
            finish(loop.train(trainer, workload, state, partial(trainer.snapshot, state), stop))
        except Diverged as error:  # as on every rank, and rank 0 says so
            raise RankLost(str(error)) from error
    return message


def _new_control_group() -> dist.ProcessGroup:
    group = dist.new_group(backend="gloo", timeout=timedelta(days=7))
    assert isinstance(group, dist.ProcessGroup)  # every rank is a member
    return group


def _fingerprint(plan: Plan, workload: loop.Workload) -> str:
    contents = [list(hashes) for hashes in plan.hashes.values()]
    decisive = contents, plan.steps, plan.start.architecture, plan.start.tokenizer.definition
    fingerprint = hashlib.sha256(repr(decisive).encode())
    fingerprint.update(
        workload.order.ranked.data if isinstance(workload.order, Curriculum) else b""
    )
    return fingerprint.hexdigest()
