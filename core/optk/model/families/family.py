"""What a family's file gives: how its config.json and its weights' names map to optk's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from optk.model.architecture import Architecture
from optk.recipe.tasks import HeadKind

type Config = Mapping[str, Any]
# A module in optk: the module in transformers, or the several whose weights it stacks.
# `{}` stands for a layer's number, and `{body}` for the family's `weight_prefix`.
type Names = Mapping[str, str | list[str]]

GELUS = {
    "gelu": "erf",
    "gelu_python": "erf",
    "gelu_new": "tanh",
    "gelu_accurate": "tanh",
    "gelu_fast": "tanh",
    "gelu_python_tanh": "tanh",
    "gelu_pytorch_tanh": "tanh",
}
ACTIVATIONS = {"gelu": "gelu", "silu": "silu", "relu2": "squared-relu"}


def rotary_base(rope: Config | None, default: float) -> float:
    """From a `rope_parameters` entry of config.json."""
    rope = rope or {}
    if (kind := rope.get("rope_type", rope.get("type", "default"))) != "default":
        raise ValueError(f"rope_parameters has the rope_type {kind!r}")
    return rope.get("rope_theta") or default


def rope_parameters(base: float) -> Config:
    return {"rope_type": "default", "rope_theta": base}


def read_rotary(config: Config, fields: Config, default: float) -> Config:
    """For a family with one base for all layers, and a key for the heads' size."""
    head_size = fields["hidden"] // fields["heads"]
    if config.get("head_dim", head_size) != head_size:
        raise ValueError(f"head_dim is {config['head_dim']}, not the width divided by the heads")
    base = rotary_base(config.get("rope_parameters"), config.get("rope_theta", default))
    return {"rotary_bases": [base] * fields["layers"]}


class Key(NamedTuple):
    """A key of config.json."""

    name: str
    default: Any  # what transformers assumes without it
    values: Mapping[str, Any] | None = None  # optk's name for each value that it can follow
    alias: str | None = None  # another name, which transformers prefers


class Head(NamedTuple):
    class_name: str  # in transformers, after the family's `class_prefix`
    names: Names
    weight_prefix: str | None = None  # if this class has another than the family's


@dataclass(frozen=True, kw_only=True)
class Family:
    class_prefix: str  # of its classes in transformers
    weight_prefix: str  # before the body's weights in a file with a head
    tokenizer_class: str  # that transformers takes if the model names none
    keys: Mapping[str, Key]  # by the field of `Architecture` that each sets
    traits: Mapping[str, Any] = field(default_factory=dict)  # fields that no key sets
    required: Config = field(default_factory=dict)  # optk cannot follow other values of these keys
    body: Names
    heads: Mapping[HeadKind, Head]  # so also the tasks that it can do
    tied: Mapping[str, str] = field(default_factory=dict)  # a file may hold either weight
    # For a family whose files come in two layouts: gives a file's weights the names used here.
    renamed: Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]] = lambda weights: weights
    transposed: bool = False  # the blocks' matrices are stored as [inputs, outputs]
    qkv_by_head: bool = False  # the rows of each head's query, key and value lie together
    any_feed_forward: bool = True  # False: it is always 4 x hidden
    separators: int = 1  # between the two texts of a pair
    int8_by_default: bool = False  # it has passed benchmarks/int8_scores.py
    # The values of a recipe's traits that its config.json can hold, where those are not just
    # BERT's. None: optk builds no new model of this family.
    holds: Mapping[str, Sequence[object]] | None = None
    # For fields that are more than one key's value. The first is also given the simple fields.
    read: Callable[[Config, Config], Config] = lambda config, fields: {}
    write: Callable[[Architecture], Config] = lambda architecture: {}
