"""Reading one sheet of a workbook."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from optk.data.files.opening import open_binary
from optk.errors import InputError


def read_sheet(path: Path, name: str | None) -> Iterator[tuple[str, Sequence[Any]]]:
    from python_calamine import CalamineWorkbook

    with open_binary(path) as file:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
        names = book.sheet_names
        if name is not None:
            names = [sheet_name for sheet_name in names if sheet_name == name]
        named = (book.get_sheet_by_name(each, load_merged_cells=False) for each in names)
        sheets = [sheet for sheet in named if sheet.height]
        if len(sheets) > 1 or not names:
            raise InputError(
                f"{path} has the sheets {', '.join(book.sheet_names)}. Name the one to read: "
                "--set data.sheet=NAME"
            )
        rows = sheets[0].to_python(skip_empty_area=False) if sheets else []
    return ((f"{path}, row {number}", cells) for number, cells in enumerate(rows, 1))
