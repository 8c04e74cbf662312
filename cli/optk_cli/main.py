"""The commands. Each imports torch only once its recipe is known to be right."""

import shlex
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from optk.errors import InputError
from optk.recipe import Recipe, load_recipe, revise, shipped_recipes
from optk.recipe.loading import parse_setting, suggest
from optk.recipe.schema import TASK_SETTINGS
from optk.storage import is_run_folder, to_json, write_json
from optk_cli import results
from optk_cli.display import Display
from optk_cli.options import as_overrides, one_recipe, usual_pretraining
from optk_cli.process import prepare_process
from optk_cli.running import command

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)

RecipeName = Annotated[
    list[str] | None,  # more than one is a mistake, which one_recipe explains
    typer.Argument(metavar="[RECIPE]", help="A name from `optk recipes`, or a YAML file."),
]
Model = Annotated[
    str | None, typer.Option(help="Start from these weights: a hub name, a model or run folder.")
]
Dev = Annotated[list[str] | None, typer.Option(help="What to score on. Default: a held-out part.")]
Out = Annotated[Path | None, typer.Option(help="The run folder. Default: a new one under runs/.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with the run in --out, if any.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show the resolved recipe and the counts; train nothing.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a recipe key. Repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"optk {metadata.version('optk')}")
        raise typer.Exit


@app.callback()
def optk(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Pretrain, fine-tune and evaluate GPT-1 and BERT from YAML recipes."""


@app.command(epilog="Example: optk pretrain bert-tiny --data books/")
def pretrain(
    recipe: RecipeName = None,
    data: Annotated[
        list[str] | None,
        typer.Option(help="A file, folder or glob of .txt, .jsonl or .parquet. Repeatable."),
    ] = None,
    dev: Dev = None,
    model: Model = None,
    task: Annotated[str | None, typer.Option(help="causal-lm, mlm or mlm-nsp.")] = None,
    out: Out = None,
    resume: Resume = False,
    dry_run: DryRun = False,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Pretrain a language model on text, from scratch or from --model."""
    with command() as display:
        overrides = as_overrides(task, model, data, dev, settings)
        name = one_recipe(recipe) or display.follow(usual_pretraining(overrides))
        loaded = load_recipe(name, *overrides)
        if not loaded.task.pretraining:
            raise InputError(f"{loaded.task.name} is a fine-tuning task. Use `optk finetune`.")
        _train(display, loaded, out, resume, dry_run, json)


@app.command(epilog="Example: optk finetune squad-tiny --data sample")
def finetune(
    recipe: RecipeName = None,
    task: Annotated[str | None, typer.Option(help="squad.")] = None,
    model: Model = None,
    data: Annotated[
        list[str] | None,
        typer.Option(help="A file, a folder with train and dev files, or `sample`."),
    ] = None,
    dev: Dev = None,
    out: Out = None,
    resume: Resume = False,
    dry_run: DryRun = False,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Fine-tune a pretrained model on a task."""
    with command() as display:
        name = one_recipe(recipe)
        if name is None and task is None:
            raise InputError("Name a task or a recipe, as in `optk finetune --task squad`.")
        loaded = load_recipe(name or "squad", *as_overrides(task, model, data, dev, settings))
        if loaded.task.pretraining:
            raise InputError(
                f"{loaded.task.name} is a pretraining task. Use `optk pretrain`, or fine-tune "
                "with `optk finetune --task squad --model NAME`."
            )
        _train(display, loaded, out, resume, dry_run, json)


@app.command(epilog="Example: optk resume runs/my-run --set train.steps=5000")
def resume(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Go on with a run from its newest checkpoint."""
    with command() as display:
        if not is_run_folder(run):
            raise InputError(f"{run} is not a run folder: it lacks recipe.yaml or metrics.jsonl.")
        loaded = load_recipe(run / "recipe.yaml", *map(parse_setting, settings or []))
        _train(display, loaded, run, resume=True, dry_run=False, json=json)


@app.command("eval", epilog="Example: optk eval openai-community/openai-gpt --data notes.txt")
def evaluate(
    model: Annotated[str, typer.Argument(help="A run folder, a model folder or a hub name.")],
    task: Annotated[str | None, typer.Option(help="Default: what the model learned.")] = None,
    data: Annotated[
        list[str] | None, typer.Option(help="What to score on. Default: a run's own dev set.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the answers to this new file.")] = None,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Score a model: loss and perplexity on text, or exact match and F1 on questions."""
    with command() as display:
        overrides = [parse_setting(setting) for setting in settings or []]
        if task and task.lower() not in TASK_SETTINGS:
            raise InputError(f"{task} is not a task. {suggest(task, TASK_SETTINGS)}")
        if out and out.exists():
            raise InputError(f"{out} exists. Remove it, or give --out another name.")
        if out:
            out.parent.mkdir(parents=True, exist_ok=True)
        from optk.run import evaluating

        recipe = display.follow(evaluating.recipe_for(model, task and task.lower(), data or []))
        recipe = revise(recipe, *overrides)
        if out and recipe.task.pretraining:
            raise InputError(f"The task {recipe.task.name} has no answers to write. Drop --out.")
        scores = display.follow(evaluating.evaluate(recipe))
        hint = "--data YOUR_TEXT.txt" if recipe.task.pretraining else "--out answers.json"
        if out:
            write_json(out, scores.predictions)
        if data and not recipe.task.pretraining:
            hint = " ".join([*(f"--data {shlex.quote(name)}" for name in data), hint])
        result = {"examples": scores.examples, "metrics": scores.metrics}
        _print(result, json, lambda c, r: results.show_scores(c, model, r, None if out else hint))


@app.command(epilog="Example: optk recipes bert-tiny > mine.yaml")
def recipes(
    name: Annotated[str | None, typer.Argument(help="Print this one, to copy.")] = None,
    json: Json = False,
) -> None:
    """List the shipped recipes, or print one."""
    with command():
        if name is not None:
            shipped = shipped_recipes()
            if name not in shipped:
                raise InputError(f"{name} is not a shipped recipe. {suggest(name, shipped)}")
            text = shipped[name].read_text(encoding="utf-8")
            _print(load_recipe(shipped[name]).model_dump(), json, lambda *_: print(text, end=""))
            return
        listed = {
            name: path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
            for name, path in shipped_recipes().items()
        }
        headings = ("recipe", "what it trains")
        _print(listed, json, lambda c, r: c.print(results.table(headings, r.items(), False)))


def _train(
    display: Display, recipe: Recipe, out: Path | None, resume: bool, dry_run: bool, json: bool
) -> None:
    from optk.run import training

    if dry_run:
        _print(display.follow(training.dry_run(recipe, out, resume)), json, results.show_plan)
    else:
        _print(
            display.follow(training.train(recipe, out, resume, display.stop)),
            json,
            results.show_run,
        )


def _print(
    result: dict[str, Any], json: bool, show: Callable[[Console, Mapping[str, Any]], None]
) -> None:
    if json:
        print(to_json(result, indent=2))
    else:
        show(Console(highlight=False), result)


def main() -> None:
    prepare_process()
    app(prog_name="optk")
