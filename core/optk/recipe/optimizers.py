"""The `optimizer` section of a recipe, and every optimizer's defaults."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError, field_validator, model_validator

from optk.recipe.fields import Name, Positive, Section, Share, key


class OptimizerDefaults(NamedTuple):
    keys: dict[str, Any]  # the default values of its recipe keys
    scale: float = 1  # a good learning rate for it, as a multiple of Adam's
    whole_matrices: bool = False  # whether it needs whole matrices, which rules out FSDP's shards

    @property
    def slots(self) -> int:
        """The least number of state values that the optimizer keeps per parameter."""
        if "gamma" in self.keys:
            return 1
        first_moment = int("betas" in self.keys)
        second_moment = int("eps" in self.keys)
        return first_moment + second_moment


_ADAM = {"betas": [0.9, 0.999], "eps": 1e-8}
_ADAMW = _ADAM | {"weight_decay": 0.01}

OPTIMIZERS = {
    "sgd": OptimizerDefaults({"lr": 0.1}, 200),
    "momentum": OptimizerDefaults({"lr": 0.01, "gamma": 0.9}, 50),
    "nag": OptimizerDefaults({"lr": 0.01, "gamma": 0.9}, 50),
    "adagrad": OptimizerDefaults({"lr": 0.01, "eps": 1e-8}, 10),
    "rmsprop": OptimizerDefaults({"lr": 0.001, "gamma": 0.9, "eps": 1e-8}, 0.5),
    "adadelta": OptimizerDefaults({"lr": 1.0, "gamma": 0.9, "eps": 1e-6}, 500),
    "adam": OptimizerDefaults(_ADAM),
    "adamw": OptimizerDefaults(_ADAMW),
    "bert-adam": OptimizerDefaults(_ADAMW),
    "adamax": OptimizerDefaults(_ADAM),
    "nadam": OptimizerDefaults(_ADAM),
    "amsgrad": OptimizerDefaults(_ADAM),
    "muon": OptimizerDefaults(_ADAMW | {"gamma": 0.95}, whole_matrices=True),
    "lamb": OptimizerDefaults(_ADAMW | {"lr": 1e-3, "eps": 1e-6}, 4, whole_matrices=True),
    "lion": OptimizerDefaults({"lr": 1e-4, "betas": [0.9, 0.99], "weight_decay": 0.1}, 0.2),
    "soap": OptimizerDefaults(_ADAMW | {"betas": [0.95, 0.95]}, whole_matrices=True),
    "schedule-free": OptimizerDefaults(_ADAMW),
}
# The optimizers that come from pytorch-optimizer, and their class names there.
LIBRARY = {"lamb": "Lamb", "lion": "Lion", "soap": "SOAP", "schedule-free": "ScheduleFreeAdamW"}
IMPORT_PATH = re.compile(r"\w+(\.\w+)*[.:]\w+")


def defaults_for(name: object) -> OptimizerDefaults:
    return OPTIMIZERS.get(str(name), OptimizerDefaults({}, whole_matrices=True))


def incompatible_keys(name: object) -> set[str]:
    """Return the keys whose values in a recipe tuned for AdamW do not suit this optimizer."""
    defaults = defaults_for(name)
    fields = {field for field in _ADAMW if defaults.keys.get(field) != _ADAMW[field]}
    if defaults.scale != 1:
        fields.add("lr")
    return {f"optimizer.{field}" for field in fields}


def needed_keys(name: object) -> dict[str, Any]:
    """Return the keys that this optimizer requires in the rest of a recipe."""
    return {"schedule.name": "constant"} if name == "schedule-free" else {}


def is_tuned_for_another(tuned_for: object, name: object) -> bool:
    """Whether a recipe's optimizer and schedule settings must be dropped for optimizer `name`.

    Muon's learning rate and short warm-up suit no other optimizer. Its recipes extend AdamW's,
    whose settings then apply.
    """
    return tuned_for == "muon" and name != "muon"


OPTION_PREFIX = "options."  # in `optimizer.search`, it marks an argument of a class
_WeightDecay = Annotated[float, Field(ge=0)]
# The settings that `optimizer.search` can list values for, and the range of each.
SEARCHABLE: dict[str, Any] = {
    "lr": Positive,
    "warmup": Share,
    "gamma": Share,
    "beta1": Share,
    "beta2": Share,
    "weight_decay": _WeightDecay,
    "eps": Positive,
}


def _is_optimizer_name(name: str) -> bool:
    return name in OPTIMIZERS or bool(IMPORT_PATH.fullmatch(name))


def _check_search_values(space: Mapping[str, Any]) -> None:
    for setting, values in space.items():
        is_option = str(setting).startswith(OPTION_PREFIX)
        if not is_option and setting not in SEARCHABLE:
            raise ValueError(
                f"{setting} cannot be searched. Choose from {', '.join(SEARCHABLE)} and "
                f"{OPTION_PREFIX}NAME, or give an optimizer's name with its own settings below it"
            )
        if not isinstance(values, list):
            raise ValueError(f"{setting} needs a list of values, as in [0.8, 0.9]")
        checker = TypeAdapter(SEARCHABLE.get(setting, float), config=Section.model_config)
        for value in values:
            try:
                checker.validate_python(value)
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Input ")
                raise ValueError(f"{setting} lists {value!r}, but a value {problem}") from None


class OptimizerSettings(Section):
    name: Name = key("adamw", "an optimizer, which brings its defaults, or a class's import path")
    lr: Positive = key(1e-4, "the peak learning rate")
    body_lr: Positive | None = key(
        None, "the peak learning rate of the pretrained layers; by default, `lr`"
    )
    betas: Annotated[list[Share], Field(min_length=2, max_length=2)] | None = key(
        None, "β₁ and β₂ of Adam's family"
    )
    gamma: Share | None = key(None, "γ, the momentum or decay factor, of optimizers that have one")
    eps: Positive | None = key(None, "ε of the optimizers that have one")
    weight_decay: _WeightDecay = key(
        0, "decoupled weight decay; not applied to biases and norm weights"
    )
    clip: Positive | None = key(1.0, "clip the gradient to this norm; `null` turns clipping off")
    options: dict[str, Any] = key({}, "more arguments for an optimizer class from outside optk")
    search: dict[str, Any] = key(
        {}, "the values that a comparison tries for each setting; a single run ignores it"
    )

    @property
    def imported(self) -> bool:
        """Whether using it runs code from outside optk."""
        return self.name not in OPTIMIZERS

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        defaults = defaults_for(given.get("name") or "adamw").keys
        # None stands for the default, except for `clip`, where it turns clipping off.
        return defaults | {
            name: value for name, value in given.items() if value is not None or name == "clip"
        }

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if not _is_optimizer_name(name):
            names = ", ".join(OPTIMIZERS)
            raise ValueError(f"choose from {names}, or give a class as in my_module.MyOptimizer")
        return name

    @field_validator("search")
    @classmethod
    def _searchable(cls, search: dict[str, Any]) -> dict[str, Any]:
        """An entry is a setting with its values, or an optimizer's name with such entries."""
        for name, entry in search.items():
            is_one_optimizers = isinstance(entry, dict) and _is_optimizer_name(name)
            _check_search_values(entry if is_one_optimizers else {name: entry})
        return search
