"""The values of a JSON or JSON Lines file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from optk.data import files
from optk.data.cells import Record
from optk.data.files import read_chunks, read_lines
from optk.errors import InputError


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


def json_records(path: Path, encoding: str) -> Iterator[Record]:
    for where, value in json_values(path, encoding):
        if isinstance(value, dict) and value.keys() == {"schema", "data"}:  # pandas' `table`
            value = value["data"]
        if isinstance(value, dict) and _by_columns(value):
            raise InputError(
                f"{where} holds no flat records. From pandas, save it with "
                'to_json(orient="records").'
            )
        listed = isinstance(value, list)
        for number, record in enumerate(value if listed else [value], 1):
            place = f"{where}, record {number}" if listed else where
            if not isinstance(record, dict):
                raise InputError(f'{place} must be a JSON object, such as {{"text": "..."}}.')
            yield place, record


def _by_columns(value: dict[str, Any]) -> bool:
    nested = bool(value) and all(isinstance(each, dict) for each in value.values())
    return nested or {"columns", "data"} == value.keys() - {"index"}
