"""From the names of weights in a Hugging Face file to optk's and back, by its family's tables."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from optk.errors import InputError
from optk.model.architecture import Architecture
from optk.model.families import FAMILIES
from optk.model.families.family import Family
from optk.model.network import Network
from optk.recipe.tasks import HeadKind


def import_weights(
    stored: Mapping[str, Tensor],
    architecture: Architecture,
    head: HeadKind,
    saved_head: HeadKind | None,
    source: str,
) -> dict[str, Tensor]:
    """The whole body in fp32, and those weights of this kind of head that the file holds."""
    family = FAMILIES[architecture.family]
    found = {_bare_name(name, family): tensor for name, tensor in family.renamed(stored).items()}
    for one, other in family.tied.items():
        if one in found:
            found.setdefault(other, found[one])
    of_other_task = saved_head not in (head, None, "masked_lm", "next_sentence")
    weights = {}
    for name, parameter in Network(architecture, head).state_dict().items():
        # Different heads may give their last layers one name, with another meaning in each.
        if name.startswith(("heads.classifier.", "heads.span.")) and of_other_task:
            continue
        parts = [_bare_name(part, family) for part in _their_names(name, family, head)]
        if missing := [part for part in parts if part not in found]:
            if name.startswith("body."):
                raise InputError(f"{source} lacks the weight {missing[0]}. Fetch or save it again.")
            continue
        tensors = [_transposed_if_needed(found[part], name, family) for part in parts]
        shape = (len(parameter) // len(parts), *parameter.shape[1:])
        if any(tensor.shape != shape for tensor in tensors):
            raise InputError(f"{source}: the shape of {parts[0]} does not fit config.json.")
        # A copy, since a mapped file's tensors are unaligned and change with the file.
        weight = _regrouped_if_needed(torch.cat(tensors), name, family, architecture.heads, 3)
        weights[name] = weight.float().contiguous()
    return weights


def export_weights(
    weights: Mapping[str, Tensor], architecture: Architecture, head: HeadKind
) -> dict[str, Tensor]:
    family, exported = FAMILIES[architecture.family], {}
    for name, weight in weights.items():
        names = _their_names(name, family, head)
        stored = _regrouped_if_needed(weight.detach().cpu(), name, family, 3, architecture.heads)
        for theirs, part in zip(names, stored.chunk(len(names)), strict=True):
            exported[theirs] = _transposed_if_needed(part, name, family).contiguous()
    return exported


def _their_names(name: str, family: Family, head: HeadKind) -> list[str]:
    """For `body.blocks.3.qkv.weight`, the names of the query's, key's and value's weights."""
    part, _, inner = name.partition(".")
    module, _, leaf = inner.rpartition(".")
    layer = re.findall(r"\d+", module)
    body_prefix = family.heads[head].weight_prefix or family.weight_prefix
    table, prefix = family.heads[head].names, ""
    if part == "body":
        table, prefix = family.body, body_prefix
    patterns = table[re.sub(r"\d+", "{}", module)]
    patterns = [patterns] if isinstance(patterns, str) else patterns
    modules = [pattern.format(*layer, body=body_prefix) for pattern in patterns]
    return [f"{prefix}{theirs}.{leaf}" for theirs in modules]


def _bare_name(name: str, family: Family) -> str:
    """A file of a body alone has no prefix, and TensorFlow called a norm's weights otherwise."""
    for prefix in {head.weight_prefix or family.weight_prefix for head in family.heads.values()}:
        name = name.removeprefix(prefix)
    name = name.replace("LayerNorm.gamma", "LayerNorm.weight")
    return name.replace("LayerNorm.beta", "LayerNorm.bias")


def _transposed_if_needed(weight: Tensor, name: str, family: Family) -> Tensor:
    return weight.t() if family.transposed and name.startswith("body.blocks.") else weight


def _regrouped_if_needed(
    weight: Tensor, name: str, family: Family, outer: int, inner: int
) -> Tensor:
    """Reorder the rows of a qkv layer from [outer, inner, head size] to [inner, outer, head size].

    optk keeps all queries, then all keys, then all values: [3, heads, head size].
    """
    if not (family.qkv_by_head and ".qkv." in name):
        return weight
    return torch.unflatten(weight, 0, (outer, inner, -1)).transpose(0, 1).flatten(0, 2)
