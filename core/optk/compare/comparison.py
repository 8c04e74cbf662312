"""Running a comparison. Every finished trial is saved in its folder, so that it can be resumed."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from optk.compare.candidate import Candidate
from optk.compare.chance import find_chance_level
from optk.compare.results import write_results
from optk.compare.search import Search
from optk.compare.space import search_space
from optk.compare.stored import (
    STUDY_FILE,
    input_hashes,
    resumed_study,
    saved_outcome,
    study_record,
    trial_file_name,
)
from optk.compare.study import Study
from optk.compare.trial import Outcome, PlanCache, Trial
from optk.compare.workers import Submit, count_workers, workers
from optk.errors import InputError, RunError
from optk.events import Job, Note, Progress, Tried
from optk.optim.rules import find_optimizer
from optk.run.diagnostics import training_hours
from optk.run.folder import RunFolder, new_run_folder
from optk.run.plan import Plan
from optk.run.resuming import check_same_data
from optk.storage import is_run_folder, read_json, write_json, write_text
from optk.tasks.task import watched_metric


def dry_run(study: Study) -> Job[dict[str, Any]]:
    """Prepare the data and report the planned runs, without training."""
    candidates, plans = yield from _prepare_candidates(study, PlanCache())
    variants = [
        {
            "name": candidate.variant.label,
            "parameters": plan.parameters,
            "steps": plan.steps,
            "first_lr": candidate.search.values(candidate.search.start)["lr"],
            "searched": candidate.search.searched,
        }
        for candidate, plan in zip(candidates, plans, strict=True)
    ]
    return {"metric": candidates[0].metric.name, "runs": study.runs, "variants": variants}


def compare(
    study: Study,
    out: Path | None = None,
    resume: bool = False,
    processes: int | None = None,
    prepare: Callable[[], None] | None = None,
) -> Job[dict[str, Any]]:
    """Tune and score every variant, write the results, and return them.

    `prepare` is called in every new worker process, before its first trial.
    """
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the comparison to resume.")
    stored_study = read_json(out / STUDY_FILE) if out and (out / STUDY_FILE).is_file() else None
    if stored_study and not resume:
        raise InputError(f"{out} holds another comparison. Choose another --out, or add --resume.")
    if stored_study:
        study = resumed_study(study, stored_study)
    elif out and is_run_folder(out):
        raise InputError(f"{out} holds a single run, not a comparison. Choose another --out.")
    elif out:
        RunFolder(out).check_unused()
    plan_cache = PlanCache()
    candidates, plans = yield from _prepare_candidates(study, plan_cache)
    if stored_study:
        check_same_data(stored_study["data"], plans[0].hashes, "start a new comparison")
    folder = RunFolder(out) if out else new_run_folder("comparison")
    with folder.claimed():
        write_json(folder.path / STUDY_FILE, study_record(study, plans[0].hashes))
        (folder.path / "trials").mkdir(exist_ok=True)
        max_parallel_trials = len(candidates) * study.seeds
        worker_count = min(processes or min(map(count_workers, plans)), max_parallel_trials)
        yield Note(_announcement(study, plans, worker_count, folder.path))
        inputs = {
            candidate.variant.label: input_hashes(plan, candidate.variant.recipe.optimizer)
            for candidate, plan in zip(candidates, plans, strict=True)
        }

        def outcome_path(trial: Trial) -> Path:
            name = trial_file_name(trial, study.recipe, inputs[trial.variant.label])
            return folder.path / "trials" / name

        try:
            with workers(
                worker_count, plan_cache, plans[0].device.type == "cuda", prepare
            ) as submit:
                yield from _run_trials(candidates, submit, worker_count, outcome_path)
        except BrokenProcessPool as error:
            raise RunError(
                "A worker process died, perhaps out of memory. Resume with fewer workers: "
                f"--nproc 1 --out {folder.path} --resume"
            ) from error
        return write_results(folder.path, candidates, plans[0], study.baseline)


def _prepare_candidates(
    study: Study, plan_cache: PlanCache
) -> Job[tuple[list[Candidate], list[Plan]]]:
    """Prepare each variant's data, and check that all are scored in the same way."""
    for variant in study.variants:
        find_optimizer(variant.recipe.optimizer)
    candidates, plans, setups = [], [], []
    for variant in study.variants_at_all_lengths:
        plan = yield from plan_cache.of(variant.recipe)
        eval_plan = yield from plan_cache.of(variant.eval_recipe or variant.recipe)
        if eval_plan.splits.dev is None:
            raise InputError("A comparison needs dev data. Give --dev, or raise data.holdout.")
        setups.append(_evaluation_setup(eval_plan))
        differences = [key for key, value in setups[0].items() if setups[-1][key] != value]
        if differences:
            raise InputError(
                f"{variant.name} and {study.variants[0].name} differ in their {differences[0]}, "
                "so their scores would not compare."
            )
        candidate = Candidate(
            variant,
            Search(search_space(variant, plan.steps)),
            watched_metric(eval_plan.task, variant.recipe),
            plan.steps,
            study.trials,
            study.seeds,
            find_chance_level(eval_plan.splits),
        )
        candidates.append(candidate)
        plans.append(plan)
    return candidates, plans


def _evaluation_setup(eval_plan: Plan) -> dict[str, object]:
    """Return what must be equal for two scores to be comparable. The keys appear in messages."""
    assert eval_plan.splits.dev is not None
    recipe, hashes = eval_plan.recipe, eval_plan.hashes
    return {
        "task": recipe.title,
        "metric": watched_metric(eval_plan.task, recipe),
        "vocabulary": recipe.task.pretraining and eval_plan.start.tokenizer.definition,
        "dev data": (
            list(hashes["dev"] or hashes["train"]),
            eval_plan.splits.dev.counts()["examples"],
        ),
        "held-out part": eval_plan.source.dev_fingerprint(),
    }


def _run_trials(
    candidates: Sequence[Candidate],
    submit: Submit,
    worker_count: int,
    outcome_path: Callable[[Trial], Path],
) -> Job[None]:
    """Keep the workers busy until no trial is left. A saved outcome is read, not run again."""
    running: dict[Future[Outcome], tuple[Candidate, Trial]] = {}
    total = sum(candidate.trials + candidate.seeds for candidate in candidates)
    while True:
        finished = sum(len(candidate.tuning) + len(candidate.finals) for candidate in candidates)
        yield Progress("Trials", min(finished, total - 1), total)
        # A variant's tuning trials run one after another. The variants with the most of them left
        # go first, so that no worker sits idle at the end.
        waiting = [
            (candidate, trial)
            for candidate in sorted(candidates, key=lambda candidate: len(candidate.tuning))
            for trial in candidate.pending_trials()
            if (candidate, trial) not in running.values()
        ]
        # Fresh runs go seed by seed, so that the runs of a pair are timed under a similar load.
        waiting.sort(key=lambda pair: pair[1].seed)
        saved = (
            (candidate, trial, outcome)
            for candidate, trial in waiting
            if (outcome := saved_outcome(outcome_path(trial), trial))
        )
        if first_saved := next(saved, None):
            yield _record(*first_saved)
        elif waiting and len(running) < worker_count:
            candidate, trial = waiting[0]
            running[submit(trial)] = candidate, trial
        elif running:
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                candidate, trial = running.pop(done)
                write_text(outcome_path(trial), done.result().model_dump_json())
                yield _record(candidate, trial, done.result())
        else:
            yield Progress("Trials", total, total)
            return


def _record(candidate: Candidate, trial: Trial, outcome: Outcome) -> Tried:
    """Record an outcome, and return the event that reports it."""
    candidate.record(trial, outcome)
    is_tuning = trial.seed == candidate.variant.recipe.seed
    return Tried(
        variant=candidate.variant.label,
        lr=trial.settings["lr"],
        warmup=trial.settings["warmup"],
        settings=trial.own_settings,
        fresh_seed=None if is_tuning else trial.seed,
        metric=candidate.metric.name,
        value=candidate.value(outcome),
        pruned=outcome.pruned,
        best=candidate.best == trial,
    )


def _announcement(study: Study, plans: Sequence[Plan], worker_count: int, out: Path) -> str:
    hours = sum(map(training_hours, plans)) * (study.trials + study.seeds)
    estimate = f" That will take roughly {hours:,.0f} hour(s) here." if hours >= 1 else ""
    steps = [plan.steps for plan in plans]
    length = f"{steps[0]:,}" if len(set(steps)) == 1 else f"{min(steps):,} to {max(steps):,}"
    return (
        f"Up to {study.runs:,} runs of {length} steps, {worker_count} at a time."
        f"{estimate} If this stops, the same command with `--out {out} --resume` resumes it."
    )
