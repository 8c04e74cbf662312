"""A run on Chinese questions: its metric's name, and scores that an older optk stored."""

import json
from pathlib import Path

import pytest

import optk
from optk.metrics import squad
from optk.metrics.answer_metrics import SQUAD
from optk.run.training import train
from optk.tasks.questions import examples as question_windows
from optk.training import loop
from samples import as_json, run, save_reference, small_recipe, stop_after, with_notes, write_rows

KEYS = {"model__name": "base", "data__dev": "dev.jsonl", "train__eval_every": 2}


@pytest.fixture(autouse=True)
def chinese_questions():
    save_reference("base")
    for name, numbers in (("train.jsonl", range(12)), ("dev.jsonl", range(12, 24))):
        contexts = [f"他住在北京{'京北'[number % 2] * (number // 2)}。" for number in numbers]
        rows = [{"context": text, "question": "住在?", "answer": text[1:5]} for text in contexts]
        write_rows(name, rows)


def score_as_english(patch):
    patch.setattr(squad, "choose_metrics", lambda questions: [SQUAD] * len(questions))
    patch.setattr(question_windows, "metric_name", lambda questions: SQUAD.name)


def test_training_eval_and_score_name_one_metric_and_agree():
    summary = run(small_recipe("squad", "train.jsonl", **KEYS))
    results = [
        summary,
        optk.evaluate("run"),
        optk.score("run/predictions.json", "squad", "dev.jsonl"),
    ]
    assert [each["answer_metric"] for each in results] == ["MLQA (Chinese)"] * 3
    assert len({each["metrics"]["f1"] for each in results}) == 1


@pytest.mark.parametrize("task", ["squad", "squad2"])
def test_a_stored_best_score_is_scored_again_before_later_ones_are_compared(task, monkeypatch):
    recipe = small_recipe("squad", "train.jsonl", task__name=task, **KEYS)
    with monkeypatch.context() as older_optk:
        score_as_english(older_optk)
        stop_after(recipe, 2)
    expected = optk.score("run/predictions.json", task, "dev.jsonl")["metrics"]["f1"]
    evaluate = loop.evaluate

    def slightly_worse(*arguments):
        scores = yield from evaluate(*arguments)
        scores.metrics.update(f1=expected - 0.1, best_f1=expected - 0.1)
        return scores

    monkeypatch.setattr(loop, "evaluate", slightly_worse)
    summary, notes = with_notes(train(recipe, Path("run"), resume=True))
    assert (summary["model_step"], summary["metrics"]["f1"]) == (2, expected)
    assert "scored by another metric" in notes
    saved = json.loads(Path("run/model/config.json").read_text())["optk"]["task"]
    assert saved.get("threshold") == summary["metrics"].get("best_threshold")


def test_a_stored_comparison_repeats_trials_that_another_metric_scored(monkeypatch):
    line = "compare-optimizers --task squad --model base --data train.jsonl --dev dev.jsonl"
    line += " --optimizers adamw --trials 1 --seeds 1 --nproc 1 --out c --resume"
    line += " --set data.max_length=32 --set train.steps=2"
    with monkeypatch.context() as older_optk:
        score_as_english(older_optk)
        as_json(line)
    assert as_json(line)["answer_metric"] == "MLQA (Chinese)"
    assert len(list(Path("c/trials").iterdir())) == 4
