"""When int8 can be used, and when it is the default."""

import torch

from optk.errors import InputError
from optk.kernels import can_fuse
from optk.kernels.devices import VECTOR_SIZE, cpu_has_int8
from optk.model.architecture import Architecture
from optk.model.families import FAMILIES
from optk.recipe.schema import TrainSettings

_NARROWEST = 128  # below this width, rounding costs as much as the faster matmuls save


def trains_in_int8(
    settings: TrainSettings, architecture: Architecture, device: torch.device
) -> bool:
    """Whether `auto` takes int8: where it is faster, and measured scores show no loss."""
    is_proven = FAMILIES[architecture.family].int8_by_default and architecture.norm != "batch"
    is_faster = architecture.hidden >= _NARROWEST
    return is_proven and is_faster and _obstacle(settings, architecture, device) is None


def check_int8(settings: TrainSettings, architecture: Architecture, device: torch.device) -> None:
    if obstacle := _obstacle(settings, architecture, device):
        raise InputError(f"train.precision is int8, but {obstacle}. Use --set train.precision=auto")


def _obstacle(
    settings: TrainSettings, architecture: Architecture, device: torch.device
) -> str | None:
    if device.type != "cpu":
        return f"int8 is for CPUs, and this run is on {device}"
    if not cpu_has_int8():
        return "that needs Linux and a processor with AVX-512 VNNI"
    if not can_fuse(architecture, device, "int8"):
        return f"the model's widths and its heads' size are not all multiples of {VECTOR_SIZE}"
    if settings.parallel == "fsdp":
        return "train.parallel is fsdp, under which no rank keeps whole weights to round"
    if settings.compile is True:
        return "train.compile is true, and torch cannot compile the int8 kernels"
    return None
