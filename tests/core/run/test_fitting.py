"""Settings that are chosen for a small data set, and those that never are."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sklearn.linear_model import LogisticRegression

import optk
from families import save_family
from optk.events import finish
from optk.recipe import read_recipe
from optk.run.new_head import linear_probe
from optk.run.plan import make_plan
from optk.run.resolver import resolve_recipe
from samples import PLACES, assert_same_run, run, stop_after, travel_rows, write_rows


@pytest.fixture(autouse=True)
def base(own_folder):
    save_family("base", "bert", spread=0.02)


def recipe_of(count, name="classify", **keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    rows = write_rows(f"{count}.jsonl", travel_rows("classify", count))
    base = {"model.name": "base", "data.train": str(rows), "data.max_length": 32, "data.holdout": 0}
    return optk.load_recipe(name, base | keys)


def plan_of(*arguments, **keys):
    return finish(make_plan(recipe_of(*arguments, **keys)))


@pytest.mark.parametrize(("rows", "steps"), [(48, 20 * 6), (320, 200), (3200, 4 * 200)])
def test_few_rows_get_200_steps_or_20_epochs_and_many_keep_the_recipes_epochs(rows, steps):
    assert plan_of(rows).steps == steps


def test_a_key_that_the_user_sets_is_kept_wherever_it_is_set():
    plan = plan_of(48, train__epochs=2, train__batch_size=24)
    assert plan.steps == 4 and plan.recipe.optimizer.body_lr
    Path("mine.yaml").write_text("extends: classify\noptimizer: {lr: 7e-5}\n")
    for plan in (plan_of(48, optimizer__lr=7e-5), plan_of(48, "mine.yaml")):
        assert (plan.steps, plan.recipe.optimizer.lr, plan.recipe.optimizer.body_lr) == (
            120,
            7e-5,
            None,
        )


def test_a_benchmark_and_a_comparison_keep_the_recipes_settings():
    benchmark = plan_of(48, benchmark__name="mine")
    keys = {"model.name": "base", "data": benchmark.recipe.data.model_dump()}
    compared = finish(make_plan(finish(resolve_recipe("classify", keys, for_comparison=True))))
    for plan in (benchmark, compared):
        assert (plan.steps, plan.recipe.optimizer.lr, plan.recipe.optimizer.body_lr) == (
            12,
            3e-4,
            None,
        )


def test_the_choices_are_stored_so_that_the_run_repeats_and_resumes():
    recipe = recipe_of(16)
    run(recipe, "whole")
    run(read_recipe("whole/recipe.yaml"), "repeated")
    stop_after(recipe, 5)
    run(recipe, resume=True)
    assert_same_run("repeated", "whole")
    assert_same_run("run", "whole")


def test_a_new_head_for_several_labels_starts_at_each_ones_share_of_the_rows():
    rows = [{"text": f"a {n}", "labels": ["often", "rare"][: 1 + (n < 9)]} for n in range(98)]
    run(recipe_of(1, data__train=rows, task__multi_label=True, train__steps=1, optimizer__lr=1e-9))
    probabilities = optk.load_model("run").predict("a 1")["probabilities"]
    assert probabilities == pytest.approx({"often": 0.99, "rare": 0.1}, abs=0.01)


def as_sentence_encoder(folder, settings):
    Path(folder, "1_Pooling").mkdir()
    Path(folder, "1_Pooling/config.json").write_text(json.dumps(settings))


@pytest.mark.parametrize("settings", [{"pooling_mode_mean_tokens": True}, {"pooling_mode": "mean"}])
def test_a_sentence_encoders_classifier_reads_the_mean_of_its_tokens_in_transformers(settings):
    as_sentence_encoder("base", settings)
    run(recipe_of(32, train__steps=1, optimizer__lr=1e-9))
    texts = ["Ada went to Oslo", "Lima"]
    inputs = transformers.AutoTokenizer.from_pretrained("run/model")(
        texts, padding=True, return_tensors="pt"
    )
    mask = inputs["attention_mask"][..., None]
    before = transformers.AutoModel.from_pretrained("base")(**inputs).last_hidden_state
    mean = (before * mask).sum(1) / mask.sum(1)
    after = transformers.AutoModel.from_pretrained("run/model")(**inputs).last_hidden_state
    assert torch.allclose(after[:, 0], torch.layer_norm(mean, mean.shape[1:]), atol=0.1)
    theirs = transformers.pipeline("text-classification", "run/model")(texts[0])[0]
    ours = optk.load_model("run").predict(texts[0])
    assert ours["probability"] == pytest.approx(theirs["score"], abs=1e-3)


def test_a_sentence_encoder_knows_its_classes_before_any_step_and_its_run_resumes():
    as_sentence_encoder("base", {"pooling_mode": "mean"})
    rows = [{"text": f"{place} {n}", "label": place} for place in PLACES for n in range(10)]
    keys = {"data__train": rows, "data__holdout": 0.2, "train__steps": 3}
    untrained = run(recipe_of(1, optimizer__lr=1e-9, **keys), "untrained")
    assert untrained["metrics"]["accuracy"] == 100
    run(recipe_of(1, **keys), "whole")
    stop_after(recipe_of(1, **keys), 1)
    run(recipe_of(1, **keys), resume=True)
    assert_same_run("run", "whole")


def test_the_linear_probe_is_scikit_learns_logistic_regression():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=60)
    features = 5 + random.normal(size=(60, 8)) + np.eye(3, 8)[labels]
    weight, bias = linear_probe(torch.tensor(features), torch.eye(3).double()[labels])
    scaled = features / np.linalg.norm(features - features.mean(0), axis=1).mean()
    expected = LogisticRegression(alpha=0.1, tol=1e-8, max_iter=1000).fit(scaled, labels)
    found = (torch.tensor(features) @ weight.T + bias).softmax(1)
    assert found.numpy() == pytest.approx(expected.predict_proba(scaled), abs=1e-3)


def test_mean_pooling_is_refused_for_a_decoder():
    save_family("gpt", "gpt2")
    with pytest.raises(optk.InputError, match="needs an encoder"):
        plan_of(16, model__name="gpt", model__mean_pooling=True)


def made_up_labels(name, labels):
    """The labels that training gives to a text with itself, and to texts from different rows."""
    rows = [
        {"text": f"{n} {n + 100} Oslo", "pair": f"{n} {n + 100 if n % 2 else 'Lima'}", "label": x}
        for n, x in enumerate(labels)
    ]
    keys = {"data__train": rows, "data__made_up_pairs": 0.9, "task__center": 0, "task__spread": 1}
    keys = {key: x for key, x in keys.items() if name == "similarity" or "task" not in key}
    examples = plan_of(1, name, **keys).splits.train
    real = {
        tuple(examples.framer.framing.wrap(*examples._inputs(x)[0]).tokens) for x in examples.rows
    }
    found, random = {"alike": set(), "unlike": set()}, np.random.default_rng(0)
    for index in range(len(examples)):
        example = examples.example(index, random)
        first, second = np.split(example.tokens[1:], [example.second_segment - 1])
        if tuple(example.tokens) not in real:
            kind = "alike" if np.array_equal(first, second) else "unlike"
            found[kind].add(tuple(example.targets["label"].labels[0]))
    return found


@pytest.mark.parametrize(
    ("name", "labels", "alike", "unlike"),
    [
        ("similarity", [1, 5] * 30, {(5,)}, {(1,)}),
        ("similarity", [5, 1] * 30, {(1,)}, {(5,)}),  # the labels are distances
        ("classify", ["b", "a"] * 30, {(1, 0)}, {(0, 1)}),
        ("classify", ["a", "a", "b", "b"] * 15, set(), set()),  # unrelated to the shared words
        ("classify", ["a", "b", "c", "b"] * 15, set(), set()),
        ("regress", [1, 5] * 30, set(), set()),
    ],
)
def test_made_up_pairs_get_the_end_of_the_scale_that_the_real_ones_imply(
    name, labels, alike, unlike
):
    assert made_up_labels(name, labels) == {"alike": alike, "unlike": unlike}


def long_rows(words, filler="to ", **keys):
    rows = [
        {"text": f"{n} {filler * words}{place}", "label": place}
        for n in range(20)
        for place in PLACES[:2]
    ]
    save_family("long", "bert", spread=0.02, max_position_embeddings=256)
    return optk.load_recipe("classify", {"model.name": "long", "data.train": rows} | keys)


def test_the_length_grows_until_the_texts_fit():
    plan = finish(make_plan(long_rows(140, "Oslo ")))
    assert 140 < plan.recipe.data.max_length < 256 and not plan.recipe.data.keep_end
    assert plan.splits.train.counts()["cut"] == 0


def test_a_text_that_is_too_long_keeps_its_start_and_its_end_also_when_predicting():
    run(long_rows(400, **{"train.steps": 1}))
    model, filler = optk.load_model("run"), "to " * 400
    texts = [f"Ada {filler}{filler}Oslo", f"Ada {filler}Lima {filler}Oslo"]
    texts += [f"Ada {filler}Lima", f"Lima {filler}Oslo"]
    plain, in_middle, at_end, at_start = (model.predict(text)["probability"] for text in texts)
    assert plain == in_middle and plain not in (at_end, at_start)


@pytest.mark.download
def test_a_published_model_learns_many_classes_from_few_rows_with_no_settings():
    trips = ["a flight to {}", "hotels in {}", "the weather in {}", "is {} far", "a map of {}"]
    train, dev = (
        [{"text": trip.format(place), "label": place} for trip in part for place in PLACES]
        for part in (trips[:4], trips[4:])
    )
    keys = {"model.name": "bert-tiny", "data.train": train, "data.dev": dev}
    assert run(optk.load_recipe("classify", keys))["metrics"]["accuracy"] == 100
