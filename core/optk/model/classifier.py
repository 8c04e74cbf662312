"""The last layer of a task on rows, and when a saved one can serve another run."""

from collections.abc import Mapping

from torch import Tensor

from optk.recipe.tasks import TaskSettings

_WEIGHT, _BIAS = "heads.classifier.weight", "heads.classifier.bias"
_LAST_NORM_BIAS = "body.final_norm.bias"


def output_count(task: TaskSettings) -> int:
    return 1 if task.label_names is None else len(task.label_names)


def in_target_units(weights: Mapping[str, Tensor], task: TaskSettings) -> dict[str, Tensor]:
    """Rescale a model that learned standardized targets, so that it predicts the user's units."""
    if task.target_scale is None:
        return dict(weights)
    center, spread = task.target_scale
    scaled = {name: weights[name] * spread for name in (_WEIGHT, _BIAS) if name in weights}
    return _shifted({**weights, **scaled}, center)


def weights_for_task(
    weights: Mapping[str, Tensor], saved: TaskSettings | None, task: TaskSettings
) -> dict[str, Tensor]:
    """A saved model's weights, with its classifier only if that means the same for `task`."""
    if saved and saved.target_scale and _WEIGHT in weights:
        center, _ = saved.target_scale
        weights = _shifted(weights, -center)
    head = {name: weights[name] for name in (_WEIGHT, _BIAS) if name in weights}
    rest = {name: weight for name, weight in weights.items() if name not in head}
    if not (saved and same_kind(saved, task) and saved.output_meaning == task.output_meaning):
        return rest
    if task.target_scale:
        _, spread = task.target_scale
        head = {name: weight / spread for name, weight in head.items()}
    if task.label_names is not None and saved.label_names is not None:
        order = [saved.label_names.index(name) for name in task.label_names]
        head = {name: weight[order] for name, weight in head.items()}
    return rest | head


def with_temperature(weights: Mapping[str, Tensor], temperature: float) -> dict[str, Tensor]:
    """The same model, with its logits divided by `temperature`."""
    last_layer = ("heads.classifier.", "heads.span.")
    head = {name: x / temperature for name, x in weights.items() if name.startswith(last_layer)}
    return {**weights, **head}


def _shifted(weights: Mapping[str, Tensor], amount: float) -> dict[str, Tensor]:
    """Add `amount` to the model's single output."""
    if _BIAS in weights:
        return {**weights, _BIAS: weights[_BIAS] + amount}
    if _LAST_NORM_BIAS not in weights:
        return dict(weights)
    # GPT-2's classifier has no bias. Moving the bias of the norm before it, along the
    # classifier's weight vector, has the same effect.
    direction = weights[_WEIGHT][0].double()
    shift = (amount * direction / direction.dot(direction)).float()
    return {**weights, _LAST_NORM_BIAS: weights[_LAST_NORM_BIAS] + shift}


def same_kind(saved: TaskSettings, task: TaskSettings) -> bool:
    """Whether two tasks predict the same type of output, as `regress` and `similarity` do."""
    if task.label_type is None:
        return saved.name == task.name
    return saved.label_type == task.label_type
