"""From `train.minutes` to a number of steps."""

from optk.errors import InputError
from optk.events import Job, Note, Progress
from optk.recipe import Recipe, revise
from optk.run.distributed import team
from optk.run.plan import DEFAULT_EVALUATIONS, make_plan
from optk.run.setup import make_workload
from optk.run.timing import Timing, time_plan

_LONG_RUN = 10**6  # steps; the trial is planned as a long run, which a GPU compiles for


def fit_to_minutes(recipe: Recipe) -> Job[Recipe]:
    """The recipe with its steps chosen. From then on, no part of the run depends on the clock."""
    minutes = recipe.train.minutes
    if not minutes or recipe.train.steps:
        return recipe
    # A curriculum's first steps may be its shortest, so the trial has none.
    trial = revise(recipe, recipe.keys_for_steps(_LONG_RUN), {"extras.curriculum": False})
    plan = yield from _without_notes(make_plan(trial))
    workload = yield from make_workload(plan)
    team.start_followers(plan, workload, checkpoint=None, only_timing=True)
    timing = yield from time_plan(plan, workload)
    steps = steps_within(60 * minutes, timing, recipe.train.eval_every)
    if steps < 1:
        raise InputError(
            f"train.minutes is {minutes:g}, but a step takes {timing.step_seconds:.2g} s here, and "
            f"an evaluation {timing.evaluation_seconds:.2g} s. Give more minutes, or evaluate less "
            "with data.max_dev or train.eval_every."
        )
    yield Note(
        f"A step takes {timing.step_seconds:.2g} s, so {steps:,} fit in {minutes:g} minutes."
    )
    # The run must be compiled as its trial was, however many steps it has.
    return revise(
        recipe, recipe.keys_for_steps(steps), {"train.compile": plan.recipe.train.compile}
    )


def steps_within(seconds: float, timing: Timing, eval_every: int | None) -> int:
    step, evaluation = timing
    if eval_every is None:
        return int((seconds - DEFAULT_EVALUATIONS * evaluation) / step)
    # The last step is evaluated too.
    return int((seconds - evaluation) / (step + evaluation / eval_every))


def _without_notes[Result](job: Job[Result]) -> Job[Result]:
    """The run itself will say the same."""
    while True:
        try:
            event = next(job)
        except StopIteration as end:
            result: Result = end.value
            return result
        if isinstance(event, Progress):
            yield event
