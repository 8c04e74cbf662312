"""Writing a comparison's results: as data, as tables and plots, and as the winning recipe."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from optk.compare.candidate import Candidate
from optk.compare.charts import charts
from optk.compare.lengths import reversals
from optk.compare.notes import notes
from optk.compare.ranking import rank
from optk.compare.tables import tables
from optk.data.formats.csv_output import table_row
from optk.recipe import yaml_text
from optk.recipe.paths import with_absolute_paths
from optk.report.page import html_section, write_page
from optk.report.plots import write_figures
from optk.report.table_formats import latex, markdown
from optk.run.plan import Plan
from optk.storage import write_json, write_text
from optk.tasks.questions.examples import answer_metric_of


def write_results(
    out: Path, candidates: Sequence[Candidate], plan: Plan, baseline: str
) -> dict[str, Any]:
    """Write every file of results, and return the contents of results.json.

    The ranking and the winner are those at the recipe's own length.
    """
    by_length: dict[float, list[Candidate]] = {}
    for candidate in candidates:
        by_length.setdefault(candidate.variant.length, []).append(candidate)
    main = by_length[1]
    standings, target = rank(main, baseline)
    leaders = [standing["name"] for standing in standings if standing["rank"] == 1]
    lengths = [
        {"length": length, "ranking": rank(by_length[length], baseline)[0]}
        for length in sorted(by_length)
        if len(by_length) > 1
    ]
    results: dict[str, Any] = {
        "out": str(out),
        "task": plan.recipe.title,
        "metric": main[0].metric.name,
        "winner": leaders[0] if len(leaders) == 1 else None,
        "tied": leaders if len(leaders) > 1 else [],
        "answer_metric": answer_metric_of(plan.splits.dev),
        "target": target,
        "unigram_loss": plan.splits.unigram_loss,
        "baseline": baseline,
        "ranking": standings,
        "lengths": lengths,
        "reversals": reversals(lengths) if lengths else [],
    }
    results["notes"] = list(notes(results, main[0], plan))
    results["trials"] = [row for candidate in candidates for row in _trial_rows(candidate)]
    recipe = ""
    # winner.yaml is written even without a clear winner, because scripts go on to run it.
    if standings[0]["score"] is not None:
        first = next(each for each in main if each.variant.name == standings[0]["name"])
        comment = f"# {' '.join(results['notes'][0].split())}\n"
        recipe = comment + yaml_text.dump(with_absolute_paths(first.best.recipe).model_dump())
        write_text(out / "winner.yaml", recipe)
    _write_csv(out / "results.csv", standings)
    _write_csv(out / "trials.csv", results["trials"])
    _write_reports(out, main, results, recipe)
    write_json(out / "results.json", results)
    return results


def _write_reports(
    out: Path, candidates: Sequence[Candidate], results: Mapping[str, Any], recipe: str
) -> None:
    all_tables, plots = tables(results), charts(candidates, results)
    write_text(out / "ranking.md", markdown(all_tables, results["notes"]))
    write_text(out / "ranking.tex", latex(all_tables, results["notes"]))
    write_figures(out / "plots", plots)
    ranking, *others = all_tables
    write_page(
        out / "report.html",
        f"Comparison on {results['task']}",
        ranking.rows,
        list(plots.values()),
        results["notes"],
        recipe,
        sections=[html_section(table) for table in others],
    )


def _trial_rows(candidate: Candidate) -> Iterator[dict[str, Any]]:
    best = candidate.best
    trials = [
        ("tuning", candidate.trial(point), outcome) for point, outcome in candidate.tuning.items()
    ]
    trials += [
        ("final", replace(best, seed=seed), outcome)
        for seed, outcome in sorted(candidate.finals.items())
    ]
    for phase, trial, outcome in trials:
        yield {
            "name": candidate.variant.name,
            "phase": phase,
            "lr": trial.settings["lr"],
            "warmup": trial.settings["warmup"],
            "seed": trial.seed,
            "score": candidate.value(outcome),
            **outcome.model_dump(include={"diverged", "steps", "tokens", "seconds", "pruned"}),
            "length": candidate.variant.length,
            "settings": trial.own_settings,
        }


def _write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    lines = [table_row(rows[0]), *(table_row(map(_csv_cell, row.values())) for row in rows)]
    write_text(path, "".join(lines))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return json.dumps(value) if isinstance(value, dict) else value
