"""The commands, as a user runs them."""

import io
import json
import re
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from rich.console import Console

from optk.events import Note, Progress, Stepped, Tried
from optk.recipe import shipped_recipes
from optk_cli import display
from samples import as_json, optk, prose, save_reference

SMALL = "--set model.hidden=32 --set tokenizer.vocab_size=400 --set train.batch_size=4"
QUICK = f"{SMALL} --set train.steps=4"


def next_command(result):
    assert result.exit_code == 0, result.stderr
    return result.stdout.partition("Next: optk ")[2].strip()


@pytest.mark.parametrize("recipe", ["", "bert-tiny"])
@pytest.mark.plots
def test_the_main_job_runs_by_following_each_next_command(recipe):
    pretrained = optk(f"pretrain {recipe} {QUICK} --set data.max_dev=20")
    assert "ships in Python" in pretrained.stderr and "perplexity" in pretrained.stdout
    tuned = optk(f"{next_command(pretrained)} --set train.steps=2")
    assert "model-labelled" in tuned.stderr and "exact_match" in tuned.stdout
    scored = optk(next_command(tuned))
    assert scored.exit_code == 0 and "f1" in scored.stdout
    assert len(json.loads(Path("answers.json").read_text())) == 30


def test_json_is_the_summary_and_progress_stays_off_standard_output(story):
    summary = as_json(f"pretrain --data {story} {QUICK} --out run")
    assert summary == json.loads(Path("run/summary.json").read_text())
    assert {"steps", "examples", "tokens", "train_seconds", "metrics"} <= summary.keys()
    assert as_json("eval run")["metrics"] == pytest.approx(summary["metrics"])
    assert as_json("resume run --set train.steps=6")["steps"] == 6


def test_a_dry_run_shows_the_resolved_recipe_and_counts_and_writes_no_run(story):
    story.write_text(prose(2000))
    plan = as_json(f"pretrain bert-base --data {story} --dry-run")
    assert plan["recipe"]["train"]["precision"] != "auto" and plan["data"]["train"]["tokens"] > 500
    assert 85_000_000 < plan["parameters"] < 88_000_000  # BERT-base, less its vocabulary
    shown = optk(f"pretrain bert-base --data {story} --dry-run --set train.steps=1e9")
    assert f"{plan['parameters']:,}" in shown.stdout and "bert-adam" in shown.stdout
    assert "hours" in shown.stderr and "optk pretrain bert-tiny" in shown.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("kind", "task"), [("BertForMaskedLM", "mlm"), ("OpenAIGPTModel", "causal-lm")]
)
def test_model_alone_picks_the_objective_of_its_family(kind, task, story):
    save_reference("base", kind)
    assert as_json(f"pretrain --model base --data {story} --set data.max_length=64")["task"] == task


def test_a_key_of_masked_lm_may_be_set_beside_model(story):
    save_reference("base")
    line = f"pretrain --model base --data {story} --set data.max_length=64 --dry-run"
    assert as_json(f"{line} --set task.whole_words=true")["recipe"]["task"]["whole_words"]


def test_a_folder_never_stands_in_for_the_preset_of_its_name():
    tuning = next_command(optk(f"pretrain {QUICK} --set data.max_dev=9 --out gpt-tiny"))
    assert "--model ./gpt-tiny" in tuning and optk(f"{tuning} --dry-run").exit_code == 0
    assert "No weights are published" in optk(tuning.replace("./", "")).stderr


def test_recipes_are_listed_and_a_printed_one_runs_as_a_file(story):
    assert all(name in optk("recipes").stdout for name in shipped_recipes())
    Path("mine.yaml").write_text(optk("recipes gpt-tiny").stdout)
    assert as_json(f"pretrain mine.yaml --data {story} {QUICK}")["steps"] == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pretrain gpt-tinny", "Did you mean gpt-tiny?"),
        ("pretrain squad", "Use `optk finetune`"),
        ("pretrain --data missing/", "matches no file or folder"),
        ("pretrain --data '[red]x\x1b[2J'", "[red]x\\x1b[2J matches no file"),
        ("pretrain --set steps", "key=value"),
        ("pretrain --set train.step=3", "Did you mean train.steps?"),
        ("pretrain --set model.heads=5", "multiple of model.heads"),
        ("pretrain --set train.device=cuda:99", "GPU(s)"),
        ("pretrain gpt-tiny --set model.feed_forward=7", "always 4 x model.hidden"),
        ("pretrain --data a.txt b.txt c.txt", "put a glob in quotes"),
        ("pretrain .", "Give data with --data"),
        ("pretrain --out .. --dry-run", "is not empty"),
        ("pretrain --resume", "--resume needs --out"),
        ("pretrain gpt-tiny --task mlm", "cannot do the task mlm"),
        ("pretrain --model ./nowhere", "does not exist"),
        ("finetune", "--task squad"),
        ("finetune --task sqaud", "Did you mean squad?"),
        ("finetune --task mlm", "Use `optk pretrain`"),
        ("finetune --task squad --model . --data sample", "holds no config.json"),
        ("finetune --task squad --model gpt-tiny --data sample", "No weights are published"),
        ("eval . --task nothing", "is not a task"),
        ("eval . --out .", "exists"),
        ("resume .", "not a run folder"),
        ("recipes nothing", "not a shipped recipe"),
    ],
)
def test_a_mistake_is_one_message_and_exit_2(line, message):
    result = optk(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.count("Error: ") == 1 and message in result.stderr
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("line", ["--help", "recipes", "pretrain --set optimizer.lr=fast"])
def test_help_and_a_recipes_error_import_no_torch(line):
    command = [sys.executable, "-X", "importtime", "-m", "optk_cli", *line.split()]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert "| optk_cli.main" in imports and "torch.nn" not in imports


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_process_resumes(number, story):
    line = f"pretrain --data {story} {SMALL} --set train.steps=150 --set train.save_every=1"
    command = [sys.executable, "-m", "optk_cli", *line.split(), "--out", "run"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not Path("run/model/config.json").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        said = process.stderr.read()
    if number == signal.SIGTERM:
        assert process.returncode == 128 + number and re.search(r"step \d+: optk resume run", said)
    assert as_json("resume run --set train.save_every=100")["steps"] == 150


@pytest.mark.parametrize("terminal", [False, True])
def test_the_display_shows_progress_and_users_text_as_typed(terminal, monkeypatch):
    monkeypatch.setattr(display, "_PLAIN_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")

    def job():
        yield Progress("Fetching [red]", 1, 2)
        yield Note("[red]=1+1 :smile: \x1b]0;title\x07")
        yield Stepped(1, 11, 2.5, 1e-3, 1.0, 3000, 2.0, False)
        return "done"

    output = io.StringIO()
    shown = display.Display(Console(file=output, force_terminal=terminal, width=120))
    assert shown.follow(job()) == "done"
    text = output.getvalue()
    assert "[red]=1+1 :smile: \\x1b]0;title\\x07" in text and "Fetching [red]" in text
    assert "loss 2.500  lr 1.0e-03  1,500 tok/s  0:00:20 left" in text
    assert ("\x1b" in text) == terminal


@pytest.mark.parametrize(
    ("value", "pruned", "outcome"),
    [(3.5, False, "loss 3.5000"), (None, True, "pruned"), (None, False, "diverged")],
)
def test_a_trials_line_names_the_metric_only_before_a_score(value, pruned, outcome):
    def job():
        yield Tried("adamw", 0.01, 0.1, {}, None, "loss", value, pruned, best=False)

    output = io.StringIO()
    display.Display(Console(file=output, width=120)).follow(job())
    assert output.getvalue() == f"adamw: {outcome} at learning rate 0.01, warm-up 10%\n"


@pytest.mark.parametrize("script", ["speed.py", "corpus.py", "int8_scores.py"])
def test_the_benchmark_scripts_import(script, monkeypatch):
    path = Path(__file__).parents[2] / "benchmarks" / script
    monkeypatch.syspath_prepend(path.parent)
    assert "main" in runpy.run_path(str(path))
