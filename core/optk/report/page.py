"""An HTML page of notes, a table and charts, with no script and nothing to fetch."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from optk.report.plots import Chart, svg
from optk.report.table_formats import Table
from optk.storage import write_text

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 76em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; margin: 1em 0 }
td, th { padding: .25em .8em; text-align: right; border-bottom: 1px solid #ddd }
td:first-child, th:first-child { text-align: left }
svg { width: 100%; height: auto }
.narrow { max-width: 40em }
.mistakes li { margin-bottom: 1em; overflow-wrap: anywhere }
.mistakes p { margin: .1em 0 }
.mistakes small, .mistakes b { color: #666 }
mark.right { background: #c8efd0 }
mark.predicted { background: #ffd9b8 }
pre { background: #f5f5f5; padding: 1em; overflow: auto }
"""


def write_page(
    path: Path,
    title: str,
    table: Sequence[Sequence[str]],
    charts: Sequence[Chart],
    notes: Sequence[str] = (),
    recipe: str = "",
    new: bool = False,
    sections: Sequence[str] = (),
) -> None:
    """Write the page. `sections` are HTML already. With `new`, no file is replaced."""
    parts = [
        '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>",
        html_table(table),
        *(f"<p>{escape(note)}</p>" for note in notes),
        *sections,
        "<h2>Training</h2>" if sections else "",
        svg(charts),
        f"<h2>Recipe</h2><pre>{escape(recipe)}</pre>" if recipe else "",
        "</html>\n",
    ]
    write_text(path, "\n".join(parts), new)


def html_table(table: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    rows = []
    for number, cells in enumerate(table):
        tag = "th" if number == 0 else "td"
        rows.append("<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>")
    return "\n".join(["<table>", *rows, "</table>"])


def html_section(table: Table) -> str:
    return f"<h2>{escape(table.title)}</h2>{html_table(table.rows)}"


def format_metric(name: str, value: float | None) -> str:
    """Format a loss or an error with four decimals, and any other metric with two."""
    if value is None:
        return "n/a"
    return f"{value:.4f}" if name.endswith(("loss", "rmse", "mae")) else f"{value:,.2f}"
