"""Tables as Markdown and as LaTeX, with users' text shown as it was typed."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# An underscore between two letters or digits is no markup, so weight_decay stays plain.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_SPELLINGS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After the \\ that ends a row, these would be read as its arguments.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "×": r"$\times$",
}
_MINUS_SIGN = re.compile(r"(?:^|(?<=[ }]))-(?=\d)")
_DOUBLE_HYPHEN = re.compile(r"-(?=-)")  # which LaTeX would join into a dash


class Table(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]]  # the headings first; the first column holds names


def markdown(tables: Iterable[Table], notes: Iterable[str]) -> str:
    """Return a heading and a GitHub-style table for each table, and then the notes."""
    blocks = []
    for title, rows in tables:
        lines = [f"| {' | '.join(map(_markdown_text, cells))} |" for cells in rows]
        lines.insert(1, "|:--|" + "--:|" * (len(rows[0]) - 1))
        blocks += [f"## {_markdown_text(title)}", "\n".join(lines)]
    return "\n\n".join([*blocks, *map(_markdown_text, notes)]) + "\n"


def latex(tables: Iterable[Table], notes: Iterable[str]) -> str:
    """Return a `table` environment for each table. The notes follow as comments."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for title, rows in tables:
        headings, *body = (" & ".join(map(_latex_text, cells)) + r" \\" for cells in rows)
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_latex_text(title)}}}",
            # This shrinks a table only if it is wider than the text.
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
            *(r"\toprule", headings, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    return "\n".join([*lines, *(f"% {_latex_text(note)}" for note in notes)]) + "\n"


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))


def _latex_text(text: str) -> str:
    escaped = "".join(_LATEX_SPELLINGS.get(character, character) for character in _one_line(text))
    return _DOUBLE_HYPHEN.sub("-{}", _MINUS_SIGN.sub("$-$", escaped))
