"""The commands that compare runs: `compare-optimizers` and `report`."""

import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from optk.compare.study import Study
from optk.compare.variants import (
    DEFAULT_OPTIMIZERS,
    choose_baseline,
    make_variants,
    parse_lengths,
    parse_variations,
)
from optk.errors import InputError
from optk.recipe import Recipe
from optk.recipe.keys import Keys, merged
from optk.recipe.loading import check_task_name
from optk.recipe.optimizers import OPTIMIZERS
from optk.report.runs import write_report
from optk.run.resolver import resolve_recipe
from optk.storage import user_path
from optk_cli import results
from optk_cli.arguments import (
    Dev,
    DryRun,
    Json,
    Model,
    RecipeName,
    Settings,
    paths_option,
    task_option,
)
from optk_cli.display import plain
from optk_cli.options import as_overrides, one_recipe, prepare_new_file
from optk_cli.process import prepare_process
from optk_cli.running import command

app = typer.Typer()
_DEFAULT_TRIALS = 6
_DEFAULT_SEEDS = 3
_SURFACE_OPTIMIZERS = DEFAULT_OPTIMIZERS[:7]  # the classic ones, from SGD to Adam


@app.command(
    epilog="Example: optk compare-optimizers gpt-fast --data books/ --optimizers adamw,muon"
)
def compare_optimizers(
    recipe: RecipeName = None,
    optimizers: Annotated[
        str | None,
        typer.Option(help=f"Comma-separated: {', '.join(OPTIMIZERS)}, or a class's import path."),
    ] = None,
    trials: Annotated[
        int,
        typer.Option(
            min=1, help="Trials per variant, to tune its learning rate, warm-up and own settings."
        ),
    ] = _DEFAULT_TRIALS,
    seeds: Annotated[
        int, typer.Option(min=1, help="Fresh seeds on which the best settings are scored.")
    ] = _DEFAULT_SEEDS,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="Compare the values of any recipe key. Repeatable."),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="VARIANT", help="Give speed-ups over this. Default: adamw, or else the first."
        ),
    ] = None,
    lengths: Annotated[
        str | None,
        typer.Option(metavar="0.5,2", help="Also compare at these multiples of the run's length."),
    ] = None,
    surface: Annotated[
        str | None,
        typer.Option(help="Draw paths on a test function instead: beale, saddle or rosenbrock."),
    ] = None,
    task: Annotated[str | None, task_option("Any task or benchmark.")] = None,
    model: Model = None,
    data: Annotated[list[str] | None, paths_option("What to train on. Repeatable.")] = None,
    dev: Dev = None,
    out: Annotated[
        Path | None,
        typer.Option(parser=user_path, metavar="PATH", help="Default: a new folder under runs/."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Keep the trials in --out.")] = False,
    nproc: Annotated[
        int | None, typer.Option(min=1, help="Trials at a time. Default: one for each core or GPU.")
    ] = None,
    dry_run: DryRun = False,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Tune optimizers on equal budgets and rank them, or do so for any recipe key."""
    with command() as display:
        names = [name for name in map(str.strip, (optimizers or "").split(",")) if name]
        names = [name.lower() if name.lower() in OPTIMIZERS else name for name in names]
        training_options = [recipe, task, model, data, dev, vary, settings, dry_run, resume, nproc]
        training_options += [baseline, lengths]
        if surface and (
            any(training_options) or (trials, seeds) != (_DEFAULT_TRIALS, _DEFAULT_SEEDS)
        ):
            raise InputError("--surface trains no model, and takes only --optimizers and --out.")
        if surface:
            from optk.compare.surface import draw_surface
            from optk.run.folder import new_run_path

            job = draw_surface(
                surface.lower(), names or _SURFACE_OPTIMIZERS, out or new_run_path("surface")
            )
            results.show(display.follow(job), json, _show_surface)
            return
        task = task and check_task_name(task)
        overrides = as_overrides(task, model, data, dev, settings)
        name = one_recipe(recipe)

        def load(extra_keys: Keys) -> Recipe:
            return display.follow(resolve_recipe(name, *overrides, extra_keys, for_comparison=True))

        base, user_keys = load({}), merged(overrides)
        variants = make_variants(load, names, parse_variations(vary or []), user_keys)
        multiples = [] if lengths is None else parse_lengths(lengths)
        study = Study(base, variants, trials, seeds, choose_baseline(variants, baseline), multiples)
        from optk.compare import comparison

        if dry_run:
            results.show(display.follow(comparison.dry_run(study)), json, _show_plan)
        else:
            job = comparison.compare(study, out, resume, nproc, prepare_process)
            results.show(display.follow(job), json, partial(_show_ranking, base=base))


@app.command(epilog="Example: optk report runs/first runs/second --out both.html")
def report(
    runs: Annotated[
        list[Path],
        typer.Argument(parser=user_path, metavar="PATH", help="Run folders, finished or not."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            parser=user_path,
            metavar="PATH",
            help="A new file. Default: report.html in a single run's folder, or else in this one.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Plot the curves of one or several runs in one HTML page that opens offline."""
    with command():
        in_run_folder = out is None and len(runs) == 1
        if in_run_folder:  # the report that the run already has is replaced
            out = runs[0] / "report.html"
        else:
            out = out or Path("report.html")
            prepare_new_file(out)
        write_report(runs, out, new=not in_run_folder)
        message = plain(f"Wrote {out}")
        results.show({"report": str(out)}, json, lambda console, _: console.print(message))


def _show_ranking(console: Console, comparison: Mapping[str, Any], base: Recipe) -> None:
    from optk.compare.tables import tables

    for title, (header, *rows) in tables(comparison):
        console.print(plain(title, "bold"), results.table(header, rows, tight=True))
    for note in [*comparison["notes"], f"Plots: {Path(comparison['out'], 'report.html')}"]:
        console.print(plain(note), soft_wrap=True)
    if comparison["winner"] or comparison["tied"]:
        verb = "pretrain" if base.task.pretraining else "finetune"
        results.show_next(
            console, f"optk {verb} {shlex.quote(str(Path(comparison['out'], 'winner.yaml')))}"
        )


def _show_plan(console: Console, plan: Mapping[str, Any]) -> None:
    rows = [
        (
            variant["name"],
            f"{variant['parameters']:,}",
            f"{variant['steps']:,}",
            f"{variant['first_lr']:.3g}",
            ", ".join(variant["searched"]),
        )
        for variant in plan["variants"]
    ]
    headings = ("variant", "parameters", "steps", "first learning rate", "searched")
    console.print(results.table(headings, rows))
    console.print(f"Up to {plan['runs']:,} runs, ranked by {plan['metric']}.")


def _show_surface(console: Console, drawn: Mapping[str, Any]) -> None:
    rows = [
        (name, f"{path['lr']:.2g}", *(f"{value:.3f}" for value in path["end"]))
        for name, path in drawn["optimizers"].items()
    ]
    console.print(results.table(("optimizer", "learning rate", "last x", "last y"), rows))
    console.print(plain(f"Wrote {' and '.join(drawn['files'])}"), soft_wrap=True)
