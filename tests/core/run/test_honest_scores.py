"""No score comes from data that the model has learned, unless it is named so."""

import json
import random
import shutil
from pathlib import Path

import pytest

import optk
from optk.data.text import store
from optk.errors import InputError
from optk.events import finish
from optk.run.plan import make_plan
from samples import (
    as_json,
    assert_same_run,
    run,
    save_reference,
    small_recipe,
    stop_after,
    travel_questions,
    write_rows,
    write_squad,
)

FP32 = {"train.precision": "fp32"}


def letters(pick, words):
    return " ".join("".join(pick.choices("abcdefghijklmnop", k=3)) for _ in range(words))


def noise_rows(count):
    pick = random.Random(0)
    return [{"text": letters(pick, 3), "label": pick.choice("ab")} for _ in range(count)]


def classify(model, **keys):
    layer = {"model.name": model, "data.train": "rows.jsonl", "data.max_length": 16}
    layer |= {"train.steps": 2, "train.eval_every": 1000, "data.holdout": 0.25}
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    return optk.load_recipe("classify", FP32 | layer | keys)


@pytest.fixture
def first():
    """A run on 150 of 200 rows."""
    save_reference("base", spread=0.02)
    write_rows("rows.jsonl", noise_rows(200))
    assert run(classify("base"), "first")["examples"] == 150


def test_random_labels_score_at_chance_after_a_second_run_on_the_grown_file():
    save_reference("base", spread=0.02, hidden_size=64)
    write_rows("rows.jsonl", noise_rows(200))
    run(classify("base", train__steps=400, optimizer__lr=3e-3), "first")
    asked = optk.evaluate("first", settings={"data.score_on": "train"})
    assert asked["metrics"]["accuracy"] > 90 and asked["examples"] == 150
    write_rows("rows.jsonl", noise_rows(201)[::-1])
    assert run(classify("first"), "second")["metrics"]["accuracy"] < 70


@pytest.mark.parametrize("settings", [{"seed": 5}, {"data.holdout": 0.9}, {}])
def test_eval_under_another_split_scores_only_what_was_held_out(first, settings):
    scores = optk.evaluate("first", settings=settings)
    assert (scores["examples"], scores["left_out"], scores["scored_on"]) == (50, 150, "unseen data")


def test_eval_on_the_grown_file_leaves_out_and_counts_the_learned_rows(first):
    rows = noise_rows(230)
    write_rows("rows.jsonl", [row | {"text": row["text"].upper()} for row in rows])
    scores = optk.evaluate("first/model", "rows.jsonl")
    assert (scores["examples"], scores["left_out"]) == (80, 150)
    assert 56 <= optk.evaluate("first")["examples"] <= 59


def test_the_score_on_training_data_is_given_when_asked_for_and_named_so(first):
    write_rows("other.jsonl", noise_rows(20))
    whole = run(classify("base", data__holdout=0, data__train="other.jsonl"), "whole")
    for line, count in [("first --on-training-data", 150), ("whole --data other.jsonl", 20)]:
        scores = as_json(f"eval {line}")
        assert (scores["examples"], scores["scored_on"]) == (count, "training data")
    assert not whole["metrics"]


def test_a_run_remembers_the_runs_before_it_outside_its_model_folder(first):
    write_rows("other.jsonl", noise_rows(240)[200:])
    run(classify("first", data__train="other.jsonl"), "second")
    shutil.rmtree("first")
    assert optk.evaluate("second", "rows.jsonl")["left_out"] == 150
    shutil.copytree("second/model", "published")
    assert optk.evaluate("published", "rows.jsonl")["left_out"] == 0


def test_dev_rows_that_an_earlier_run_learned_are_not_scored(first):
    write_rows("other.jsonl", noise_rows(240)[200:])
    summary = run(classify("first", data__train="other.jsonl", data__dev="rows.jsonl"), "second")
    assert (summary["data"]["dev"]["examples"], summary["left_out"]) == (50, 150)


def test_a_second_run_resumes_on_its_split_after_the_first_is_gone(first):
    write_rows("rows.jsonl", noise_rows(400))
    recipe = classify("first", train__steps=6, train__save_every=1, seed=3)
    run(recipe, "whole")
    stop_after(recipe, 3, "broken")
    shutil.rmtree("first")
    run(optk.load_recipe("broken/recipe.yaml"), "broken", resume=True)
    assert_same_run("whole", "broken")


def test_questions_that_were_learned_are_not_scored():
    save_reference("base")
    write_squad("q.json", travel_questions(40))
    trained = run(small_recipe("squad", "q.json", model__name="base"))["examples"]
    write_squad("q.json", travel_questions(50))
    scores = optk.evaluate("run", "q.json")
    assert (scores["left_out"], scores["examples"]) == (trained, 50 - trained)


def paragraphs(count, seed):
    pick = random.Random(seed)
    return [f"{letters(pick, 2)}. {letters(pick, 14)}. {letters(pick, 3)}.\n" for _ in range(count)]


@pytest.fixture
def corpus():
    Path("corpus").mkdir()
    Path("corpus/train.txt").write_text("".join(paragraphs(300, seed=0)))
    Path("corpus/dev.txt").write_text("".join(paragraphs(30, seed=1)))
    return run(small_recipe("causal-lm", "corpus"))


def test_eval_on_a_data_sets_folder_scores_its_dev_file(corpus):
    scores = optk.evaluate("run", "corpus", settings=FP32)
    assert scores["metrics"] == pytest.approx(corpus["metrics"], rel=1e-4)
    assert optk.evaluate("run", "corpus/train.txt")["scored_on"] == "training data"
    shutil.copytree("run/model", "published")
    assert optk.evaluate("published", "corpus")["examples"] == scores["examples"]


def test_eval_on_a_grown_text_scores_only_its_new_paragraphs(corpus):
    Path("new.txt").write_text("".join(paragraphs(20, seed=2)))
    Path("grown.txt").write_text("".join(paragraphs(300, seed=0) + paragraphs(20, seed=2)))
    grown, new = (optk.evaluate("run", name, settings=FP32) for name in ("grown.txt", "new.txt"))
    assert grown["metrics"] == pytest.approx(new["metrics"]) and grown["left_out"] == 600


@pytest.mark.parametrize("document", ["file", "line"])
def test_paragraphs_on_lines_that_the_dev_file_repeats_are_left_out(document):
    own, dev = paragraphs(300, seed=0), paragraphs(100, seed=1)
    Path("train.txt").write_text("".join(random.Random(0).sample(own + dev[::2], 350)))
    Path("dev.txt").write_text("".join(dev))
    recipe = small_recipe("causal-lm", "train.txt", data__dev="dev.txt", data__document=document)
    kept = " ".join(each.text for each in finish(make_plan(recipe)).source.train.passages())
    assert sorted(kept.split()) == sorted("".join(own).split())


def test_a_file_that_is_edited_while_it_is_tokenized_spoils_no_later_run(story, monkeypatch):
    story.write_text(original := "".join(paragraphs(50, seed=7)))
    groups = store._groups

    def edited_first(*arguments):
        story.write_text("".join(paragraphs(60, seed=8)))
        return groups(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(store, "_groups", edited_first)
        with pytest.raises(InputError, match=r"story.txt changed while"):
            run(small_recipe("causal-lm", story))
    story.write_text(original)
    plan = finish(make_plan(small_recipe("causal-lm", story)))
    assert plan.start.tokenizer.decode(plan.splits.dev.store.tokens.tolist())[-20:] in original


def test_a_comparisons_workers_get_the_data_as_it_was_at_the_start(monkeypatch):
    from optk.compare import comparison

    save_reference("base", max_position_embeddings=128)
    write_rows("rows.jsonl", noise_rows(40))
    announce = comparison._announcement

    def replace_the_file(*arguments):
        write_rows("rows.jsonl", noise_rows(400))
        return announce(*arguments)

    monkeypatch.setattr(comparison, "_announcement", replace_the_file)
    line = "compare-optimizers --task classify --model base --data rows.jsonl --optimizers sgd,adam"
    as_json(f"{line} --trials 1 --seeds 1 --nproc 2 --set train.epochs=1 --out c")
    trials = json.loads(Path("c/results.json").read_text())["trials"]
    assert {trial["steps"] for trial in trials} == {3}  # 36 rows in batches of 16


def test_unseen_data_is_never_named_training_data(first, corpus):
    write_rows("other.jsonl", noise_rows(240)[200:])
    for model, data in [("first", "other.jsonl"), ("run", "corpus/dev.txt")]:
        with pytest.raises(InputError, match="trained on none"):
            optk.evaluate(model, data, settings={"data.score_on": "train"})


def test_the_learned_end_of_a_text_is_no_dev_set_for_a_later_run():
    Path("a.txt").write_text("".join(paragraphs(400, seed=0)))
    run(small_recipe("causal-lm", "a.txt", data__holdout=0), "first")
    keys = {"model.name": "first", "data.train": "a.txt", "data.max_length": 32}
    assert finish(make_plan(optk.load_recipe("gpt-continue", keys))).splits.dev is None
