"""XLNet's objective: what each prediction sees, which tokens are targets, and the saved model."""

import copy

import numpy as np
import pytest
import torch
import transformers

import optk
from families import recipe
from optk.batch import Example, Targets, pack
from optk.errors import InputError
from optk.events import finish
from optk.kernels import apply_kernels
from optk.model.architecture import Architecture
from optk.model.network import Network
from optk.recipe.tasks import PermutationLMSettings
from optk.run.plan import make_plan
from optk.tasks.language.permutation_lm import choose_spans, query_vectors
from samples import CPU, assert_same_run, logged, run, small_recipe, stop_after

MASK = 4
TOKENS = np.arange(10, 22)
ORDER = np.array([7, 2, 8, 3, 10])
TRAITS = {
    "learned": {},
    "rotary": {"rotary_bases": (100, 100, 100), "qk_norm": True, "norm_placement": "pre"},
    "sliding": {"windows": (None, 2, None)},
}


def network_with(traits):
    architecture = Architecture("bert", 50, 3, 32, 2, 64, positions=128, **TRAITS[traits])
    return Network(architecture, "masked_lm").fill({}, std=0.2).eval()


def example(tokens=TOKENS, order=ORDER):
    return Example(tokens, {"permutation": Targets(order, tokens[order])}, query_token=MASK)


def vectors(network, *examples):
    return query_vectors(network, pack(examples, CPU, 32))[0]


@pytest.mark.parametrize("prepare", [lambda plain: plain, apply_kernels], ids=["plain", "kernels"])
@pytest.mark.parametrize("traits", TRAITS)
@torch.no_grad()
def test_a_prediction_depends_on_the_context_and_earlier_targets_alone(traits, prepare):
    network = prepare(network_with(traits))
    before = vectors(network, example())
    for position in range(len(TOKENS)):
        tokens = TOKENS.copy()
        tokens[position] = 40
        moved = (vectors(network, example(tokens)) != before).any(1).tolist()
        rank = ORDER.tolist().index(position) if position in ORDER else -1
        assert moved == [target > rank for target in range(len(ORDER))]


def test_a_prediction_knows_its_own_position():
    network, swapped = network_with("rotary"), ORDER[[1, 0, 2, 3, 4]]
    first, other = (vectors(network, example(order=order))[0] for order in (ORDER, swapped))
    assert (first - other).norm() > 0.01 * first.norm()


@pytest.mark.parametrize("traits", TRAITS)
def test_a_packed_batch_through_the_kernels_equals_plain_sequences_one_at_a_time(traits):
    random, plain = np.random.default_rng(0), network_with(traits)
    shapes = [(40, 7), (3, 0), (90, 15), (5, 4), (120, 21)]
    examples = [example(random.integers(5, 50, n), random.permutation(n)[:k]) for n, k in shapes]
    fast = apply_kernels(copy.deepcopy(plain))
    expected = torch.cat([vectors(plain, one) for one in examples])
    found = vectors(fast, *examples)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    gradients = [
        torch.autograd.grad(x.sin().mean(), list(network.body.parameters()))
        for x, network in ((found, fast), (expected, plain))
    ]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)


def test_a_sixth_of_the_places_are_targets_in_spans_of_one_to_five():
    random, lengths, covered = np.random.default_rng(0), set(), set()
    for _ in range(200):
        places = choose_spans(120, PermutationLMSettings(), random)
        assert len(set(places)) == 20
        lengths |= set(map(len, np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)))
        covered |= set(places)
    assert lengths == {1, 2, 3, 4, 5} and covered == set(range(120))
    assert choose_spans(1, PermutationLMSettings(), random).tolist() == [0]
    everything = choose_spans(9, PermutationLMSettings(target_rate=1), random)
    assert everything.tolist() == list(range(9))


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("optk.run.training.write_report", lambda *_: None)


def test_its_loss_falls_and_its_model_loads_in_transformers_and_fine_tunes(story, no_report):
    keys = {"train__steps": 60, "train__eval_every": 20, "train__batch_size": 8}
    keys |= {"model__position_encoding": "rotary", "optimizer__lr": 1e-2}
    summary = run(small_recipe("permutation-lm", story, **keys), "base")
    losses = [line["loss"] for line in logged("base") if line["kind"] != "train"]
    assert losses == sorted(losses, reverse=True) and losses[-1] < 0.7 * np.log(400)
    scores = optk.evaluate("base", settings={"train.precision": "fp32"})
    assert scores["metrics"]["loss"] == pytest.approx(summary["metrics"]["loss"], rel=1e-4)

    text = "Ada sails to [MASK]"
    (theirs,) = transformers.pipeline("fill-mask", "base/model")(text, top_k=1)
    ours = optk.load_model("base").predict(text)["candidates"][0][0]
    assert ours["probability"] == pytest.approx(theirs["score"], abs=1e-4)
    run(recipe("classify", **{"tokenizer.max_unknown": 1}))
    _, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        "run/model", output_loading_info=True
    )
    assert not report["missing_keys"] and not report["unexpected_keys"]


def test_a_stopped_run_in_bf16_with_dropout_resumes_bit_for_bit(story, no_report):
    planned = small_recipe("permutation-lm", story, model__dropout=0.1, train__precision="bf16")
    run(planned, "whole")
    stop_after(planned, 3)
    run(planned, resume=True)
    assert_same_run("run", "whole")


def test_batch_normalisation_is_refused(story):
    with pytest.raises(InputError, match="would leak the targets"):
        finish(make_plan(small_recipe("permutation-lm", story, model__norm="batch")))
