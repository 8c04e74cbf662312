"""A comparison's results as tables of text, for the terminal, HTML, Markdown and LaTeX alike."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from optk.compare.paired import MAX_SEEDS
from optk.compare.ranking import Standing
from optk.compare.search import edge_names
from optk.report.page import format_metric
from optk.report.table_formats import Table

_MISSING = "-"


def tables(results: Mapping[str, Any]) -> list[Table]:
    """Return the tables that have something to show, from the contents of results.json."""
    made = [_ranking(results), _against_baseline(results), _settings(results), _lengths(results)]
    return [table for table in made if len(table.rows) > 1]


def _ranking(results: Mapping[str, Any]) -> Table:
    metric, standings = results["metric"], results["ranking"]
    rows = [["rank", metric, "gap", "more seeds", "steps", "seconds"]]
    for standing in standings:
        steps, seconds = standing["steps_to_target"], standing["seconds_to_target"]
        rows.append(
            [
                f"{_place(standing, standings)} {standing['name']}",
                _score(standing, metric),
                _estimate(standing, "gap", partial(_signed, metric)),
                _more_seeds(standing, standings),
                _MISSING if steps is None else f"{steps:,.0f}",
                _MISSING if seconds is None else f"{seconds:,.1f}",
            ]
        )
    return Table("Ranking", rows)


def _against_baseline(results: Mapping[str, Any]) -> Table:
    metric = results["metric"]
    rows = [["variant", f"{metric} difference", "speed-up in steps", "in seconds"]]
    rows += [
        [
            standing["name"],
            _estimate(standing, "difference", partial(_signed, metric)),
            _estimate(standing, "speedup_steps", "{:,.2f}".format),
            _estimate(standing, "speedup_seconds", "{:,.2f}".format),
        ]
        for standing in results["ranking"]
        if standing["difference"] is not None
    ]
    return Table(f"Against {results['baseline']}", rows)


def _settings(results: Mapping[str, Any]) -> Table:
    standings = results["ranking"]
    names = list(dict.fromkeys(name for standing in standings for name in standing["settings"]))
    rows = [["variant", "lr", "warm-up", *names, "ms/step", "state MB"]]
    for standing in standings:
        cells = {"lr": f"{standing['lr']:.3g}", "warmup": f"{standing['warmup']:.0%}"}
        cells |= {name: f"{value:g}" for name, value in standing["settings"].items()}
        for name, cell in cells.items():
            if name in standing["not_reached"]:
                cells[name] = f"({cell})"
            elif set(edge_names(name)) & set(standing["edges"]):
                cells[name] = f"{cell}*"
        rows.append(
            [
                standing["name"],
                *(cells.get(name, _MISSING) for name in ("lr", "warmup", *names)),
                f"{1000 * standing['step_seconds']:,.1f}",
                f"{standing['state_bytes'] / 1e6:,.1f}",
            ]
        )
    return Table("Best settings and cost", rows)


def _lengths(results: Mapping[str, Any]) -> Table:
    metric, lengths = results["metric"], results["lengths"]
    rows = [["variant", *(f"{length['length']:g}×" for length in lengths)]]
    for name in (standing["name"] for standing in results["ranking"] if lengths):
        cells = []
        for standings in (length["ranking"] for length in lengths):
            standing = next(each for each in standings if each["name"] == name)
            place = f" ({_place(standing, standings)})" if standing["rank"] else ""
            cells.append(_score(standing, metric) + place)
        rows.append([name, *cells])
    return Table(f"Final {metric} (and rank) by run length", rows)


def _place(standing: Standing, standings: Sequence[Standing]) -> str:
    if standing["rank"] is None:
        return _MISSING
    is_shared = sum(other["rank"] == standing["rank"] for other in standings) > 1
    return f"{standing['rank']}{'=' if is_shared else ''}"


def _score(standing: Standing, metric: str) -> str:
    if standing["score"] is None:
        return "diverged"
    score = format_metric(metric, standing["score"])
    if standing["status"] == "did not learn":
        return f"{score} (did not learn)"
    if standing["spread"] is None:
        return score
    return f"{score} ± {format_metric(metric, standing['spread'])}"


def _more_seeds(standing: Standing, standings: Sequence[Standing]) -> str:
    if standing["more_seeds"]:
        return f"{standing['more_seeds']:,}"
    is_tied = any(
        other["name"] == standing["compared_with"] and other["rank"] == standing["rank"]
        for other in standings
    )
    return f">{MAX_SEEDS:,}" if is_tied and standing["spread"] is not None else _MISSING


def _signed(metric: str, value: float) -> str:
    return ("+" if value > 0 else "") + format_metric(metric, value)


def _estimate(standing: Standing, name: str, show: Callable[[float], str]) -> str:
    value, low, high = standing[name], standing[f"{name}_low"], standing[f"{name}_high"]
    if value is None:
        return _MISSING
    return show(value) if low is None else f"{show(value)} [{show(low)}, {show(high)}]"
