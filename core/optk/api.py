"""The Python interface: the commands' jobs as plain functions."""

import logging
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from optk.data.formats.frames import is_table, rows_of, saved_table
from optk.events import Evaluated, Event, Job, Note, Predicted, finish
from optk.inference import evaluating, scoring
from optk.inference.onnx.exporting import export_onnx
from optk.inference.predicting import Predictor
from optk.inference.torch_state import (
    generators_kept,
    torch_defaults,
    under_callers_state,
    under_torch_defaults,
)
from optk.model.generation import Sampling
from optk.recipe import Recipe, revise
from optk.recipe.keys import Keys, flatten
from optk.run import training
from optk.run.distributed.launch import on_ranks
from optk.run.folds import train as train_folds
from optk.run.resolver import resolve_recipe, task_recipe
from optk.run.saved import recipe_for
from optk.storage import user_path

type PathOrName = str | Path
# A path, a pandas or Polars DataFrame, a Dataset or DatasetDict, or a list of dicts.
type Data = Any
_LOG = logging.getLogger("optk")


def load_recipe(name: PathOrName, settings: Mapping[str, Any] | None = None) -> Recipe:
    """A shipped recipe or a file, with dotted keys laid over it as by `--set`."""
    return _run(resolve_recipe(name, _keys(settings)))


def train(
    recipe: Recipe | PathOrName, out: PathOrName | None = None, resume: bool = False, nproc: int = 1
) -> dict[str, Any]:
    """Pretrain or fine-tune into a run folder, and return what `summary.json` holds."""
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    stop = threading.Event()
    job = training.train(recipe, user_path(out) if out else None, resume, stop)
    with generators_kept(on_gpus=recipe.train.device != "cpu"):
        return _run(on_ranks(job, nproc, stop))


def evaluate(
    model: PathOrName,
    data: Data = None,
    task: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """What `optk eval --json` prints."""
    recipe = _run(recipe_for(fspath(model), task, [] if data is None else [_path_of(data)]))
    return _run(evaluating.evaluate(revise(recipe, _keys(settings)))).summary()


def score(
    predictions: Data, task: str, data: Data, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """What `optk score --json` prints."""
    recipe = task_recipe(task, {"data.dev": _path_of(data)}, _keys(settings))
    return _run(scoring.score(user_path(_path_of(predictions)), recipe)).summary()


def export(model: PathOrName, out: PathOrName, int8: bool = False) -> dict[str, Any]:
    """Write a fine-tuned model as ONNX to a new folder. It returns what `--json` prints."""
    return _run(export_onnx(fspath(model), user_path(out), int8))


def cross_validate(
    recipe: Recipe | PathOrName, folds: int, out: PathOrName | None = None, resume: bool = False
) -> dict[str, Any]:
    """What `optk finetune --folds` does. It returns what `summary.json` holds."""
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    job = train_folds(recipe, folds, user_path(out) if out else None, resume, threading.Event())
    with generators_kept(on_gpus=recipe.train.device != "cpu"):
        return _run(job)


class Model:
    """A trained model, ready for use. `load_model` makes one."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def predict(self, text: str | None = None, **fields: str | Sequence[str]) -> dict[str, Any]:
        """One input: `text`, with `pair` or `choices`; `tokens`; or `question` and `context`."""
        return _run(
            self._predictor.one(_plain(fields if text is None else {"text": text, **fields}))
        )

    def predict_many(self, inputs: Iterable[str | Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
        """Texts, mappings or a table. Answers come in order, as they are ready."""
        if isinstance(inputs, str):
            raise TypeError("predict_many takes several inputs. For one, call predict.")
        if isinstance(inputs, Mapping):
            raise TypeError("predict_many takes rows, not a mapping of columns or of splits.")
        inputs = rows_of(inputs) if is_table(inputs) else inputs
        records = (
            (f"Input {number}", _plain(each if isinstance(each, Mapping) else {"text": each}))
            for number, each in enumerate(under_callers_state(iter(inputs)), 1)
        )
        return _answers(self._predictor.many(records))

    def predict_file(self, path: Data) -> Iterator[dict[str, Any]]:
        if is_table(path):
            return self.predict_many(path)
        return _answers(self._predictor.file(user_path(_path_of(path))))

    def generate(
        self,
        prompt: str,
        max_new_tokens: int = 50,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> Iterator[str]:
        """What follows the prompt, in pieces as they are made. `"".join` gives it whole."""
        sampling = Sampling(temperature, top_k, top_p, seed)
        pieces = _run(self._predictor.continuation(prompt, max_new_tokens, sampling))
        return under_torch_defaults(pieces)


def load_model(
    model: PathOrName, task: str | None = None, settings: Mapping[str, Any] | None = None
) -> Model:
    """A run folder, a model folder or a hub name. Its weights are read at the first use."""
    recipe = revise(_run(recipe_for(fspath(model), task, None)), _keys(settings))
    return Model(_run(Predictor.open(recipe, is_reused=True)))


def _keys(settings: Mapping[str, Any] | None) -> Keys:
    keys = flatten(settings or {})
    for key in keys.keys() & {"data.train", "data.dev"}:
        given = keys[key]
        several = isinstance(given, list | tuple) and not is_table(given)
        keys[key] = [] if given is None else list(map(_path_of, given if several else [given]))
    return {key: _plain(value) for key, value in keys.items()}


def _path_of(data: Data) -> str:
    if is_table(data):
        return str(saved_table(data))
    if not isinstance(data, str | PathLike):
        raise TypeError(
            "Data must be a path, a DataFrame, a Dataset or a list of dicts with at least one "
            f"row, not this {type(data).__name__}."
        )
    return fspath(data)


def _plain(value: Any) -> Any:
    """Paths, tuples and NumPy's types as those that a file would give."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def _run[Result](job: Job[Result]) -> Result:
    with torch_defaults():
        return finish(job, _log)


def _answers(job: Job[int]) -> Iterator[dict[str, Any]]:
    for event in under_torch_defaults(job):
        _log(event)
        if isinstance(event, Predicted):
            yield from event.answers


def _log(event: Event) -> None:
    if isinstance(event, Note):
        _LOG.info("%s", event.text)
    elif isinstance(event, Evaluated):
        _LOG.info("Step %d, dev: %s", event.step, event.metrics)
