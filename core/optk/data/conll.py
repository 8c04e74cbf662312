"""Files with a word on each line and a blank line after each sentence: CoNLL and CoNLL-U."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from optk.data.cells import Record
from optk.data.columns import TAGS, WORDS, simple
from optk.data.files import kind_of, read_lines
from optk.data.records import first_line
from optk.errors import InputError
from optk.recipe.schema import DataSettings

CONLL_KINDS = (".conll", ".conllu", ".bio", ".iob", ".iob2")
_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_SPACES = re.compile(" +")  # not any white space: a word may be a no-break space
_SCHEMED = re.compile(r"O$|[BIESLU]-")
_COMMENT = re.compile(r"# (\S+ ?=|new(doc|par)\b|id\s)")


def read_conll(path: Path, settings: DataSettings) -> Iterator[Record]:
    """Each sentence, with a list for each column. Outside CoNLL-U, the last one holds the tags."""
    lines = _cells(path, settings)
    top = list(islice(lines, 200))
    widest = max((cells for _, cells in top if not cells[0].startswith("#")), key=len, default=[])
    universal = len(widest) == len(_CONLLU) and bool(_CONLLU_ID.fullmatch(widest[0]))
    firsts = [cells[0] for _, cells in top[:3]]
    numbered = len(widest) > 2 and firsts in (["1", "2", "3"], ["0", "1", "2"], ["1", "2", ""])
    names = _CONLLU if universal else _names(len(widest), numbered, settings)
    _check_no_title(path, top)
    sentence: list[tuple[int, list[str]]] = []
    for number, cells in chain(top, lines, [(0, [""])]):
        if any(cells) and cells[0] != "-DOCSTART-":
            if cells[0].isdigit() or not universal:  # else a comment, or an id such as 1-2 or 8.1
                sentence.append((number, cells))
            elif not cells[0].startswith("#") and not _CONLLU_ID.fullmatch(cells[0]):
                raise InputError(f"{path}, line {number} does not begin with a word's number.")
        elif sentence:
            yield _record(path, sentence, names)
            sentence = []


def looks_like_conll(path: Path, settings: DataSettings) -> bool:
    """For a .txt file, which may instead hold a sentence on each line."""
    top = [cells for _, cells in islice(_cells(path, settings), 200)]
    widths = {len(cells) for cells in top if any(cells)}
    return len(widths) == 1 and any(any(cells) for cells in top[len(top) // 2 :]) and [""] in top


def _cells(path: Path, settings: DataSettings) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(read_lines(path, settings.encoding), 1):
        text = line.strip(" \t\n")
        cells = text.split("\t") if "\t" in text else _SPACES.split(text)
        header = number == 1 and simple(cells[0]) in WORDS and simple(cells[-1]) in chain(*TAGS)
        if line and not header and not _COMMENT.match(text):
            yield number, [cell.strip(" ") for cell in cells]


def _check_no_title(path: Path, top: list[tuple[int, list[str]]]) -> None:
    """A title of two words would pass for a sentence of one word, with a tag."""
    tags = [cells[-1] for _, cells in top if any(cells) and cells[0] != "-DOCSTART-"]
    schemed = [bool(_SCHEMED.match(tag)) for tag in tags]
    if any(tag != "O" for tag in tags[1:]) and all(schemed[1:]) and not schemed[0]:
        raise InputError(f"{path}: '{tags[0]}' at the top is no tag. Remove any title.")


def _names(width: int, numbered: bool, settings: DataSettings) -> tuple[str, ...]:
    first = ("id", "tokens") if numbered else ("tokens",)
    middle = (str(number) for number in range(len(first) + 1, width))
    return tuple(settings.columns) or (*first, *middle, "tags")[:width]


def has_sentence_rows(path: Path, settings: DataSettings) -> bool:
    """A .tsv or .txt file may be CoNLL too. Only a table has a header over whole sentences."""
    header = set(map(simple, first_line(path, settings).split("\t")))
    if not header & {"tokens", "words", "text", "sentence"}:
        return False
    lines = islice(read_lines(path, settings.encoding), 1, 20)
    return kind_of(path) == ".tsv" or any("\t" in line and " " in line.strip() for line in lines)


def _record(path: Path, sentence: list[tuple[int, list[str]]], names: tuple[str, ...]) -> Record:
    for number, cells in sentence:
        if len(cells) != len(names):
            raise InputError(
                f"{path}, line {number} has {len(cells)} column(s), where others have "
                f"{len(names)}. Give each word its tag, and end a sentence with a blank line."
            )
    columns = map(list, zip(*(cells for _, cells in sentence), strict=True))
    record = dict(zip(names, columns, strict=True))
    record.pop("id", None)  # it numbers words, not sentences
    return f"{path}, line {sentence[0][0]}", record
