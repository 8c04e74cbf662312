"""Applying a recipe's optimizer to a model's named weights, and saving its state by name."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from optk.errors import InputError
from optk.kernels.private_ops import foreach, fused_scale_works, set_fused_scale
from optk.optim.rules import find_optimizer
from optk.recipe.optimizers import OptimizerSettings

if TYPE_CHECKING:
    from optk.kernels.fused.rounding import Int8Rows

# The parameters that `optimizer.body_lr` applies to.
_BODY_PREFIXES = ("body.", "heads.pooler.", "heads.transform.")


class Update:
    """The optimizer step for a model's weights. With Muon, AdamW trains what Muon cannot.

    Weight decay applies only to matrices. Biases and norm weights are recognised by their shape,
    never by their name.
    """

    def __init__(self, weights: Mapping[str, Tensor], settings: OptimizerSettings) -> None:
        """Each weight's `grad` must already be the tensor that will hold its gradients."""
        self._parameters = dict(weights)
        assignments = [(self._parameters, settings)]
        if settings.name == "muon":
            matrices = _block_matrices(weights)
            rest = {name: w for name, w in weights.items() if not _is_block_matrix(name, w)}
            self._parameters = matrices | rest
            assignments = [
                (matrices, settings),
                (rest, settings.model_copy(update={"name": "adamw"})),
            ]
        self.optimizers = [
            _build_optimizer(parameters, optimizer_settings)
            for parameters, optimizer_settings in assignments
            if parameters
        ]
        self._gradients = {
            parameter: parameter.grad
            for parameter in self._parameters.values()
            if parameter.grad is not None
        }
        groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        fused = not settings.imported and all(
            group.get("fused") and not group["decay"] for group in groups
        )
        device = next(iter(weights.values())).device
        self._fused = fused and fused_scale_works(type(self.optimizers[0]), device)

    @torch.no_grad()
    def step(
        self,
        lr: float,
        divisor: Tensor | None = None,
        skip: Tensor | None = None,
        copies: "Mapping[Tensor, Tensor | Int8Rows | None] | None" = None,
    ) -> set[Tensor]:
        """Take a step on the gradients divided by `divisor`, unless `skip` is true.

        A fused optimizer reads both tensors within its kernel, so the host never waits for a GPU.
        `copies` has matrices' copies in a lower precision, which the CPU kernel for AdamW can
        write in the same pass. The result is the matrices whose copies it has written.
        """
        if self._fused:
            set_fused_scale(self.optimizers[0], divisor, skip)
        elif skip:
            return set()
        elif divisor is not None and divisor != 1:
            foreach("div_", list(self._gradients.values()), divisor)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = lr * group["share"]
                if group["decay"]:
                    foreach("mul_", group["params"], 1 - group["lr"] * group["decay"])
        done = self._step_with_copies(copies, divisor) if copies and not skip else set()
        for optimizer in self.optimizers:
            optimizer.step()
        for parameter, gradient in self._gradients.items():
            parameter.grad = gradient  # a user's class may have cleared it too
        return done

    def _step_with_copies(
        self, copies: "Mapping[Tensor, Tensor | Int8Rows | None]", divisor: Tensor | None
    ) -> set[Tensor]:
        optimizer = self.optimizers[0]
        if not self._fused or type(optimizer) is not AdamW or optimizer.defaults["amsgrad"]:
            return set()
        from optk.kernels.fused.adamw import adamw_step  # only now, since it imports Numba

        done, by = set(), 1.0 if divisor is None else divisor.item()
        for group in optimizer.param_groups:
            for matrix in filter(copies.__contains__, group["params"]):
                adamw_step(matrix, optimizer.state[matrix], group, by, copies[matrix])
                matrix.grad = None  # so that torch's step leaves it out
                done.add(matrix)
        return done

    @property
    def has_evaluation_weights(self) -> bool:
        """Whether the weights to evaluate and save differ from those that gradients are taken at.

        They do for Nesterov's method and for schedule-free optimizers.
        """
        return all(hasattr(self.optimizers[0], mode) for mode in ("eval", "train"))

    @contextmanager
    def evaluation_weights(self) -> Iterator[None]:
        """Hold the weights for evaluation within the block, then restore the training weights.

        They are restored from a copy, because the optimizer's `train` does not do so bit for bit.
        """
        if not self.has_evaluation_weights:
            yield
            return
        optimizer: Any = self.optimizers[0]
        training_values = [parameter.detach().clone() for parameter in self._parameters.values()]
        optimizer.eval()
        try:
            yield
        finally:
            optimizer.train()
            for parameter, value in zip(self._parameters.values(), training_values, strict=True):
                parameter.data.copy_(value)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the state's tensors, keyed `parameter name/slot`, and the rest of it as JSON."""
        tensors: dict[str, Tensor] = {}
        other = {}
        for name, slots in self._state_by_name().items():
            for slot, value in slots.items():
                key = f"{name}/{slot}"
                if isinstance(value, Tensor):
                    tensors[key] = value
                elif slot not in ("params", "param_names"):
                    other[key] = _encode(value, key, tensors)
        return tensors, other

    def load_state(self, tensors: Mapping[str, Tensor], other: Mapping[str, Any]) -> None:
        """Restore what `state` returned."""
        device = next(iter(self._parameters.values())).device
        # Unless they are fused, torch's optimizers keep their scalar counters on the host.
        fused = any(optimizer.defaults.get("fused") for optimizer in self.optimizers)
        placed = {}
        for key, tensor in tensors.items():
            stays_on_host = not fused and key.endswith(("/step", "/mu_product"))
            placed[key] = tensor if stays_on_host else tensor.to(device)
        # A key with more slashes is a tensor inside a list or dict, which `_decode` puts back.
        values = {key: value for key, value in placed.items() if key.count("/") == 1}
        values |= {key: _decode(value, placed) for key, value in other.items()}
        slots = self._state_by_name()
        for key, value in values.items():
            name, slot = key.split("/")
            slots[name][slot] = value

    def _state_by_name(self) -> dict[str, dict[str, Any]]:
        """Return the state of every parameter and group. Some optimizers count steps by group."""
        names = {parameter: name for name, parameter in self._parameters.items()}
        slots = {}
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                slots[f"group of {names[group['params'][0]]}"] = group
                slots |= {
                    names[parameter]: optimizer.state[parameter] for parameter in group["params"]
                }
        return slots


def _build_optimizer(parameters: Mapping[str, Tensor], settings: OptimizerSettings) -> Optimizer:
    """Build an optimizer, with parameter groups by learning rate and by weight decay.

    A group has two keys that torch does not know, and that checkpoints store: `share` is its factor
    on the scheduled learning rate, and `decay` is the weight decay that `Update.step` applies.
    A user's class also gets `param_names`, which is torch's key for the names of `params`.
    """
    build, applies_decay_itself = find_optimizer(settings)
    body_lr_factor = (settings.body_lr or settings.lr) / settings.lr
    members: dict[tuple[bool, float], list[str]] = defaultdict(list)
    for name, parameter in parameters.items():
        lr_factor = body_lr_factor if name.startswith(_BODY_PREFIXES) else 1.0
        is_matrix = parameter.ndim > 1
        members[is_matrix, lr_factor].append(name)
    decay = {"decay": 0.0, "weight_decay": settings.options.get("weight_decay", 0.0)}
    decay["weight_decay" if applies_decay_itself else "decay"] += settings.weight_decay
    no_decay = dict.fromkeys(decay, 0.0)
    groups = []
    for (is_matrix, lr_factor), names in members.items():
        group: dict[str, Any] = {"params": [parameters[name] for name in names], "share": lr_factor}
        if settings.imported:
            group["param_names"] = names
        groups.append(group | (decay if is_matrix else no_decay))
    return build(groups)


def _is_block_matrix(name: str, weight: Tensor) -> bool:
    return name.startswith("body.blocks.") and weight.ndim == 2


def _block_matrices(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return views of the matrices that Muon trains, with query, key and value split apart."""
    views = {}
    for name, weight in weights.items():
        if _is_block_matrix(name, weight):
            assert weight.grad is not None
            suffixes = [".query", ".key", ".value"] if ".qkv." in name else [""]
            pieces = zip(
                weight.data.chunk(len(suffixes)), weight.grad.chunk(len(suffixes)), strict=True
            )
            for suffix, (view, gradient) in zip(suffixes, pieces, strict=True):
                view.grad = gradient
                views[name + suffix] = view
    return views


def _encode(value: Any, key: str, tensors: dict[str, Tensor]) -> Any:
    """Convert a state value to JSON. Its tensors go into `tensors`, and leave their keys behind."""
    if isinstance(value, Tensor):
        # Keep a column-major layout, because a matmul rounds differently in the other layout.
        column_major = value.ndim == 2 and not value.is_contiguous()
        tensors[key] = value.T if column_major else value
        return {"transposed" if column_major else "tensor": key}
    if isinstance(value, list | tuple):
        items = [_encode(item, f"{key}/{index}", tensors) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": _encode(list(value.items()), key, tensors)}
    if not isinstance(value, int | float | str | None):
        raise InputError(
            f"The optimizer keeps a {type(value).__name__} as {key}, which no checkpoint can hold. "
            "Keep tensors, numbers, texts, and lists or dicts of those."
        )
    return value


def _decode(value: Any, tensors: Mapping[str, Tensor]) -> Any:
    match value:
        case list():
            return [_decode(item, tensors) for item in value]
        case {"tensor": key}:
            return tensors[key]
        case {"transposed": key}:
            return tensors[key].T
        case {"tuple": items}:
            return tuple(_decode(items, tensors))
        case {"dict": items}:
            return dict(_decode(items, tensors))
    return value
