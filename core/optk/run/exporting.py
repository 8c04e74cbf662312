"""From a checkpoint to a run's model folder."""

from pathlib import Path

from optk.model.folder import write_model
from optk.model.trained import Trained
from optk.storage import (
    write_json,
)
from optk.training.checkpoints import Checkpoint


def export(run: Path, checkpoint: Checkpoint) -> None:
    """Write `model/`, and the dev predictions that go with it, from a checkpoint."""
    origin, folder = checkpoint.origin, run / "model"
    architecture = origin.architecture
    folder.mkdir(exist_ok=True)
    tokenizer = origin.load_tokenizer()
    tokenizer.save(folder, architecture.positions, segments=architecture.segments > 0)
    recipe, tuned = origin.recipe, checkpoint.state.best_metrics.get("best_threshold")
    task = recipe.task.model_copy(update={} if tuned is None else {"threshold": tuned})
    trained = Trained(
        task=task,
        max_length=recipe.data.max_length,
        benchmark=recipe.benchmark.name,
        max_unknown=recipe.tokenizer.max_unknown,
    )
    weights = checkpoint.tensors("reported") or checkpoint.tensors("weights")
    write_model(folder, architecture, weights, trained)
    if checkpoint.state.best_predictions is not None:
        write_json(run / "predictions.json", checkpoint.state.best_predictions)
