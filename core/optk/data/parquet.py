"""The rows of a Parquet file, with the names of its classes."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from optk.data.cells import Record
from optk.data.files import is_compressed, opened


def parquet_records(path: Path) -> Iterator[Record]:
    from pyarrow import parquet

    with opened(path) as file:
        # Parquet is read from its end, which a compressed stream cannot seek to cheaply.
        table = parquet.ParquetFile(io.BytesIO(file.read()) if is_compressed(path) else path)
        rows = named_rows(table.iter_batches(batch_size=1024), table.schema_arrow.metadata or {})
        for number, row in enumerate(rows, 1):
            row.pop("__index_level_0__", None)  # pandas' own
            yield f"{path}, row {number}", row


def named_rows(batches: Iterable[Any], metadata: dict[bytes, bytes]) -> Iterator[dict[str, Any]]:
    """`datasets` stores classes as numbers, and their names in the Arrow schema's metadata."""
    features = from_json(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    classes = {column: names for column, each in features.items() if (names := _classes(each))}
    for batch in batches:
        for row in batch.to_pylist():
            for column in classes.keys() & row.keys():
                row[column] = _named(row[column], classes[column])
            yield row


def _classes(feature: Any) -> list[str]:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            return names
        case [inner] | {
            "_type": str(),
            "feature": inner,
        }:  # a list, in the older form and the newer
            return _classes(inner)
    return []


def _named(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_named(each, names) for each in value]
    if isinstance(value, int) and value < len(names):
        return names[value] if value >= 0 else None  # -1 marks a hidden test label
    return value
