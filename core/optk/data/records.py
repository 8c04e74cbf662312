"""The one reader of users' tables: any format, as a stream of records."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from pydantic_core import from_json

from optk.data import files
from optk.data.cells import as_number
from optk.data.columns import is_obvious, is_role_name, simple
from optk.data.delimited import read_delimited
from optk.data.files import is_compressed, kind_of, opened, read_chunks, read_lines
from optk.errors import InputError
from optk.recipe.schema import DataSettings

# Where it stands, for messages, and its values by column.
Record: TypeAlias = tuple[str, dict[str, Any]]

RECORD_KINDS = (".json", ".jsonl", ".ndjson", ".parquet")
SHEET_KINDS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_KINDS = (".csv", ".tsv", *SHEET_KINDS, *RECORD_KINDS)


def read_records(path: Path, settings: DataSettings) -> Iterator[Record]:
    """A cell of a text file stays text: `007`, `NA` and `no` are never retyped."""
    kind = kind_of(path)
    if kind == ".parquet":
        return _parquet(path)
    if kind in SHEET_KINDS:
        return _under_header(_sheet(path, settings.sheet), settings.columns)
    if kind in RECORD_KINDS or (kind == ".txt" and first_line(path, settings).startswith('{"')):
        return _objects(json_values(path, settings.encoding))
    return _under_header(read_delimited(path, settings), settings.columns)


def number_in(record: Record, column: str | None) -> float | None:
    """The number in a column that a recipe names, if it names one."""
    if column is None:
        return None
    where, values = record
    cells = [value for name, value in values.items() if name.strip().lower() == column.lower()]
    if not cells:
        raise InputError(f"{where} has no column '{column}'. It has {', '.join(values)}.")
    return as_number(cells[0], where, decimal_comma=False)


def holds_plain_lines(path: Path, settings: DataSettings) -> bool:
    """Whether this is a .txt file of one text to a line, and not a table under that name."""
    if kind_of(path) != ".txt" or settings.columns or settings.separator:
        return False
    first = first_line(path, settings)
    return "\t" not in first and not first.startswith('{"')


def read_plain_lines(path: Path, settings: DataSettings) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, settings.encoding), 1):
        if line.strip():
            yield f"{path}, line {number}", {"text": line.removesuffix("\n")}


def first_line(path: Path, settings: DataSettings) -> str:
    return next(filter(None, map(str.strip, read_lines(path, settings.encoding))), "")


def _under_header(rows: Iterable[tuple[str, Sequence[Any]]], given: list[str]) -> Iterator[Record]:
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


def _sheet(path: Path, name: str | None) -> Iterator[tuple[str, Sequence[Any]]]:
    from python_calamine import CalamineWorkbook

    with opened(path) as file:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
        names = [each for each in book.sheet_names if name in (None, each)]
        sheets = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
        if len(sheets) > 1 or not names:
            raise InputError(
                f"{path} has the sheets {', '.join(book.sheet_names)}. Name the one to read: "
                "--set data.sheet=NAME"
            )
        rows = sheets[0].to_python(skip_empty_area=False) if sheets else []
    return ((f"{path}, row {number}", cells) for number, cells in enumerate(rows, 1))


def json_values(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    """The first line decides between JSON Lines and JSON: `datasets` names both .json."""
    lines = ((n, line) for n, line in enumerate(read_lines(path, encoding), 1) if line.strip())
    for count, (number, line) in enumerate(lines):
        try:
            value = from_json(line)
        except ValueError as error:
            if count == 0:
                yield str(path), _whole_json(path, encoding)
                return
            cause = str(error).replace("line 1 column", "column").replace(" at line 2 column 0", "")
            raise InputError(f"{path}, line {number} is not valid JSON: {cause}.") from error
        yield f"{path}, line {number}", value


def _whole_json(path: Path, encoding: str) -> Any:
    chunks, length = [], 0
    for chunk in read_chunks(path, encoding):
        chunks.append(chunk)
        if (length := length + len(chunk)) > files.LONGEST_RECORD:
            raise files.too_long(str(path))
    try:
        return from_json("".join(chunks))
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON or JSON Lines: {error}.") from error


def _objects(values: Iterable[tuple[str, Any]]) -> Iterator[Record]:
    for where, value in values:
        listed = isinstance(value, list)
        for number, record in enumerate(value if listed else [value], 1):
            place = f"{where}, record {number}" if listed else where
            if not isinstance(record, dict):
                raise InputError(f'{place} must be a JSON object, such as {{"text": "..."}}.')
            yield place, record


def _parquet(path: Path) -> Iterator[Record]:
    from pyarrow import parquet

    with opened(path) as file:
        # Parquet is read from its end, which a compressed stream cannot seek to cheaply.
        table = parquet.ParquetFile(io.BytesIO(file.read()) if is_compressed(path) else path)
        classes = _class_names(table.schema_arrow.metadata or {})
        batches = table.iter_batches(batch_size=1024)
        for number, row in enumerate((row for rows in batches for row in rows.to_pylist()), 1):
            for column in classes.keys() & row.keys():
                row[column] = _named(row[column], classes[column])
            yield f"{path}, row {number}", row


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """`datasets` stores classes as numbers, and their names in the file's metadata."""
    features = from_json(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    inner = {name: f.get("feature", f) for name, f in features.items() if isinstance(f, dict)}
    return {name: f["names"] for name, f in inner.items() if f.get("_type") == "ClassLabel"}


def _named(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_named(each, names) for each in value]
    if isinstance(value, int) and value < len(names):
        return names[value] if value >= 0 else None  # -1 marks a hidden test label
    return value
