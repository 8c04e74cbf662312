"""Choosing the device, the precision and the way to cut a batch for this machine."""

import gc
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch

from optk.errors import InputError
from optk.kernels.devices import (
    Precision,
    activation_dtype,
    fastest_precision,
    gpu_architecture,
    has_kernels,
)
from optk.model.architecture import Architecture
from optk.training.distributed import ranks

_CPU_ACTIVATION_BYTES, _CPU_FEWEST = 3 << 29, 1024
_THREADS_PER_LANE = 8
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_STATE_BYTES = 20  # a parameter's weight, gradient, two moments and working copy


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = _automatic_device()
    if name.startswith("cuda") and ranks.size() > 1:
        if name != "cuda":
            raise InputError(f"train.device is {name}, but each rank needs a GPU of its own.")
        name = f"cuda:{ranks.local_rank()}"
    device = torch.device(name)
    if device.type == "cuda":
        _check_gpu(device)
        if device.index is not None:
            torch.cuda.set_device(device)
    return device


def _automatic_device() -> str:
    """A GPU if torch has kernels for one, and otherwise the CPU."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    usable = [index for index in range(count) if has_kernels(torch.device("cuda", index))]
    if not usable:
        return "cpu"
    if len(usable) == count or ranks.size() > 1:  # a rank's number decides its GPU
        return "cuda"
    return f"cuda:{usable[0]}"


def _check_gpu(device: torch.device) -> None:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (device.index or 0) >= count:
        raise InputError(
            f"This run needs {device}, but torch sees {count} GPU(s). "
            "Start fewer ranks, or use --set train.device=auto"
        )
    if not has_kernels(device):
        raise InputError(
            f"This run needs {device} ({torch.cuda.get_device_name(device)}, "
            f"{gpu_architecture(device)}), but torch {torch.__version__} has kernels only for "
            f"{', '.join(torch.cuda.get_arch_list())}. Install a torch that is built for this GPU, "
            "hide the GPU with CUDA_VISIBLE_DEVICES, or use --set train.device=cpu"
        )


def memory_of(device: torch.device) -> int:
    """A GPU's bytes, or the machine's within any limit of its container."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(int(psutil.virtual_memory().total), int(limit) if limit.isdigit() else 2**62)


def free_memory(device: torch.device) -> None:
    """Free what earlier runs in this process left. A CUDA graph freed later breaks newer ones."""
    if device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()


def check_fits(
    architecture: Architecture, device: torch.device, copies: int, shards: int = 1
) -> None:
    """`copies` counts the fp32 values for each parameter: its weight, gradient and state."""
    hidden, mlp_widths = architecture.hidden, architecture.feed_forward + architecture.up_width
    blocks = architecture.layers * hidden * (4 * hidden + mlp_widths)
    rest = hidden * (architecture.vocab_size + architecture.positions)
    values = max(blocks + rest, copies * (rest + blocks // shards))
    needed, memory = 4 * values, memory_of(device)
    if needed > memory:
        raise InputError(
            f"A model of {blocks + rest:,} parameters needs over {needed / 1e9:,.1f} GB, and "
            f"{device} has {memory / 1e9:,.1f} GB. Lower model.layers, model.hidden, "
            "tokenizer.vocab_size or data.max_length."
        )


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    if not wanted or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def choose_precision(device: torch.device) -> Precision:
    return fastest_precision(device)


def choose_lanes(architecture: Architecture, device: torch.device, fused: bool = False) -> int:
    """A lane for each few cores. A narrow model's short operations would wait for the GIL.

    Without the fused kernels, even two cores are used better by two lanes than by one.
    """
    if device.type != "cpu" or architecture.norm == "batch" or architecture.hidden < 512:
        return 1
    threads = torch.get_num_threads()
    most = max(threads // _THREADS_PER_LANE, 1 if fused else 2)
    return max(count for count in range(1, most + 1) if threads % count == 0)


def choose_token_budget(
    architecture: Architecture,
    parameters: int,
    length: int,
    device: torch.device,
    precision: str,
    recompute: bool = False,
) -> int:
    """The tokens whose activations fit beside the model's weights and optimizer state."""
    size, hidden = activation_dtype(precision, device).itemsize, architecture.hidden
    block_bytes = size * (12 * hidden + 2 * architecture.up_width + 2 * architecture.heads * length)
    if recompute:  # one block's activations, and each block's input
        token_bytes = block_bytes + architecture.layers * size * hidden
    else:
        token_bytes = architecture.layers * block_bytes
    if device.type == "cuda":
        free_memory(device)
        free = torch.cuda.mem_get_info(device)[0] - _STATE_BYTES * parameters
        return max(length, min(free // 2 // token_bytes, 65536))
    # On a CPU, more tokens gain nothing, and fewer spend their time on adding gradients.
    return max(length, min(max(_CPU_ACTIVATION_BYTES // token_bytes, _CPU_FEWEST), 8192))


def seconds_per_token(
    architecture: Architecture, length: int, device: torch.device, precision: str
) -> float:
    """A rough cost of training, from this machine's speed at one of the model's matmuls."""
    hidden, inner = architecture.hidden, architecture.feed_forward
    rows = 8192 if device.type == "cuda" else 256
    x = torch.ones(rows, hidden, dtype=activation_dtype(precision, device), device=device)
    matrix = x.new_ones(inner, hidden)
    times = []
    for _ in range(4):
        start = time.perf_counter()
        (x @ matrix.T)[0, 0].item()
        times.append(time.perf_counter() - start)
    multiplications = architecture.layers * hidden * (4 * hidden + 2 * inner + 2 * length)
    if architecture.causal:
        multiplications += hidden * architecture.vocab_size
    # Forward and backward are three passes; the rest of a step adds about a third.
    seconds = 4 * multiplications * min(times) / (rows * hidden * inner)
    return seconds / 2 if precision == "int8" else seconds


def describe(device: torch.device) -> dict[str, object]:
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    else:
        name = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    threads = torch.get_num_threads()
    return {"device": device.type, "name": name, "cores": os.cpu_count(), "threads": threads}
