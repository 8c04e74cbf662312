"""Whole runs in int8, and when it is chosen. Where the processor lacks it, the tests pretend."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import optk
from families import DECODERS, pretraining_task, save_family
from optk import kernels
from optk.compare.trial import PlanCache
from optk.errors import InputError
from optk.events import finish
from optk.model.families import FAMILIES
from optk.recipe import read_recipe, revise
from optk.run import training
from optk.run.plan import make_plan
from optk.run.setup import make_trainer
from optk.training import hardware, lanes, precision
from samples import (
    CPU,
    assert_same_run,
    run,
    saved_weights,
    small_recipe,
    stop_after,
    travel_rows,
    write_rows,
)

FUSABLE = {"model__hidden": 64, "model__heads": 2}
WIDE = {"model__hidden": 256, "model__heads": 4, "train__precision": "auto"}


@pytest.fixture(autouse=True)
def has_int8(monkeypatch):
    monkeypatch.setattr(kernels, "cpu_has_fused_kernels", lambda: True)

    def pretend(answer):
        for module in (precision, training):
            monkeypatch.setattr(module, "cpu_has_int8", lambda: answer)

    pretend(True)
    monkeypatch.setitem(FAMILIES, "bert", replace(FAMILIES["bert"], int8_by_default=True))
    return pretend


def gradient_of(recipe, **keys):
    """The first step's loss, its gradient, and the norm that would clip it."""
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    plan = finish(make_plan(revise(recipe, keys)))
    trainer, random = finish(make_trainer(plan)), np.random.default_rng(0)
    examples = [plan.splits.train.example(n, random) for n in range(8)]
    trainer.accumulate(examples[::-1], step=1)  # its sums must not linger
    loss = trainer.accumulate(examples, step=2)
    return loss.item(), trainer.gradients.flat, trainer.gradients.norm().item()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_the_gradient_of_fp32_within_rounding(family, story):
    task = pretraining_task(family)
    save_family("base", family, task, 128, 0.02)
    keys = {"model.name": "base", "data.train": str(story), "data.max_length": 24}
    recipe = optk.load_recipe("gpt-continue" if family in DECODERS else "bert-continue", keys)
    loss, gradient, norm = gradient_of(recipe, train__precision="int8")
    exact_loss, exact, _ = gradient_of(recipe, train__precision="fp32")
    assert loss == pytest.approx(exact_loss, rel=0.003)
    assert (gradient - exact).norm() < 0.05 * exact.norm()
    assert norm == pytest.approx(gradient.double().norm().item(), rel=1e-5)


@pytest.mark.parametrize(
    "keys",
    [
        {"train__token_budget": 64},
        {"train__lanes": 2},
        {"train__activation_checkpointing": True},
    ],
    ids=str,
)
def test_cutting_a_step_up_changes_only_its_rounding(story, monkeypatch, keys):
    monkeypatch.setattr(lanes, "_FEWEST_TOKENS", 16)
    recipe = small_recipe("mlm-nsp", story, train__precision="int8", **FUSABLE)
    _, whole, _ = gradient_of(recipe)
    _, cut, norm = gradient_of(recipe, **keys)
    assert (cut - whole).norm() < 0.03 * whole.norm()
    assert norm == pytest.approx(cut.double().norm().item(), rel=1e-5)


def test_recomputed_blocks_draw_the_same_masks(story):
    recipe = small_recipe("mlm", story, train__precision="int8", model__dropout=0.2, **FUSABLE)
    recomputed = gradient_of(recipe, train__activation_checkpointing=True)
    assert torch.equal(recomputed[1], gradient_of(recipe)[1])


@pytest.mark.parametrize("optimizer", ["adamw", "bert-adam", "muon", "nag"])
def test_a_run_resumes_exactly_learns_as_in_fp32_and_saves_the_model_that_it_scored(
    story, optimizer
):
    keys = {"optimizer__name": optimizer, "optimizer__lr": 3e-3, "model__dropout": 0.1, **FUSABLE}
    recipe = small_recipe("causal-lm", story, train__precision="int8", train__steps=12, **keys)
    loss = run(recipe, "whole")["metrics"]["loss"]
    stop_after(recipe, 4)  # not at an evaluation, after which the int8 copies are made anew
    run(recipe, resume=True)
    assert_same_run("run", "whole")
    assert {weight.dtype for weight in saved_weights("run").values()} == {torch.float32}
    assert optk.evaluate("run")["metrics"]["loss"] == pytest.approx(loss, rel=1e-5)
    exact = run(revise(recipe, {"train.precision": "fp32"}), "fp32")["metrics"]["loss"]
    assert loss == pytest.approx(exact, rel=0.005)


def test_predictions_in_int8_are_near_those_in_fp32():
    save_family("base", "bert", "mlm", 128, 0.02)
    rows = travel_rows("classify")
    keys = {"model.name": "base", "data.train": write_rows("rows.jsonl", rows), "train.steps": 9}
    optk.train(optk.load_recipe("classify", keys | {"data.max_length": 32}), "run")
    found, expected = (
        [
            answer["probability"]
            for answer in optk.load_model("run", settings={"train.precision": name}).predict_many(
                rows
            )
        ]
        for name in ("int8", "fp32")
    )
    assert found != expected and found == pytest.approx(expected, abs=0.02)


def test_only_training_takes_int8_by_itself(story):
    recipe, floats = small_recipe("mlm", story, **WIDE), hardware.choose_precision(CPU)
    assert run(revise(recipe, {"train.steps": 1}))["hardware"]["precision"] == "int8"
    assert finish(PlanCache().of(recipe)).recipe.train.precision == floats
    scores = [optk.evaluate("run", settings={"train.precision": p}) for p in ("auto", floats)]
    assert scores[0]["metrics"] == scores[1]["metrics"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model__heads": 16}, "multiples of 32"),
        ({"train__parallel": "fsdp"}, "fsdp"),
        ({"train__compile": True}, "train.compile"),
        ({}, "AVX-512 VNNI"),
    ],
)
def test_where_int8_cannot_run_auto_passes_it_over_and_asking_for_it_is_an_error(
    story, has_int8, keys, cause
):
    has_int8(bool(keys))
    recipe = small_recipe("mlm", story, **WIDE | keys)
    assert finish(make_plan(recipe)).recipe.train.precision != "int8"
    with pytest.raises(InputError, match=cause):
        finish(make_plan(revise(recipe, {"train.precision": "int8"})))


def test_a_family_whose_scores_are_unmeasured_takes_int8_only_if_asked(story, monkeypatch):
    monkeypatch.setitem(FAMILIES, "bert", replace(FAMILIES["bert"], int8_by_default=False))
    assert finish(make_plan(small_recipe("mlm", story, **WIDE))).recipe.train.precision != "int8"


def test_a_run_that_took_int8_by_itself_resumes_on_a_processor_without_it(story, has_int8):
    recipe = small_recipe("mlm", story, **WIDE)
    stop_after(recipe, 3)
    assert read_recipe("run/recipe.yaml").train.precision == "int8"
    has_int8(False)
    assert run(recipe, resume=True)["hardware"]["precision"] == hardware.choose_precision(CPU)
