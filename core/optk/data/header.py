"""Rows of cells as records: which row is the header, and what is a title above it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from optk.data.cells import Record
from optk.data.columns import is_obvious, is_role_name, simple
from optk.errors import InputError


def under_header(rows: Iterable[tuple[str, Sequence[Any]]], given: list[str]) -> Iterator[Record]:
    """Empty rows are no records. `given` names the columns if there is no header."""
    filled = (row for row in rows if _filled(row[1]))
    top = list(islice(filled, 20))
    if not top:
        return
    texts = [[str(cell).strip() for cell in cells] for _, cells in top]
    first = _title_rows(texts)
    header = texts[first]
    # One obvious name may be a text, as in `Comment,bad`, if the user says that there is no header.
    named = sum(is_role_name(name) or name in given for name in header)
    if len(given) == len(header) and named < min(2, len(header)):
        header = given
    elif given and not named and len(given) != len(header):
        raise InputError(
            f"{top[first][0]} has {len(header)} cells, but data.columns names {len(given)}."
        )
    else:
        first += 1
    # Spaces keep columns of one name apart, and leave them ambiguous to whoever asks for it.
    seen: Counter[str] = Counter()
    names = []
    for name in header:
        names.append(name + " " * seen[name])
        seen[name] += 1
    for where, cells in chain(top[first:], filled):
        if len(cells) > len(names) and _filled(cells[len(names) :]):
            raise InputError(
                f"{where} has {len(cells)} cells, but the header ({', '.join(header)}) has "
                f"{len(names)}. Put quotes around a cell that holds the separator, or name the "
                "right one: --set data.separator=comma, semicolon, tab or bar"
            )
        if len(names) > 1 and str(cells[-1]).strip() == header[-1] and _same(cells, header):
            raise InputError(f"{where} repeats the header, as when files are joined. Remove it.")
        yield where, dict(zip(names, chain(cells, [None] * len(names)), strict=False))


def _same(cells: Sequence[Any], header: list[str]) -> bool:
    return [simple(str(cell)) for cell in cells] == list(map(simple, header))


def _title_rows(top: list[list[str]]) -> int:
    """A title lies above the one row that names two roles, or else is narrower than the header."""
    if len(top[0]) == 2 and not top[0][0] and all(cells[0].isdecimal() for cells in top[1:]):
        return 0  # one column, beside the index that pandas and R write
    roles = [len({simple(cell) for cell in cells if is_role_name(cell)}) for cells in top[:6]]
    if roles[0] < 2 <= max(roles) and sum(count > 1 for count in roles) == 1:
        best = roles.index(max(roles))
        widest = all(_filled(cells) < _filled(top[best]) for cells in top[:best])
        if widest or (not roles[0] and all(map(is_obvious, filter(None, top[best])))):
            return best
    wide = [_filled(cells) > 1 for cells in top]
    first = wide.index(True) if any(wide) else 0
    if any(map(is_obvious, top[0])) and sum(map(is_obvious, top[first])) < 2:
        return 0
    one_column = len(top[0]) == 1 and not all(wide[first : first + 3])  # with a stray separator
    return 0 if one_column else first


def _filled(cells: Sequence[Any]) -> int:
    return sum(1 for cell in cells if not isinstance(cell, str) or cell.strip())
