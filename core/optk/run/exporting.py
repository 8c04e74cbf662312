"""Writing a run's model folder."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from optk.model.folder import write_model
from optk.model.trained import Trained
from optk.storage import write_json
from optk.training.checkpoints import Origin
from optk.training.state import RunState


def export(run: Path, origin: Origin, state: RunState, weights: Mapping[str, Tensor]) -> None:
    """Write `model/`, and the dev predictions that go with it."""
    folder = run / "model"
    architecture = origin.architecture
    folder.mkdir(exist_ok=True)
    tokenizer = origin.load_tokenizer()
    tokenizer.save(folder, architecture.positions, segments=architecture.segments > 0)
    recipe, tuned = origin.recipe, state.best_metrics.get("best_threshold")
    task = recipe.task.model_copy(update={} if tuned is None else {"threshold": tuned})
    trained = Trained(
        task=task,
        max_length=recipe.data.max_length,
        benchmark=recipe.benchmark.name,
        max_unknown=recipe.tokenizer.max_unknown,
    )
    write_model(folder, architecture, weights, trained)
    if state.best_predictions is not None:
        write_json(run / "predictions.json", state.best_predictions)
