"""What a comparison keeps in its folder in order to resume: its recipe, and finished trials."""

import hashlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optk.compare.study import Study
from optk.compare.trial import Outcome, Trial, scores_by_step
from optk.data.files.opening import digest
from optk.metrics.answer_metrics import SQUAD
from optk.model.folder import ModelFolder
from optk.optim.rules import find_class
from optk.recipe import Recipe
from optk.recipe.keys import flatten
from optk.recipe.loading import stored_recipe
from optk.recipe.optimizers import OptimizerSettings
from optk.recipe.paths import with_absolute_paths
from optk.run.plan import Plan
from optk.run.resuming import free_keys, resumed_recipe
from optk.storage import read_json
from optk.tasks.questions.examples import answer_metric_of
from optk.tasks.task import Hashes

STUDY_FILE = "comparison.json"
_FORMAT_VERSION = 2
# Version 1 searched only the learning rate and the warm-up. With this space, the search asks for
# the trials that such a folder holds.
_VERSION_1_SEARCH: dict[str, Any] = {"gamma": [], "beta1": [], "beta2": [], "weight_decay": []}


def study_record(study: Study, data: Hashes) -> dict[str, Any]:
    return {"format_version": _FORMAT_VERSION, "recipe": study.recipe.model_dump(), "data": data}


def resumed_study(study: Study, record: Mapping[str, Any]) -> Study:
    """Check a study against the stored one, whose split it keeps.

    It keeps the stored search space too, unless its own recipe gives one.
    """
    stored = with_absolute_paths(stored_recipe(record["recipe"]))
    resumed_recipe(with_absolute_paths(study.recipe), stored, single_run=False)
    if stored.data.rules != study.recipe.data.rules:
        study = study.revised({"data.rules": stored.data.rules})
    search = _VERSION_1_SEARCH if record["format_version"] == 1 else stored.optimizer.search
    if search and not study.recipe.optimizer.search:
        study = study.revised({"optimizer.search": search})
    return study


def saved_outcome(path: Path, trial: Trial) -> Outcome | None:
    """Return the outcome in a trial's file, unless the trial must be run."""
    if not path.is_file():
        return None
    outcome, pruner = Outcome.model_validate(read_json(path)), trial.pruner
    if not outcome.pruned:
        return outcome
    # In another search space, the better trial that ended this one may not be there.
    if pruner and pruner.is_hopeless(scores_by_step(outcome.curve, pruner.metric.name)):
        return outcome
    return None


def trial_file_name(trial: Trial, base: Recipe, inputs: object) -> str:
    """Name a trial's file by a hash of everything that affects its outcome."""
    recipes = [
        _outcome_keys(recipe, base)
        for recipe in (trial.recipe, trial.variant.eval_recipe)
        if recipe
    ]
    return f"{hashlib.sha256(repr([recipes, inputs]).encode()).hexdigest()[:24]}.json"


def _outcome_keys(recipe: Recipe, base: Recipe) -> dict[str, Any]:
    """Return the recipe's keys that can affect a trial's outcome."""
    keys = flatten(recipe.model_dump(exclude_defaults=True)) | {"task.name": recipe.task.name}
    # The comparison's folder records the base recipe's values of these two, so they count only
    # where a variant differs from it.
    for name in ("copies", "rules"):
        keys.pop(f"data.{name}", None)
        if getattr(recipe.data, name) != getattr(base.data, name):
            keys[f"data.{name}"] = getattr(recipe.data, name)
    return {key: value for key, value in keys.items() if key not in free_keys(recipe)}


def input_hashes(plan: Plan, optimizer: OptimizerSettings) -> object:
    """Return hashes of the data, of a local model's files and of a user's optimizer class.

    The optimizer is not the plan's, because variants that differ only in it share one plan.
    """
    weights = plan.start.weights
    files = [Path(inspect.getfile(find_class(optimizer.name)))] if optimizer.imported else []
    if isinstance(weights, ModelFolder) and Path(weights.name).is_dir():
        files += sorted(filter(Path.is_file, weights.path.iterdir()))
    contents = [list(hashes) for hashes in plan.hashes.values()], list(map(digest, files))
    # SQuAD's metric is left out of the hash, so that stored trials without a metric name, which
    # were scored by it, are still found.
    answer_metric = answer_metric_of(plan.splits.dev)
    return contents if answer_metric in (None, SQUAD.name) else (contents, answer_metric)
