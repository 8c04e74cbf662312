"""What a model's config.json says that it was trained for."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from optk.errors import InputError
from optk.model.families.family import Family
from optk.recipe.tasks import MULTI_LABEL, TASK_SETTINGS, TaskSettings

# A published model has the first of these tasks whose class in transformers it names.
_PUBLISHED_TASKS = ("squad", "classify", "choice", "tag", "mlm", "mlm-nsp")
# sentence-transformers writes one of these for a cross-encoder, which reads only pairs.
_CROSS_ENCODER_KEYS = {"sbert_ce_default_activation_function", "sentence_transformers"}


class Trained(BaseModel):
    """The `optk` entry of config.json. Positions past `max_length` were never trained."""

    task: TaskSettings
    max_length: int | None = None  # None: a model from elsewhere, which reads all its positions
    keep_end: bool = False  # a longer text loses its middle
    benchmark: str | None = None
    max_unknown: float | None = None
    own_framing: bool = False  # trained with its tokenizer's template, not the family's default


def write_trained(trained: Trained, family: Family) -> dict[str, Any]:
    """The entries of config.json that record the task."""
    return {
        "architectures": [_class_of(trained.task, family)],
        **trained.task.to_hf_config(),
        "optk": trained.model_dump(),
    }


def read_trained(config: Mapping[str, Any], family: Family, source: str) -> Trained | None:
    """What a model was trained for, or None if its config.json names no task.

    Another tool may have trained the model after optk did, so transformers' entries override the
    `optk` entry.
    """
    classes = str(config.get("architectures"))
    try:
        trained = Trained.model_validate(config["optk"]) if "optk" in config else None
    except ValidationError as error:
        raise InputError(f"{source}: the optk entry in config.json is damaged.") from error
    labels = _labels(config, source)
    multi_label = config.get("problem_type") == MULTI_LABEL
    if not trained or str(_class_of(trained.task, family)) not in classes:
        name = _published_task(classes, family)
        if name is None:
            return None
        if name == "classify" and len(labels) == 1 and not multi_label:
            name = "regress"
        elif name == "mlm-nsp":
            name = "mlm"
        trained = Trained(task=TASK_SETTINGS[name]())
    cross_encoder = "optk" not in config and bool(config.keys() & _CROSS_ENCODER_KEYS)
    keys = trained.task.keys_from_hf_config(labels, multi_label, cross_encoder)
    return trained.model_copy(update={"task": trained.task.model_copy(update=keys)})


def _class_of(task: TaskSettings, family: Family) -> str | None:
    head = family.heads.get(task.head)
    return head and family.class_prefix + head.class_name


def _published_task(classes: str, family: Family) -> str | None:
    for name in _PUBLISHED_TASKS:
        head = family.heads.get(TASK_SETTINGS[name].head)
        if head and head.class_name.startswith("For") and head.class_name in classes:
            return name
    return None


def _labels(config: Mapping[str, Any], source: str) -> list[str]:
    try:
        if names := config.get("id2label"):
            return [str(names[str(number)]) for number in range(len(names))]
        count = config.get("num_labels") or config.get("_num_labels") or 2
        return [f"LABEL_{number}" for number in range(min(count, 100_000))]
    except (KeyError, TypeError) as error:
        raise InputError(f"{source}: id2label in config.json must number labels from 0.") from error
