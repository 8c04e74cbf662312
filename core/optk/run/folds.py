"""Cross-validation: a run for each fold, and an out-of-fold prediction for every row."""

from pathlib import Path
from statistics import fmean, stdev
from threading import Event
from typing import Any

from optk.errors import InputError, Stopped
from optk.events import Job, Note
from optk.recipe import Recipe, revise
from optk.run import training
from optk.run.folder import folder_for_runs
from optk.run.review.table import DEV_PREDICTIONS
from optk.storage import replacing, write_json

_NEVER = 10**15  # steps


def fold_recipes(recipe: Recipe, count: int) -> list[Recipe]:
    if recipe.extras.early_stopping:
        raise InputError("Early stopping would pick each model by its own fold. Remove it.")
    # Each fold scores its last model, since picking the best on the fold would flatter it.
    keys = {"data.folds": count, "train.eval_every": _NEVER}
    recipe = revise(recipe, keys)
    return [revise(recipe, {"data.fold": fold}) for fold in range(1, count + 1)]


def train(
    recipe: Recipe, count: int, out: Path | None, resume: bool, stop: Event
) -> Job[dict[str, Any]]:
    """Each fold has a run folder within `out`. With `resume`, a finished one trains no further."""
    recipes = fold_recipes(recipe, count)
    out = folder_for_runs(out, resume, f"{recipe.title}-folds", first="fold-1", noun="folds")
    yield Note(f"If this stops, the same command with `--out {out} --resume` resumes it.")
    summaries = []
    for fold, fold_recipe in enumerate(recipes, 1):
        if stop.is_set():
            raise Stopped
        yield Note(f"Fold {fold} of {count}.")
        summary = yield from training.train(fold_recipe, out / f"fold-{fold}", resume, stop)
        summaries.append(summary)
        if summary["data_hashes"]["train"].keys() != summaries[0]["data_hashes"]["train"].keys():
            raise InputError(
                f"The data changed between fold 1 and fold {fold}, so their rows do not add up. "
                "Start again in another folder."
            )
    tables = [Path(summary["run"], DEV_PREDICTIONS) for summary in summaries]
    _join_tables(tables, out / "out-of-fold.csv")
    scores = {name: [s["metrics"][name] for s in summaries] for name in summaries[0]["metrics"]}
    baselines = [summary["comparison"]["baselines"] for summary in summaries]
    result = {
        "run": str(out),
        "task": recipe.title,
        "metrics": {name: fmean(values) for name, values in scores.items()},
        "standard_deviations": {name: stdev(values) for name, values in scores.items()},
        "metric": summaries[0]["comparison"]["metric"],
        "baselines": {
            name: fmean(of_fold[name] for of_fold in baselines)
            for name in baselines[0]
            if all(name in of_fold for of_fold in baselines)
        },
        "folds": summaries,
    }
    write_json(out / "summary.json", result)
    return result


def _join_tables(paths: list[Path], out: Path) -> None:
    """The tables have one header. It ends with the column `fold`, and may span several lines."""
    tables = [path.read_bytes() for path in paths]
    header_size = tables[0].index(b",correct,fold\n") + len(b",correct,fold\n")
    with replacing(out) as scratch:
        scratch.write_bytes(b"".join([tables[0], *(table[header_size:] for table in tables[1:])]))
