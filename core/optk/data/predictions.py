"""Reading a file of predictions, as optk or another tool wrote it."""

from pathlib import Path
from typing import Any, NamedTuple

from optk.data.cells import as_text, as_typed
from optk.data.columns import find_prediction
from optk.data.files import kind_of
from optk.data.json_files import json_values
from optk.data.rows import read_table
from optk.recipe.schema import DataSettings


class Prediction(NamedTuple):
    where: str
    id: str | None
    value: Any


def read_predictions(path: Path, by_word: bool) -> tuple[list[Prediction], str | None]:
    """The predictions, and the column that holds their ids."""
    usual = DataSettings()
    if kind_of(path) == ".json":
        values = [value for _, value in json_values(path, usual.encoding)]
        whole = values[0] if len(values) == 1 else None
        if isinstance(whole, list) and not any(isinstance(value, dict) for value in whole):
            return [Prediction(f"{path}, entry {n}", None, x) for n, x in enumerate(whole, 1)], None
        if isinstance(whole, dict) and not whole.keys() & {"prediction", "answer"}:
            return [Prediction(f"{path}, id {name}", name, x) for name, x in whole.items()], "id"
    records = list(read_table(path, usual, by_word, plain_lines=not by_word))
    names = list(dict.fromkeys(name for _, record in records[:100] for name in record))
    column, ids = find_prediction(str(path), names) if records else ("", None)
    return [
        Prediction(where, ids and as_text(record.get(ids), where), as_typed(record.get(column)))
        for where, record in records
    ], ids
