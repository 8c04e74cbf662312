"""The entry point and the training commands. torch is imported only once a recipe is valid."""

from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from optk.errors import InputError
from optk.events import Job
from optk.recipe import Recipe, read_recipe, shipped_recipes
from optk.recipe.json_schema import json_schema
from optk.recipe.keys import merged, suggest
from optk.recipe.loading import check_task_name, parse_setting
from optk.recipe.tasks import GLUE, TASK_SETTINGS
from optk.run.distributed.torchrun import torchrun_rank
from optk.run.resolver import resolve_recipe
from optk.storage import check_run_folder, is_run_folder, to_json, user_path
from optk_cli import comparing, results, using
from optk_cli.arguments import (
    Dev,
    DryRun,
    Json,
    Model,
    Out,
    Ranks,
    RecipeName,
    Resume,
    Settings,
    completions,
    paths_option,
    task_option,
)
from optk_cli.display import Display
from optk_cli.options import as_overrides, one_recipe
from optk_cli.process import prepare_process
from optk_cli.running import command

_FINE_TUNING_TASKS = [name for name, task in TASK_SETTINGS.items() if not task.pretraining]

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(using.app)
app.add_typer(comparing.app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"optk {metadata.version('optk')}")
        raise typer.Exit


@app.callback(epilog="Example: optk pretrain --data books/")
def optk(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Pretrain, fine-tune and evaluate transformers from YAML recipes.

    Models: BERT, RoBERTa, XLM-R, CamemBERT, DistilBERT, ELECTRA, ModernBERT, GPT-1 and GPT-2.
    """


@app.command(epilog="Example: optk pretrain bert-tiny --data books/")
def pretrain(
    recipe: RecipeName = None,
    data: Annotated[
        list[str] | None,
        paths_option("A file, folder or glob of .txt, .jsonl or .parquet. Repeatable."),
    ] = None,
    dev: Dev = None,
    model: Model = None,
    task: Annotated[str | None, task_option("causal-lm, mlm, mlm-nsp or permutation-lm.")] = None,
    out: Out = None,
    resume: Resume = False,
    nproc: Ranks = 1,
    dry_run: DryRun = False,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Pretrain a language model on text, from scratch or from --model."""
    with command() as display:
        overrides = as_overrides(task, model, data, dev, settings)
        loaded = display.follow(resolve_recipe(one_recipe(recipe), *overrides))
        if not loaded.task.pretraining:
            raise InputError(f"{loaded.task.name} is a fine-tuning task. Use `optk finetune`.")
        _train(display, loaded, out, resume, nproc, dry_run, json)


@app.command(epilog="Example: optk finetune --task classify --data reviews.csv")
def finetune(
    recipe: RecipeName = None,
    task: Annotated[
        str | None,
        task_option(
            f"{', '.join(_FINE_TUNING_TASKS)}, or a benchmark from `optk recipes`. "
            "glue runs all nine of its tasks."
        ),
    ] = None,
    model: Model = None,
    data: Annotated[
        list[str] | None,
        paths_option("A file, a folder with train and dev files, or `sample`."),
    ] = None,
    dev: Dev = None,
    folds: Annotated[
        int | None,
        typer.Option(metavar="K", help="Cross-validate: train K models, each without a part."),
    ] = None,
    out: Out = None,
    resume: Resume = False,
    nproc: Ranks = 1,
    dry_run: DryRun = False,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Fine-tune a pretrained model on a task."""
    with command() as display:
        name = one_recipe(recipe)
        if name is None and task is None:
            raise InputError("Name a task or a recipe, as in `optk finetune --task squad`.")

        def recipe_of(task: str | None) -> Recipe:
            task = task and check_task_name(task)
            overrides = as_overrides(task, model, data, dev, settings)
            loaded = display.follow(resolve_recipe(name, *overrides))
            if loaded.task.pretraining:
                raise InputError(
                    f"{loaded.task.name} is a pretraining task. Use `optk pretrain`, or fine-tune "
                    "with `optk finetune --task squad --model NAME`."
                )
            return loaded

        is_glue = name == "glue" or (task or "").lower() == "glue"
        if not is_glue:
            _train(display, recipe_of(task), out, resume, nproc, dry_run, json, folds)
            return
        if folds is not None:
            raise InputError("--folds is for one task, and glue is nine.")
        name = None if name == "glue" else name
        glue_recipes = [recipe_of(glue_task) for glue_task in GLUE]
        from optk.run import glue

        if dry_run:
            results.show(display.follow(glue.dry_run(glue_recipes)), json, results.show_plans)
        else:
            job = glue.train(glue_recipes, out, resume, display.stop)
            _on_ranks(display, job, nproc, json, results.show_glue)


@app.command(epilog="Example: optk resume runs/my-run --set train.steps=5000")
def resume(
    run: Annotated[Path, typer.Argument(parser=user_path, metavar="PATH", help="A run folder.")],
    nproc: Ranks = 1,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Resume a run from its latest checkpoint."""
    with command() as display:
        holds_runs = any(is_run_folder(run / first) for first in (GLUE[0], "fold-1"))
        if holds_runs or (run / "comparison.json").is_file():
            raise InputError(
                f"{run} holds several runs. Repeat its command with --out and --resume."
            )
        check_run_folder(run)
        overrides = [parse_setting(setting) for setting in settings or []]
        loaded = read_recipe(run / "recipe.yaml", *overrides)
        if loaded.optimizer.imported and "optimizer.name" not in merged(overrides):
            raise InputError(
                f"This run uses the optimizer {loaded.optimizer.name}, and optk does not import "
                "code just because a run folder names it. If you trust it, "
                f"add --set optimizer.name={loaded.optimizer.name}"
            )
        from optk.run import training

        job = training.train(loaded, run, True, display.stop, user_keys=merged(overrides))
        _on_ranks(display, job, nproc, json, results.show_run)


@app.command(epilog="Example: optk recipes bert-tiny > mine.yaml")
def recipes(
    name: Annotated[
        str | None,
        typer.Argument(
            help="Print this recipe, to copy.", autocompletion=completions(shipped_recipes())
        ),
    ] = None,
    schema: Annotated[
        bool, typer.Option("--schema", help="Print a JSON Schema for editors.")
    ] = False,
    json: Json = False,
) -> None:
    """List the shipped recipes, or print one."""
    with command():
        if schema:
            print(to_json(json_schema(), indent=2))
            return
        if name is not None:
            shipped = shipped_recipes()
            if name not in shipped:
                raise InputError(f"{name} is not a shipped recipe. {suggest(name, shipped)}")
            text = shipped[name].read_text(encoding="utf-8")
            results.show(
                read_recipe(shipped[name]).model_dump(), json, lambda *_: print(text, end="")
            )
            return
        descriptions = {  # a recipe's first line is a comment that describes it
            name: path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
            for name, path in shipped_recipes().items()
        }
        table = results.table(("recipe", "what it trains"), descriptions.items(), numbers=False)
        results.show(descriptions, json, lambda console, _: console.print(table))


def _train(
    display: Display,
    recipe: Recipe,
    out: Path | None,
    resume: bool,
    nproc: int,
    dry_run: bool,
    json: bool,
    fold_count: int | None = None,
) -> None:
    from optk.run import folds, training

    if dry_run:
        if fold_count is not None:  # the first fold stands for all
            recipe, out, resume = folds.fold_recipes(recipe, fold_count)[0], None, False
        results.show(display.follow(training.dry_run(recipe, out, resume)), json, results.show_plan)
    elif fold_count is not None:
        job = folds.train(recipe, fold_count, out, resume, display.stop)
        _on_ranks(display, job, nproc, json, results.show_folds)
    else:
        job = training.train(recipe, out, resume, display.stop)
        _on_ranks(display, job, nproc, json, results.show_run)


def _on_ranks(
    display: Display,
    job: Job[dict[str, Any]],
    nproc: int,
    json: bool,
    show: Callable[[Console, Any], None],
) -> None:
    """Run a job on `nproc` ranks. Only the first rank shows the result."""
    from optk.run.distributed.launch import on_ranks

    display.nproc = nproc
    result = display.follow(on_ranks(job, nproc, display.stop, prepare_process))
    if not torchrun_rank():
        results.show(result, json, show)


def main() -> None:
    prepare_process()
    app(prog_name="optk")
