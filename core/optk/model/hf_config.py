"""From a Hugging Face config.json to an `Architecture` and back, by its family's tables."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from optk.errors import InputError
from optk.model.architecture import Architecture
from optk.model.families import FAMILIES
from optk.model.families.family import Config, Key

_INIT_STD = Key("initializer_range", 0.02)
# A model with batch normalisation has this before its type and its activation's name, so that
# transformers refuses it, whether by an Auto class or by its family's class.
_BATCH_NORM = "batch-norm-"
# Unless a family reads one of these keys, another value makes a model that optk does not compute.
_REQUIRED = {
    "add_cross_attention": False,
    "tie_word_embeddings": True,
    "auto_map": None,
    "quantization_config": None,
    "pruned_heads": None,
    "per_layer_config": None,
    "transformers_weights": None,
}


def model_type_of(config: Config) -> str:
    """Google's own files for BERT name no type."""
    return str(config.get("model_type", "bert" if "type_vocab_size" in config else None))


def read_config(config: Config, source: str) -> Architecture:
    model_type = model_type_of(config).removeprefix(_BATCH_NORM)
    if model_type not in FAMILIES:
        raise InputError(
            f"{source} is a model of type {model_type!r}. optk loads these types: "
            f"{', '.join(FAMILIES)}."
        )
    family = FAMILIES[model_type]
    # Either key can change which way attention looks. A decoder ignores `is_decoder`.
    causal = family.traits.get("causal", False)
    direction = {"is_causal": True} if causal else {"is_causal": False, "is_decoder": False}
    followed = {key.name for key in family.keys.values()}
    required = {name: value for name, value in _REQUIRED.items() if name not in followed}
    for name, value in {**required, **direction, **family.required}.items():
        given = config.get(name, value)
        if isinstance(given, str):
            given = given.removeprefix(_BATCH_NORM)
        if given != value and (given or value):  # null, false and an empty value mean the same
            raise _cannot_follow(source, name, given)

    keys = {**family.keys, "init_std": _INIT_STD}
    fields = {**family.traits} | {field: _value(config, key, source) for field, key in keys.items()}
    fields["family"] = model_type
    if model_type != model_type_of(config):
        fields["norm"] = "batch"
    fields["init_std"] = None if fields["init_std"] == _INIT_STD.default else fields["init_std"]
    fields["token_ids"] = {
        name: value
        for name, value in config.items()
        if name.endswith("_token_id") and value is not None
    }
    _validated({"feed_forward": 1} | fields, keys, source)  # before the family computes with them
    try:
        fields |= family.read(config, fields)
    except (TypeError, ValueError, KeyError, AttributeError, ZeroDivisionError) as error:
        raise InputError(f"{source}: optk cannot follow its config.json: {error}.") from error
    architecture = _validated(fields, keys, source)
    if "segments" in keys and architecture.segments < 1:
        raise InputError(f"{source}: {keys['segments'].name} in config.json must be 1 or more.")
    if architecture.hidden % architecture.heads:
        raise InputError(f"{source}: the width in config.json is no multiple of the heads.")
    if len(architecture.windows) not in (0, architecture.layers):
        raise InputError(f"{source}: config.json must give a type to each of its layers.")
    return architecture


def write_config(architecture: Architecture) -> dict[str, Any]:
    family = FAMILIES[architecture.family]
    mark = _BATCH_NORM if architecture.norm == "batch" else ""
    config = {"model_type": mark + architecture.family, **architecture.token_ids}
    for field, key in family.keys.items():
        value = getattr(architecture, field)
        if key.values:
            names = [name for name, meaning in key.values.items() if meaning == value]
            value = (mark if field in ("gelu", "activation") else "") + names[0]
        elif value is None and key.default is not None:  # a dropout that follows the main one
            value = architecture.dropout
        config[key.name] = value
    config[_INIT_STD.name] = architecture.init_std or _INIT_STD.default
    return config | dict(family.write(architecture))


def _value(config: Config, key: Key, source: str) -> Any:
    value = config.get(key.name, key.default)
    if key.alias:
        value = config.get(key.alias, value)
    if key.values is None:
        return value
    if (name := str(value).removeprefix(_BATCH_NORM)) not in key.values:
        raise _cannot_follow(source, key.name, value)
    return key.values[name]


def _validated(fields: Config, keys: Mapping[str, Key], source: str) -> Architecture:
    try:
        return TypeAdapter(Architecture).validate_python(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        field = str(problem["loc"][0])
        name = keys[field].name if field in keys else field
        raise InputError(f"{source}: {name} in config.json is {problem['input']!r}.") from error


def _cannot_follow(source: str, name: str, value: object) -> InputError:
    return InputError(f"{source} sets {name} to {value!r}, which optk cannot follow.")
