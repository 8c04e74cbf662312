"""Writing a run's model folder."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from optk.model.folder import write_model
from optk.model.trained import Trained
from optk.storage import write_json
from optk.tokenizer.framing import with_family_framing
from optk.training.checkpoints import Origin
from optk.training.state import RunState


def export(run: Path, origin: Origin, state: RunState, weights: Mapping[str, Tensor]) -> None:
    """Write `model/`, and the dev predictions that go with it."""
    folder = run / "model"
    architecture = origin.architecture
    folder.mkdir(exist_ok=True)
    _save_tokenizer(folder, origin)
    recipe, tuned = origin.recipe, state.best_metrics.get("best_threshold")
    task = recipe.task.model_copy(update={} if tuned is None else {"threshold": tuned})
    trained = Trained(
        task=task,
        max_length=recipe.data.max_length,
        keep_end=recipe.data.keep_end,
        benchmark=recipe.benchmark.name,
        max_unknown=recipe.tokenizer.max_unknown,
        own_framing=True,
    )
    write_model(folder, architecture, weights, trained)
    if state.best_predictions is not None:
        write_json(run / "predictions.json", state.best_predictions)


def _save_tokenizer(folder: Path, origin: Origin) -> None:
    """So that transformers frames and truncates a text as optk's `predict` does."""
    architecture, recipe = origin.architecture, origin.recipe
    tokenizer = origin.load_tokenizer()
    if recipe.data.is_legacy:  # a stored checkpoint's may lack the template that it learned on
        tokenizer = with_family_framing(tokenizer, architecture, recipe.task.head)
    if recipe.task.head == "causal_lm":
        tokenizer = tokenizer.without_template()
    # transformers' training scripts refuse to go beyond model_max_length. A pretrained model is
    # there to be fine-tuned, often at a greater length, so it offers all of its positions.
    length = architecture.positions if recipe.task.pretraining else recipe.data.max_length
    tokenizer.save(folder, length, segments=architecture.reads_segment_ids)
