"""A file's documents, as a stream of passages of bounded size, and their sentences."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from optk.data.cells import Record
from optk.data.columns import called
from optk.data.files import kind_of, read_chunks
from optk.data.records import RECORD_KINDS, read_records
from optk.errors import InputError
from optk.recipe.schema import DataSettings

# Taken from a folder. A .json file there is more often a description than text.
TEXT_KINDS = (".txt", ".text", ".tokens", ".raw", ".jsonl", ".ndjson", ".parquet")
_OTHER_KINDS = (
    ".csv",
    ".tsv",
    ".xlsx",
    ".xls",
    ".pdf",
    ".doc",
    ".docx",
    ".odt",
    ".rtf",
    ".epub",
    ".zip",
    ".tar",
)
_LONGEST_PASSAGE = 10_000

_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")
_LINE = re.compile(r"\n")
_UNSPACED = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uff60]"  # Chinese and Japanese
_UNSPACED_WRAP = re.compile(rf"\n(?<={_UNSPACED}\n)(?={_UNSPACED})")
_TERMINATOR = re.compile(r"[.!?。！？।؟]")
_SENTENCE_END = re.compile(
    r"""
    \. (?<!\b[A-Z]\.) (?<!\b(?:Mr|Ms|Dr|St|vs)\.) (?<!\bMrs\.) (?<!\b(?:e\.g|i\.e)\.) \s+
    | [.!?] ["'”’)\]]+ \s+ (?![a-z\s])  # a small letter goes on: "Why?" she asked
    | [!?] \s+ (?![a-z\s])
    | [。！？।؟]+ [”’」』）]* \s*
    """,
    re.VERBOSE,
)


class Passage(NamedTuple):
    """A paragraph, or a part of a very long one."""

    text: str
    opens_document: bool
    record: Record | None = None  # that it comes from


def read_passages(path: Path, settings: DataSettings) -> Iterator[Passage]:
    kind = kind_of(path)
    if kind in _OTHER_KINDS:
        raise InputError(f"{path}: text must be in .txt, .jsonl or .parquet files. Convert it.")
    if kind in RECORD_KINDS:
        for where, record in read_records(path, settings):
            text = _text_of(record, settings.text_column, where)
            for passage in _passages([text.replace("\r\n", "\n")], settings.document):
                yield passage._replace(record=(where, record))
    else:
        yield from _passages(read_chunks(path, settings.encoding), settings.document)


def split_sentences(text: str) -> list[str]:
    """By punctuation; in a passage that has none, each line is a sentence."""
    if not _TERMINATOR.search(text):
        return text.split("\n")
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    return [text[start:end] for start, end in pairwise([0, *ends, len(text)]) if start < end]


def _passages(chunks: Iterable[str], document: str) -> Iterator[Passage]:
    separator = _LINE if document == "line" else _BLANK_LINE
    pending, opens = "", True
    for chunk in chain(chunks, ["\n\n"]):
        blocks = separator.split(pending + chunk)
        for number, block in enumerate(blocks, 1):
            parts = _cut(block)
            ended = number < len(blocks)
            if not ended:
                pending = parts.pop()
            for part in filter(None, map(str.strip, parts)):
                yield Passage(_UNSPACED_WRAP.sub("", part), opens)
                opens = False
            opens = opens or (ended and document != "file")


def _cut(block: str) -> list[str]:
    """Parts within the size limit, ending at a sentence's end or else between words."""
    parts, start = [], 0
    while len(block) - start > _LONGEST_PASSAGE:
        limit = start + _LONGEST_PASSAGE
        marks = (". ", ".\n", "。", "\n", " ")
        ends = (block.rfind(mark, limit - _LONGEST_PASSAGE // 2, limit) + 1 for mark in marks)
        end = next(filter(None, ends), limit)
        parts.append(block[start:end])
        start = end
    return [*parts, block[start:]]


def _text_of(record: dict[str, Any], column: str | None, where: str) -> str:
    names = called(column or "text", record)
    if not names and column is None and len(record) == 1:
        names = [name for name, value in record.items() if isinstance(value, str | None)]
    if len(names) != 1:
        raise InputError(
            f"{where} has no single field '{column or 'text'}'. Its fields are "
            f"{', '.join(record) or 'none'}. Name the right one: --set data.text_column=NAME"
        )
    text = record[names[0]]
    if text != text:  # pandas writes a missing text as NaN
        return ""
    if not isinstance(text, str | None):
        raise InputError(f"{where}: the field '{names[0]}' holds {type(text).__name__}, not text.")
    return text or ""
