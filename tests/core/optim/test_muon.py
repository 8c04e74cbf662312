"""Muon against its equation, in the precision that is quick on the device."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from optk.optim.muon import orthogonalise
from optk.optim.update import Update
from optk.recipe.optimizers import OptimizerSettings

NAME = "body.blocks.0.expand.weight"


def muon_of(weight, **settings):
    weight.grad = torch.zeros_like(weight)
    return Update({NAME: weight}, OptimizerSettings(name="muon", **settings))


def orthogonalised(matrix):
    """Newton-Schulz keeps the singular vectors, and applies a quintic to each singular value."""
    u, s, v = torch.linalg.svd(matrix.double(), full_matrices=False)
    s = s / s.norm()
    for _ in range(5):
        s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
    return u * s @ v


@pytest.mark.parametrize("shape", [(16, 48), (48, 16), (32, 32)])
@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-4), ("fp16", 0.01), ("bf16", 0.05)])
def test_muon_follows_its_equation_even_for_tiny_gradients(shape, precision, error, monkeypatch):
    monkeypatch.setattr("optk.optim.muon.fastest_precision", lambda device: precision)
    torch.manual_seed(0)
    weight = 0.02 * torch.randn(shape)
    update, theta, b = muon_of(weight, weight_decay=0.1), weight.double(), 0
    for eta in (0.1, 0.3, 0.2):
        g = weight.grad.normal_(0, 1e-6).double()
        b = 0.95 * b + 0.05 * g
        direction = orthogonalised(0.95 * b + 0.05 * g)
        theta = theta - eta * (0.2 * max(shape) ** 0.5 * direction + 0.1 * theta)
        update.step(eta)
    assert (weight - theta).norm() < error * theta.norm()


@pytest.mark.parametrize("shape", [(128, 128), (128, 512), (512, 128)])
@pytest.mark.parametrize("rank", [1, 8, 128])
def test_rounding_stays_small_when_a_gradient_has_few_directions(shape, rank):
    torch.manual_seed(rank)
    gradient = (
        torch.randn(shape[0], rank) * torch.logspace(0, -6, rank) @ torch.randn(rank, shape[1])
    )
    expected = orthogonalised(gradient)
    assert (orthogonalise(gradient, torch.float32) - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_muon_multiplies_in_bf16_only_where_the_processor_has_it(native, dtype, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    dtypes = set()

    class Watching(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.addmm:
                dtypes.add(args[0].dtype)
            return function(*args, **kwargs or {})

    update = muon_of(torch.ones(4, 4))
    with Watching():
        update.step(0.1)
    assert dtypes == {dtype}


def test_muons_state_is_that_of_torchs_muon():
    ours, theirs = torch.ones(4, 6), torch.ones(4, 6)
    update, reference = muon_of(ours), torch.optim.Muon([theirs])
    for _ in range(2):
        theirs.grad = ours.grad.normal_().clone()
        update.step(0.1), reference.step()
    expected = {f"{NAME}/{slot}": value for slot, value in reference.state[theirs].items()}
    torch.testing.assert_close(update.state()[0], expected)
