"""compare-optimizers and report, as a user runs them."""

import csv
import json
import re
from pathlib import Path

import pytest
from PIL import Image

from optk.compare import workers
from optk.compare.surface import SURFACES
from optk.training.trainer import Trainer
from samples import as_json, optk, prose, save_reference, travel_rows, write_rows

SMALL = "--data story.txt --set model.hidden=16 --set tokenizer.vocab_size=330 --set train.steps=10"
SMALL += " --set train.batch_size=4 --set data.max_length=24 --set train.precision=fp32"
SMALL += " --set train.eval_every=5"
COMPARE = f"compare-optimizers {SMALL} --trials 2 --seeds 2 --nproc 1"


@pytest.fixture(autouse=True)
def text():
    Path("story.txt").write_text(prose(300))


def scores(results):
    return [(row["name"], row["lr"], row["seed"], row["score"]) for row in results["trials"]]


@pytest.mark.plots
def test_all_get_the_same_budget_weights_and_data_and_the_winner_repeats(monkeypatch):
    seen, step = {}, Trainer.step

    def spy(self, examples, number, *rest):
        start = self.masters["body.tokens.weight"].sum().item() if number == 1 else None
        batch = [example.tokens.tolist() for example in examples]
        seen.setdefault((self._seed, number), set()).add(repr((start, batch)))
        return step(self, examples, number, *rest)

    monkeypatch.setattr(Trainer, "step", spy)
    results = as_json(f"{COMPARE} --task mlm --optimizers SGD,nag,muon --out c")
    assert {len(batches) for batches in seen.values()} == {1}
    assert seen[0, 1] != seen[1, 1] != seen[2, 1]
    for name in ("sgd", "nag", "muon"):
        assert [seed for variant, _, seed, _ in scores(results) if variant == name] == [0, 0, 1, 2]
    winner = results["ranking"][0]
    again = as_json("pretrain c/winner.yaml --set seed=2")
    assert again["metrics"]["loss"] == pytest.approx(winner["scores"][1], rel=1e-5)
    assert json.loads(Path("c/results.json").read_text()) == results
    rows = list(csv.DictReader(Path("c/results.csv").read_text().splitlines()))
    assert (rows[0]["name"], float(rows[0]["score"])) == (winner["name"], winner["score"])
    memory = {standing["name"]: standing["state_bytes"] for standing in results["ranking"]}
    assert (memory["sgd"], memory["nag"]) == (0, 4 * again["parameters"])
    page = Path("c/report.html").read_text()
    assert all(
        word in page for word in ("seconds of training", "peak learning rate", "runs are short")
    )
    assert not re.search(r'<script|(src|href)="[^#]', page)
    for name in ("loss-by-step", "loss-by-seconds", "loss-by-learning-rate"):
        assert Image.open(f"c/plots/{name}.png").format == "PNG"
        assert Path(f"c/plots/{name}.pdf").read_bytes().startswith(b"%PDF")
    for name in ("ranking.md", "ranking.tex"):
        assert f"{winner['score']:.4f}" in Path("c", name).read_text(encoding="utf-8")


def test_another_length_is_added_to_a_comparison_as_if_it_had_been_run_alone():
    line = f"{COMPARE} --optimizers sgd,adam --trials 1 --seeds 1 --baseline Adam"
    alone = as_json(f"{line} --set train.steps=5")
    first = as_json(f"{line} --out c")
    both = as_json(f"{line} --out c --resume --lengths 0.5,1")
    assert (both["ranking"], both["baseline"]) == (first["ranking"], "adam")
    assert len(both["trials"]) == len(list(Path("c/trials").iterdir())) == 8
    short, whole = both["lengths"]
    assert (short["length"], whole["ranking"]) == (0.5, first["ranking"])
    assert [row["scores"] for row in short["ranking"]] == [
        row["scores"] for row in alone["ranking"]
    ]
    assert "| variant | 0.5× | 1× |" in Path("c/ranking.md").read_text(encoding="utf-8")


def test_an_interrupted_comparison_repeats_no_finished_trial(monkeypatch):
    whole = as_json(f"{COMPARE} --optimizers sgd,adam --out whole")
    calls, run_trial = [], workers.run_trial

    def counted(trial, plans):
        calls.append(trial)
        if len(calls) == 4:
            raise MemoryError
        return run_trial(trial, plans)

    monkeypatch.setattr(workers, "run_trial", counted)
    line = f"{COMPARE} --optimizers sgd,adam --out c"
    assert optk(line).exit_code == 1
    assert "--resume" in optk(line).stderr and "--resume" in optk("resume c").stderr
    assert "train.steps" in optk(f"{line} --resume --set train.steps=9").stderr
    assert (
        scores(as_json(f"{line} --resume --set train.log_every=3")) == scores(whole)
        and len(calls) == 8 + 1
    )


def test_trials_side_by_side_give_the_same_results():
    one, two = (as_json(f"{COMPARE} --optimizers sgd,adam --nproc {n}") for n in (1, 2))
    assert [row[-1] for row in scores(two)] == pytest.approx(
        [row[-1] for row in scores(one)], rel=1e-4
    )


def test_a_diverged_trial_ends_early_and_is_shown_as_such():
    line = f"{COMPARE} --vary optimizer.lr=0.01,1e4 --set train.steps=60 --set schedule.warmup=0.8"
    result = optk(f"{line} --out c")
    assert re.search(r"- lr=10000\S* +diverged", result.stdout), result.stdout
    trials = json.loads(Path("c/results.json").read_text())["trials"]
    assert {row["steps"] < 60 for row in trials if row["lr"] > 1} == {True}


def test_objectives_are_scored_on_one_metric_and_one_set_of_masks():
    frozen = "--vary optimizer.lr=1e-12 --trials 1 --seeds 1"  # so only the scoring could differ
    results = as_json(f"{COMPARE} --task mlm-nsp --vary task.name=mlm,mlm-nsp {frozen} --out c")
    assert len(list(Path("c/trials").iterdir())) == 4
    mlm, nsp = (standing["score"] for standing in results["ranking"])
    assert mlm == pytest.approx(nsp, abs=1e-6)


def test_pretrained_folders_are_compared_on_a_fine_tuning_task():
    save_reference("sound", spread=0.02)
    save_reference("wild", spread=3)
    data = write_rows("rows.jsonl", travel_rows("classify", 60))
    results = as_json(
        f"compare-optimizers --task classify --data {data} --vary model.name=wild,sound --nproc 1 "
        "--trials 1 --seeds 1 --set data.max_length=32 --set train.epochs=20 "
        "--set optimizer.lr=3e-3"
    )
    assert (results["metric"], results["winner"]) == ("macro_f1", "name=sound")


def test_a_varied_model_gets_its_own_settings_and_new_trials_once_it_changes():
    data = write_rows("rows.jsonl", travel_rows("classify"))
    line = f"compare-optimizers --task classify --data {data} --vary model.name=small --nproc 1"
    line += " --trials 1 --seeds 1 --set data.max_length=32 --out c --resume"
    rankings = []
    for spread in (0.02, 0.5):
        save_reference("small", spread=spread)
        rankings += as_json(line)["ranking"]
    assert rankings[0]["lr"] == 3e-4 and len(list(Path("c/trials").iterdir())) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary tokenizer.vocab_size=300,330", "vocabulary"),
        ("--vary data.holdout=0.1,0.2", "would not compare"),
        ("--vary task.name=causal-lm,mlm", "do not compare"),
        ("--vary seed=1,2", "but the seed"),
        ("--vary train.batchsize=1,2", "Did you mean train.batch_size"),
        ("--optimizers adam,adamz", "choose from"),
        ("--set data.holdout=0", "needs dev data"),
        ("--optimizers sgd,adam --baseline adan", "not one of the variants. Did you mean adam?"),
        ("--lengths 100,200", "not numbers of steps"),
        ("--lengths half", "give multiples"),
        ("--surface beale", "trains no model"),
    ],
)
def test_what_would_not_compare_is_refused(options, message):
    result = optk(f"{COMPARE} {options}")
    assert result.exit_code == 2 and message in result.stderr and not Path("runs").exists()


def test_a_surface_is_drawn_as_a_picture_and_an_animation(monkeypatch):
    monkeypatch.setattr("optk.compare.surface._FRAMES", 4)
    assert "beale" in optk("compare-optimizers --surface bowl").stderr
    drawn = as_json("compare-optimizers --surface saddle --optimizers sgd,rmsprop --out s")
    assert [Image.open(file).n_frames for file in drawn["files"]] == [1, 4]
    ends = {name: path["end"][1] for name, path in drawn["optimizers"].items()}
    assert ends["sgd"] < SURFACES["saddle"].box[3] < ends["rmsprop"]


@pytest.mark.plots
def test_each_run_has_its_report_and_several_overlay_with_their_names_as_typed():
    names = ["_<script>$x$", "둘"]
    for name in names:
        as_json(f"pretrain {SMALL} --out '{name}'")
    assert "dev loss" in Path("둘/report.html").read_text(encoding="utf-8")
    as_json(f"report '{names[0]}' 둘")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and ">_&lt;script&gt;$x$</text>" in page and ">둘</text>" in page
    assert "exists" in optk(f"report '{names[0]}' 둘").stderr
    assert "not a run folder" in optk("report story.txt --out x.html").stderr


def test_a_stored_comparison_goes_on_with_its_own_split():
    save_reference("tiny", max_position_embeddings=128)
    rows = travel_rows("classify")
    write_rows("a.jsonl", rows + [row | {"text": row["text"].upper()} for row in rows])
    line = "compare-optimizers --task classify --model tiny --data a.jsonl --optimizers sgd,adam"
    line += " --trials 1 --seeds 1 --nproc 1 --set train.epochs=1 --out c"
    first = as_json(f"{line} --set data.rules=1")
    record = json.loads(Path("c/comparison.json").read_text())
    del record["recipe"]["data"]["rules"]
    Path("c/comparison.json").write_text(json.dumps(record))
    names = sorted(Path("c/trials").iterdir())
    names[0].unlink()
    assert scores(as_json(f"{line} --resume")) == scores(first)
    assert sorted(Path("c/trials").iterdir()) == names
