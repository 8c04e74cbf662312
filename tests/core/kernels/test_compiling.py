"""Compiled blocks and CUDA graphs against plain blocks, and the rest of the GPU's path."""

import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from optk.batch import Example, pack
from optk.events import finish
from optk.kernels import apply_kernels, compiling
from optk.kernels.attention import GroupedAttention
from optk.kernels.compiling import GraphedBlocks, graph_blocks, rounded_boundaries
from optk.model.from_scratch import from_preset
from optk.model.network import Network
from optk.recipe import revise
from optk.recipe.presets import PRESETS
from optk.recipe.schema import ModelSettings
from optk.run.plan import make_plan
from optk.run.setup import make_trainer
from optk.run.training import train
from samples import (
    CPU,
    assert_same_run,
    curve,
    needs_gpu,
    run,
    saved_weights,
    small_recipe,
    stop_after,
    with_notes,
)

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")


@pytest.fixture(autouse=True)
def nothing_compiled_yet():
    torch.compiler.reset()


@needs_compiler
def test_compiled_blocks_train_like_plain_ones_and_save_the_same_names(story):
    run(small_recipe("mlm-nsp", story), "plain")
    _, notes = with_notes(train(small_recipe("mlm-nsp", story, train__compile=True), Path("fast")))
    assert "uncompiled" not in notes
    assert curve("fast") == pytest.approx(curve("plain"), abs=1e-4)
    assert saved_weights("fast").keys() == saved_weights("plain").keys()


@needs_compiler
def test_a_compiled_run_with_dropout_resumes_bit_for_bit(story):
    keys = {"train__compile": True, "model__dropout": 0.1, "train__save_every": 2}
    recipe = small_recipe("causal-lm", story, **keys)
    run(recipe, "whole")
    stop_after(recipe, 2)
    run(recipe, resume=True)
    assert_same_run("run", "whole")


def test_without_a_compiler_the_run_goes_on_and_says_so_once(story):
    recipe = small_recipe("causal-lm", story, train__compile=True, model__hidden=24)
    with torch._inductor.config.patch({"cpp.cxx": ("/no/such/compiler",)}):
        summary, notes = with_notes(train(recipe, Path("run")))
    assert notes.count("uncompiled") == 1 and summary["steps"] == 6


@pytest.mark.parametrize("failing", ["forward", "backward", "capture"])
def test_a_failure_in_a_later_step_leaves_the_plain_run_and_one_note(failing, story, monkeypatch):
    calls = count()

    def fail_later(*_):
        if next(calls) >= 11:  # in the middle of a step, with some gradients already added
            raise RuntimeError("the compiler has crashed\nand says much more")

    def compiled(function):
        def after_attention(*inputs):
            output = function(*inputs)
            if failing == "forward":
                fail_later()
            elif failing == "backward":
                output.register_hook(fail_later)
            return output

        return after_attention

    monkeypatch.setattr(torch, "compile", compiled)
    if failing == "capture":
        monkeypatch.setattr(compiling, "flash_fits", lambda *_: True)
        monkeypatch.setattr(GraphedBlocks, "capture", lambda *_: 1 / 0)
    recipe = small_recipe("causal-lm", story, model__dropout=0.1, train__token_budget=64)
    run(recipe, "plain")
    _, notes = with_notes(train(revise(recipe, {"train.compile": True}), Path("run")))
    assert notes.count("uncompiled") == 1 and "much more" not in notes
    assert_same_run("run", "plain")


@given(st.lists(st.integers(1, 512), min_size=1, max_size=70))
def test_rounding_for_a_graph_keeps_each_sequence_and_wastes_little(lengths):
    rounded = np.diff(rounded_boundaries(np.array(lengths), 512))
    assert rounded[: len(lengths)].tolist() == lengths
    assert rounded.min() >= 0 and rounded.max() <= 512 and len(rounded).bit_count() == 1
    assert rounded.sum() <= 1.25 * sum(lengths) + 64


@pytest.mark.parametrize("name", ["gpt-tiny", "bert-tiny"])
def test_a_graphs_filler_changes_no_output_or_gradient(name, monkeypatch):
    def flash(boundaries, longest, causal):
        lengths = boundaries.diff().long().numpy()
        return GroupedAttention(lengths[lengths > 0], 2, causal, torch.zeros(1))

    monkeypatch.setattr(compiling, "FlashAttention", flash)
    monkeypatch.setattr(GraphedBlocks, "capture", lambda self, stack, *_: stack)
    shape = from_preset(PRESETS[name], ModelSettings(name=name), 50)
    shape = type(shape)(**vars(shape) | {"dropout": 0, "attention_dropout": 0})
    body = apply_kernels(Network(shape).fill({})).body
    batch = pack([Example(np.arange(length), {}) for length in (9, 40, 21)], CPU)

    def outputs():
        x = body(batch, torch.tensor([0, 30, 69]))
        return x, torch.autograd.grad(x.sin().sum(), list(body.parameters()))

    plain = outputs()
    graph_blocks(body)
    torch.testing.assert_close(outputs(), plain, atol=1e-4, rtol=1e-4)
    assert list(body.blocks.graphs) == [(128, 5, 512)]


@needs_gpu
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("task", ["causal-lm", "mlm-nsp"])
def test_on_a_gpu_graphs_track_the_cpu(task, precision, story):
    recipe = small_recipe(task, story)
    run(recipe, "cpu")
    keys = {"train.device": "cuda", "train.precision": precision, "train.compile": True}
    _, notes = with_notes(train(revise(recipe, keys), Path("gpu")))
    assert "uncompiled" not in notes and curve("gpu") == pytest.approx(curve("cpu"), rel=0.05)


@needs_gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_nothing_waits_for_the_gpu_until_a_step_is_queued(compiled, story):
    keys = {"train__device": "cuda", "train__precision": "bf16", "train__compile": compiled}
    plan = finish(make_plan(small_recipe("mlm-nsp", story, model__dropout=0.1, **keys)))
    trainer = finish(make_trainer(plan))
    examples = [plan.splits.train.example(n, np.random.default_rng(n)) for n in range(4)]
    first = trainer.step(examples, 1, 0.0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        second = trainer.step(examples, 2, 0.0, lambda: torch.cuda.set_sync_debug_mode("default"))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert first.loss != second.loss == pytest.approx(first.loss, rel=0.1)  # by their masks alone
