"""Each fused kernel, against the plain module that it stands for."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from optk.kernels import apply_kernels
from optk.kernels.dropout import seed_dropout
from optk.kernels.fused import launching
from optk.kernels.fused.few_rows import FewRowsLinear, speed_up_few_rows
from optk.model.architecture import Architecture
from optk.model.attention import Attention, Rotary, Sequences
from optk.model.layers import MLP, Residual, RMSNorm

CPU = torch.device("cpu")
SHAPE = Architecture("bert", 100, layers=1, hidden=64, heads=2, feed_forward=96, positions=64)
TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 0.01}
in_both_precisions = pytest.mark.parametrize("dtype", TOLERANCES)


@pytest.fixture(autouse=True, params=[1, 3], ids="{} threads".format)
def threads(request, monkeypatch):
    monkeypatch.setattr(launching, "_FEWEST_SHARED", 0)
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(before)


def fused(module):
    return apply_kernels(copy.deepcopy(module), fused=True)


def passes(module, x, *rest):
    """The output, and the gradients of x and of each parameter."""
    x = x.detach().requires_grad_()
    output = module(x, *rest)
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return output, *torch.autograd.grad((output * direction).sum(), [x, *module.parameters()])


def assert_near(found, expected, tolerance):
    for ours, plain in zip(found, expected, strict=True):
        assert (ours.double() - plain).norm() <= tolerance * plain.norm()


def sequences_of(lengths):
    return Sequences(np.array(lengths), positions=torch.empty(0))


@in_both_precisions
@pytest.mark.parametrize("bias", [True, False])
def test_layer_norm(dtype, bias):
    plain = nn.LayerNorm(96, bias=bias)
    for parameter in plain.parameters():
        nn.init.normal_(parameter)
    x = (5 + torch.randn(1000, 96)).to(dtype)
    assert_near(passes(fused(plain), x), passes(plain.double(), x.double()), TOLERANCES[dtype])


@in_both_precisions
def test_rms_norm_of_each_head(dtype):
    plain = RMSNorm(64, eps=1e-6)
    nn.init.normal_(plain.weight)
    x = (2 + torch.randn(100, 3, 64)).to(dtype)
    assert_near(passes(fused(plain), x), passes(plain.double(), x.double()), TOLERANCES[dtype])


@in_both_precisions
@pytest.mark.parametrize("gelu", ["erf", "tanh"])
@pytest.mark.parametrize("gated", [False, True])
def test_mlp(dtype, gelu, gated):
    plain = MLP(replace(SHAPE, gelu=gelu, gated=gated)).to(dtype)
    x = (torch.randn(50, 64) * torch.logspace(-2, 2, 50)[:, None]).to(dtype)
    assert_near(passes(fused(plain), x), passes(plain.double(), x.double()), TOLERANCES[dtype])


@in_both_precisions
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("window", [None, 3, 40])
@pytest.mark.parametrize("head_size", [32, 96])
def test_attention(dtype, causal, window, head_size):
    lengths = [1, 130, 7, 32, 33, 2, 64]
    plain = Attention(causal, window, dropout_p=0)
    qkv = (2 * torch.randn(sum(lengths), 3, 2, head_size)).to(dtype)
    expected = passes(plain, qkv.double(), sequences_of(lengths))
    assert_near(passes(fused(plain), qkv, sequences_of(lengths)), expected, TOLERANCES[dtype])


@in_both_precisions
@pytest.mark.parametrize("head_size", [32, 64, 128])
def test_rotary_positions(dtype, head_size):
    plain, qkv = Rotary(10_000.0), torch.randn(50, 3, 2, head_size).to(dtype)
    sequences = Sequences(np.array([50]), positions=torch.arange(50) * 7)
    expected = passes(plain, qkv.double(), sequences)
    assert_near(passes(fused(plain), qkv, sequences), expected, TOLERANCES[dtype])


def test_a_sequence_that_is_not_finite_spoils_no_other():
    qkv = torch.randn(45, 3, 2, 32)
    qkv[:40] = torch.nan
    output, gradient = passes(fused(Attention(False, None, 0)), qkv, sequences_of([40, 5]))
    assert output[:40].isnan().all()
    assert output[40:].isfinite().all() and gradient[40:].isfinite().all()


@pytest.mark.parametrize("causal", [False, True])
def test_attention_dropout_drops_its_share_and_has_that_masks_gradient(causal):
    attention, length, heads = fused(Attention(causal, None, dropout_p=0.25)), 64, 8
    # With equal scores and one-hot values, each output is a query's row of weights.
    probe = torch.zeros(length, 3, heads, length)
    probe[:, 2] = torch.eye(length)[:, None]
    seed_dropout(0, CPU)
    kept = (attention(probe, sequences_of([length])) > 0).transpose(0, 1)
    visible = torch.ones(length, length).tril(0 if causal else length).bool()
    assert kept[:, visible].float().mean() == pytest.approx(0.75, abs=0.01)
    assert (kept[0] == kept[1])[visible].float().mean() == pytest.approx(0.625, abs=0.03)

    class Masked(nn.Module):
        def forward(self, qkv):
            query, key, value = qkv.permute(1, 2, 0, 3)
            weights = (query @ key.mT / 8).masked_fill(~visible, -torch.inf).softmax(-1)
            return (weights * kept / 0.75 @ value).transpose(0, 1)

    qkv = torch.randn_like(probe)
    seed_dropout(0, CPU)
    found = passes(attention, qkv, sequences_of([length]))
    assert_near(found, passes(Masked(), qkv.double()), 1e-5)


@in_both_precisions
def test_the_residuals_dropout_is_unbiased_independent_and_the_same_in_both_passes(dtype):
    residual = fused(Residual(dropout_p=0.2))
    x = torch.full((1000, 256), 2.0, requires_grad=True)
    branch = torch.ones(1000, 256, dtype=dtype, requires_grad=True)
    seed_dropout(0, CPU)
    output, again = residual(x, branch), residual(x, branch)
    d_x, d_branch = torch.autograd.grad(output.sum(), [x, branch])
    assert output.unique().tolist() == [2, 3.25]
    assert torch.equal(d_branch.float(), output - 2) and (d_x == 1).all()
    dropped = output == 2
    assert dropped.float().mean() == pytest.approx(0.2, abs=0.003)
    for other in (again == 2, dropped.roll(1, 0), dropped.roll(1, 1)):
        assert (dropped & other).float().mean() == pytest.approx(0.04, abs=0.002)


def test_a_row_that_ends_within_a_vector_is_refused():
    with pytest.raises(ValueError, match="multiple of 32"):
        fused(nn.LayerNorm(24))(torch.randn(3, 24))


@pytest.mark.parametrize("rows", [1, 4, 7, 32, 33])
@pytest.mark.parametrize("traits", [{}, {"gated": True, "mlp_bias": False}])
def test_layers_for_few_rows(rows, traits):
    plain, x = MLP(replace(SHAPE, **traits)), torch.randn(rows, SHAPE.hidden)
    fast = apply_kernels(copy.deepcopy(plain))
    speed_up_few_rows(fast)
    assert type(fast.up_proj) is FewRowsLinear
    with torch.no_grad():
        assert_near([fast(x)], [plain.double()(x.double())], TOLERANCES[torch.float32])
