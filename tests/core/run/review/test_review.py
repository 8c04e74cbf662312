"""What a fine-tuning run says about its model, and the files that it leaves for a reader."""

import csv
import json
import random
from collections import Counter
from pathlib import Path

import pytest
import transformers
import yaml
from sklearn.metrics import accuracy_score, log_loss

import optk
from families import recipe, save_family
from optk.run.training import train
from samples import NAMES, PLACES, as_json, run, with_notes, write_rows
from samples import optk as command


@pytest.fixture(autouse=True)
def base(own_folder):
    save_family("base", "bert", spread=0.02)


def visits(count=120, noise=0.2):
    """The place decides the label, except in a share of the rows. Oslo is three times as common."""
    draw, rows = random.Random(0), []
    for number in range(count):
        place = draw.choice(["Oslo", "Oslo", "Oslo", "Lima"])
        label = draw.choice(["Oslo", "Lima"]) if draw.random() < noise else place
        text = f"{draw.choice(NAMES)} {place} {number}"
        rows.append({"text": text, "label": label, "customer": number // 2, "prediction": "=1+1"})
    return rows


def classify(rows, **keys):
    keys = {
        "data.max_length": 32,
        "data.holdout": 0.3,
        "train.steps": 40,
        "optimizer.lr": 3e-3,
    } | keys
    return optk.load_recipe("classify", {"model.name": "base", "data.train": rows} | keys)


def table(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_dev_table_has_the_inputs_columns_and_gives_the_runs_scores():
    rows = visits()
    summary = run(classify(write_rows("rows.jsonl", rows)))
    dev, by_text = table("run/dev-predictions.csv"), {row["text"]: row for row in rows}
    assert len(dev) == summary["comparison"]["rows"] == 36
    for row in dev:
        given = by_text[row["text"]]
        assert (row["right_answer"], int(row["customer"])) == (given["label"], given["customer"])
        assert row["input_prediction"] == "'=1+1"
    right, predicted = ([row[name] for row in dev] for name in ("right_answer", "prediction"))
    assert summary["metrics"]["accuracy"] == pytest.approx(100 * accuracy_score(right, predicted))
    odds = [float(row["probability"]) for row in dev]
    is_correct = [row["correct"] == "True" for row in dev]
    assert summary["metrics"]["loss"] == pytest.approx(log_loss(is_correct, odds), rel=1e-4)
    as_json("eval run --out again.csv")
    again = table("again.csv")
    assert [float(row.pop("probability")) for row in again] == pytest.approx(odds, abs=1e-4)
    assert again == [{k: x for k, x in row.items() if k != "probability"} for row in dev]


def test_calibration_is_in_the_saved_head_so_transformers_claims_its_accuracy():
    rows = visits(600)
    run(classify(rows, **{"train.steps": 25}))
    dev = table("run/dev-predictions.csv")
    answers = transformers.pipeline("text-classification", "run/model")(
        [row["text"] for row in dev]
    )
    claimed = [answer["score"] for answer in answers]
    assert claimed == pytest.approx([float(row["probability"]) for row in dev], abs=1e-3)
    accuracy = sum(row["correct"] == "True" for row in dev) / len(dev)
    assert sum(claimed) / len(dev) == pytest.approx(accuracy, abs=0.04)
    before = Path("run/model/model.safetensors").read_bytes()
    as_json("resume run")  # a finished run is not calibrated twice
    assert Path("run/model/model.safetensors").read_bytes() == before


@pytest.mark.parametrize("task", ["tag", "choice", "squad"])
def test_calibrating_other_tasks_lowers_the_dev_loss_and_keeps_the_answers(task):
    keys = {"train.steps": 12, "optimizer.lr": 1e-3, "data.holdout": 0.4}
    plain = run(recipe(task, **keys, **{"train.calibrate": False}), "plain")["metrics"]
    calibrated = run(recipe(task, **keys))["metrics"]
    assert calibrated["loss"] < plain["loss"]
    again = optk.evaluate("run")["metrics"]
    assert again["loss"] == pytest.approx(calibrated["loss"], rel=1e-4)
    answers = [
        [row["prediction"] for row in table(f"{name}/dev-predictions.csv")]
        for name in ("plain", "run")
    ]
    assert answers[0] == answers[1]


def test_the_threshold_for_several_labels_is_tuned_and_used_by_eval_and_predict():
    rows = [
        {"text": f"{PLACES[n % 4]} {n}", "labels": ["all"] if n % 4 else ["all", "rare"]}
        for n in range(80)
    ]
    summary = run(
        classify(rows, **{"train.steps": 2, "optimizer.lr": 1e-2, "task.multi_label": True})
    )
    least = json.loads(Path("run/model/config.json").read_text())["optk"]["task"]["min_probability"]
    assert least < 0.5
    assert optk.evaluate("run")["metrics"] == pytest.approx(summary["metrics"], rel=1e-4)
    answer = optk.load_model("run").predict("Lima 3")
    assert answer["prediction"] == [k for k, p in answer["probabilities"].items() if p > least]


def test_baselines_are_on_the_same_split_and_a_model_that_did_not_learn_is_told_so():
    keys = {"optimizer.lr": 1e-9, "train.steps": 1, "task.metrics": "accuracy"}
    summary, notes = with_notes(train(classify(visits(noise=0), **keys), Path("run")))
    labels = Counter(row["label"] for row in table("run/dev-predictions.csv"))
    majority = pytest.approx(100 * labels["Oslo"] / labels.total())
    assert summary["comparison"]["baselines"] == {"majority": majority, "TF-IDF": 100}
    assert "did not learn" in notes
    assert (
        "did not learn"
        not in with_notes(train(classify(visits(noise=0), **{"train.steps": 150}), Path("good")))[1]
    )


@pytest.mark.parametrize("task", ["classify", "regress", "choice", "tag", "squad"])
@pytest.mark.plots
def test_every_task_has_an_interval_a_table_and_its_mistakes_in_the_report(task):
    summary = run(recipe(task, **{"data.holdout": 0.4, "optimizer.lr": 1e-9}))
    comparison, dev = summary["comparison"], table("run/dev-predictions.csv")
    low, high = comparison["interval"]
    assert low <= summary["metrics"][comparison["metric"]] <= high and low < high
    assert len(dev) == summary["data"]["dev"]["examples"]
    page = Path("run/report.html").read_text()
    assert page.count("<li>") == sum(row["correct"] != "True" for row in dev) > 0
    assert ("<mark class='right'>" in page) == (task in ("tag", "squad"))


@pytest.mark.parametrize("task", ["classify", "regress", "choice", "tag", "squad"])
def test_score_reads_the_table_that_eval_writes(task):
    run(recipe(task, **{"data.holdout": 0}))
    data = "questions.json" if task == "squad" else "rows.jsonl"
    metrics = as_json(f"eval run --data {data} --out answers.csv")["metrics"]
    del metrics["loss"]
    assert optk.score("answers.csv", task, data)["metrics"] == pytest.approx(metrics)


@pytest.mark.plots
def test_the_users_text_stays_text_in_the_report_and_stays_out_of_the_card():
    rows = [{"text": f"<script>{n} secret", "label": "<b>```"[: 3 + n % 2]} for n in range(40)]
    run(classify(rows, **{"train.steps": 1, "tokenizer.max_unknown": 1}))
    page, card = Path("run/report.html").read_text(), Path("run/model/README.md").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "<td><b>" not in page
    assert "secret" not in card and str(Path.cwd()) not in card and "base_model" not in card
    assert yaml.safe_load(card.split("---")[1])["pipeline_tag"] == "text-classification"
    exec(card.split("```python")[1].split("```")[0].replace("THIS_MODEL", "run/model"))
    Path("run/model/README.md").write_text(edited := card.replace("# A model", "# My model"))
    as_json("resume run --set train.steps=2")
    assert Path("run/model/README.md").read_text() == edited


def test_continued_pretraining_gives_the_score_that_the_model_had_before():
    summary = run(recipe("mlm", **{"optimizer.lr": 1e-3, "data.dev": "story.txt"}))
    before = optk.evaluate(
        "base", "story.txt", settings={"data.max_length": 64, "train.precision": "fp32"}
    )
    assert summary["metrics_before"]["loss"] == pytest.approx(before["metrics"]["loss"], rel=1e-5)


def test_folds_predict_every_row_once_and_keep_groups_and_strata():
    rows = visits(60, noise=0)
    keys = "--set data.max_length=32 --set train.steps=2 --set data.group_column=customer"
    line = f"finetune --task classify --model base --data {write_rows('rows.jsonl', rows)} {keys}"
    summary = as_json(f"{line} --folds 3 --out folds")
    predicted = table("folds/out-of-fold.csv")
    assert sorted(row["text"] for row in predicted) == sorted(row["text"] for row in rows)
    assert len({(row["customer"], row["fold"]) for row in predicted}) == 30
    for label in ("Oslo", "Lima"):
        counts = Counter(row["fold"] for row in predicted if row["label"] == label).values()
        assert len(counts) == 3 and max(counts) - min(counts) <= 2
    folds = summary["folds"]
    assert [fold["examples"] + fold["data"]["dev"]["examples"] for fold in folds] == [60] * 3
    assert as_json("eval folds/fold-2")["metrics"] == pytest.approx(folds[1]["metrics"], rel=1e-4)
    assert "--resume" in command(f"{line} --folds 3 --out folds").stderr
    assert "out-of-fold.csv" in command(f"{line} --folds 3 --out folds --resume").stdout
    assert "Give no dev data" in command(f"{line} --folds 3 --dev rows.jsonl").stderr
    assert "too few for 40 folds" in command(f"{line} --folds 40").stderr
