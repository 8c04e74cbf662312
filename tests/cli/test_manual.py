"""The manual's commands and links, and what a new user sees in a terminal."""

import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.console import Console
from typer.main import get_command

from optk.events import Stepped
from optk.recipe import read_recipe, shipped_recipes
from optk.recipe.tasks import TASK_NAMES, TASK_SETTINGS
from optk_cli.display import Display
from optk_cli.main import app
from samples import as_json, optk, prose, save_reference, travel_rows, write_rows

ROOT = Path(__file__).parents[2]
SMALL = {
    "pretrain": "--set train.steps=4 --set tokenizer.vocab_size=400",
    "finetune": "--set train.epochs=1",
    "compare-optimizers": "--set train.steps=4 --trials 1 --seeds 1 --nproc 1",
}


def test_the_walkthroughs_run_as_written_at_a_small_size():
    Path("books").mkdir()
    Path("books/a.txt").write_text(prose(900))
    save_reference("tiny", max_position_embeddings=128)
    lines = [",".join(row.values()) + "\n" for row in travel_rows("classify")]
    for name in ("reviews.csv", "new.csv"):
        Path(name).write_text("".join(["text,label\n", *lines]))
    page = (ROOT / "docs/walkthroughs.md").read_text(encoding="utf-8")
    commands = re.findall(r"^\$ optk (.*)", page.replace("--model bert-tiny", "--model tiny"), re.M)
    for command in commands:
        small = "" if "winner.yaml" in command else SMALL.get(command.split()[0], "")
        result = optk(f"{command} {small}")
        assert result.exit_code == 0, (command, result.stderr)
    assert len(commands) == 8 and len(Path("answers.csv").read_text().splitlines()) == 25
    example = (ROOT / "docs/shipping.md").read_text("utf-8").split("```python")[1].split("```")[0]
    exec(example, names := {})
    assert names["logits"].shape == (2, 3)


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.is_file(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("task", TASK_NAMES)
def test_the_recipe_of_a_tasks_name_trains_that_task(task):
    if task in shipped_recipes():
        assert read_recipe(task).title == task
    else:
        assert TASK_SETTINGS[task].pretraining


@pytest.mark.parametrize("command", ["", *get_command(app).commands])
def test_each_help_has_an_example(command):
    assert f"Example: optk {command}" in optk(f"{command} --help").stdout


def in_shell(*arguments, **environment):
    command = [Path(sys.executable).with_name("optk"), *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pre", ["predict", "pretrain"]),
        ("pretrain bert-t", ["bert-tiny", "bert-trial"]),
        ("finetune --task squ", ["squad", "squad2"]),
    ],
)
def test_the_shell_completes_commands_recipes_and_tasks(typed, offered):
    asked = {"COMP_WORDS": f"optk {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert sorted(in_shell(_OPTK_COMPLETE="complete_bash", **asked).split()) == offered


def test_the_version_and_the_schema_show():
    assert re.fullmatch(r"optk \d+\.\d+\.\d+(\.dev\d+)?\n", in_shell("--version"))
    assert (
        "steps" in json.loads(in_shell("recipes", "--schema"))["properties"]["train"]["properties"]
    )


@pytest.mark.parametrize("line", ["recipes", "recipes nothing", "pretrain --set train.steps=2"])
def test_a_narrow_terminal_is_not_overrun_and_no_color_is_kept_to(line, monkeypatch):
    terminal = SimpleNamespace(stdout=SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr("optk_cli.results.sys", terminal)
    for name, value in {"COLUMNS": "40", "FORCE_COLOR": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NO_COLOR", raising=False)
    colour = re.compile(r"\x1b\[(\d+;)*[349]\d(;\d+)*m")
    assert bool(colour.search(optk(line).output)) == (line != "recipes")
    monkeypatch.setenv("NO_COLOR", "1")
    shown = optk(line).output
    assert not colour.search(shown) and ("story-cloze" in shown or "recipes" not in line)
    # Errors and next commands are left for the terminal to wrap, so that they can be copied.
    drawn = [each for each in re.split(r"[\r\n]", shown) if re.search("[─━]|^  ", each)]
    assert all(len(re.sub(r"\x1b\[[\d;?]*\w", "", each)) <= 40 for each in drawn)


@pytest.mark.plots
def test_odd_labels_stay_text_in_the_report_and_mask_is_a_word_to_a_classifier():
    save_reference("tiny", max_position_embeddings=128)
    labels = ["<script>", "$x$"]
    write_rows("a.jsonl", [{"text": f"a {n}", "label": labels[n % 2]} for n in range(20)])
    as_json("finetune --task classify --model tiny --data a.jsonl --out run")
    page = Path("run/report.html").read_text()
    assert "&lt;script&gt;" in page and "$x$" in page and "<script>" not in page
    typed, spelt = (as_json(f"predict run --text '{text}'") for text in ("[MASK]", "[ mask ]"))
    assert typed["probabilities"] == spelt["probabilities"]


def test_redirected_output_gets_a_plain_line_only_now_and_then(monkeypatch):
    clock = iter(range(10**6))  # a second passes with each look at it
    monkeypatch.setattr("optk_cli.display.time", SimpleNamespace(monotonic=lambda: next(clock)))
    output = io.StringIO()
    Display(Console(file=output)).follow(
        Stepped(n, 200, 2.5, 0.1, 1, 9, 1, False) for n in range(99)
    )
    assert 4 <= output.getvalue().count("\n") <= 8 and "\x1b" not in output.getvalue()
