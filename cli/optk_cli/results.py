"""What a finished command shows on standard output."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from optk.recipe import yaml_text
from optk.recipe.presets import PRESETS
from optk.recipe.schema import TASK_SETTINGS
from optk_cli.display import duration, number, plain

_SMALL_MODEL = 20_000_000  # parameters; below this, the papers' fine-tuning rate is far too low


def table(
    headings: tuple[str, str], rows: Iterable[tuple[str, str]], numbers: bool = True
) -> Table:
    result = Table(box=box.SIMPLE_HEAD)
    result.add_column(headings[0], no_wrap=True)
    result.add_column(headings[1], justify="right" if numbers else "left")
    for name, value in rows:
        result.add_row(plain(name), plain(value))
    return result


def show_run(console: Console, summary: Mapping[str, Any]) -> None:
    rows = _metric_rows(summary["metrics"])
    if summary["unigram_loss"] is not None:
        beaten = "mlm_loss" if "mlm_loss" in summary["metrics"] else "loss"
        rows.append((f"{beaten} of token counts alone", number("loss", summary["unigram_loss"])))
    rows += [
        ("model from step", f"{summary['model_step']:,} of {summary['steps']:,}"),
        ("tokens", f"{summary['tokens']:,}"),
        ("training time", duration(summary["train_seconds"])),
        ("tokens a second", f"{summary['tokens'] / summary['train_seconds']:,.0f}"),
    ]
    console.print(table((summary["task"], "result"), rows))
    run = shlex.quote(f"./{summary['run']}" if summary["run"] in PRESETS else summary["run"])
    if TASK_SETTINGS[summary["task"]].pretraining:
        recipe = "squad-tiny" if summary["parameters"] < _SMALL_MODEL else "--task squad"
        _next(console, f"optk finetune {recipe} --model {run} --data sample")
    else:
        _next(console, f"optk eval {run} --out answers.json")


def show_scores(console: Console, model: str, result: Mapping[str, Any], hint: str | None) -> None:
    rows = [("examples", f"{result['examples']:,}"), *_metric_rows(result["metrics"])]
    console.print(table(("metric", "result"), rows))
    if hint:
        _next(console, f"optk eval {shlex.quote(model)} {hint}")


def show_plan(console: Console, plan: Mapping[str, Any]) -> None:
    console.print(plain(yaml_text.dump(plan["recipe"])), soft_wrap=True, end="")
    rows = [(name, f"{plan[name]:,}") for name in ("parameters", "steps")]
    for split, counts in plan["data"].items():
        rows += [(f"{split} {name}", f"{count:,}") for name, count in counts.items()]
    console.print(table(("dry run", "count"), rows))


def _metric_rows(metrics: Mapping[str, float]) -> list[tuple[str, str]]:
    return [(name, number(name, value)) for name, value in metrics.items()]


def _next(console: Console, command: str) -> None:
    console.print("Next:", plain(command, "bold"), soft_wrap=True)
