"""Files with a word on each line and a blank line after each sentence: CoNLL and CoNLL-U."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

from optk.data.cells import Record
from optk.data.columns import TAGS, WORDS, called, is_id, simple
from optk.data.files import kind_of, read_lines
from optk.data.records import first_line
from optk.data.tags import is_schemed
from optk.errors import InputError
from optk.recipe.schema import DataSettings

_Line: TypeAlias = tuple[int, list[str]]  # its number, and its cells

CONLL_KINDS = (".conll", ".conllu", ".bio", ".iob", ".iob2")
_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_SPACES = re.compile(" +")  # not any white space: a word may be a no-break space
_QUOTED = re.compile(r'''"[^",]*(""|,)([^"]|"")*"''')  # as a spreadsheet writes a quote or a comma
_COMMENT = re.compile(r"# (\S+ ?=|new(doc|par)\b|id\s)")


def read_conll(path: Path, settings: DataSettings) -> Iterator[Record]:
    """Each sentence, with a list for each column. Without a header, the last one holds the tags."""
    lines = _cells(path, settings)
    header, top = _header(list(islice(lines, 200)))
    words = [cells for _, cells in top if any(cells) and not cells[0].startswith("#")]
    widths = Counter(map(len, words))
    usual = max(words, key=lambda cells: (widths[len(cells)], len(cells)), default=[])
    universal = len(usual) == len(_CONLLU) and bool(_CONLLU_ID.fullmatch(usual[0]))
    firsts = [cells[0] for _, cells in top[:3]]
    numbered = len(usual) > 2 and firsts in (["1", "2", "3"], ["0", "1", "2"], ["1", "2", ""])
    names = _CONLLU if universal else _names(header, len(usual), numbered, settings)
    # A row may leave its cells empty after those of the word and the tag.
    needed = max((n for n, name in enumerate(names, 1) if _is_role(name)), default=len(names))
    if not header:
        _check_no_title(path, top)
    if names[:1] == ["tokens"] and _tags_come_first(words):
        raise InputError(f"{path} has its tags first. Say so: --set data.columns=[tags,tokens]")
    sentence: list[_Line] = []
    for number, cells in chain(top, lines, [(0, [""])]):
        if any(cells) and cells[0] != "-DOCSTART-":
            if cells[0].isdigit() or not universal:  # else a comment, or an id such as 1-2 or 8.1
                spare = len(names) - len(cells) if header and len(cells) >= needed else 0
                sentence.append((number, cells + [""] * spare))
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


def _cells(path: Path, settings: DataSettings) -> Iterator[_Line]:
    for number, line in enumerate(read_lines(path, settings.encoding), 1):
        text = line.strip(" \t\n")
        cells = text.split("\t") if "\t" in text else _SPACES.split(text)
        if "\t" in text and '"' in text:
            cells = [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells]
        if line and not _COMMENT.match(text):
            yield number, [cell.strip(" ") for cell in cells]


def _header(top: list[_Line]) -> tuple[list[str], list[_Line]]:
    """The names of the columns, if the first line or one below a title has them, and the rest."""
    titled = len(top) > 2 and not any(top[1][1])
    for place, (_, cells) in enumerate(top[: 3 if titled else 1]):
        names = set(map(simple, cells))
        if names & set(WORDS) and names & set(chain(*TAGS)) and not cells[0].startswith("#"):
            return cells, top[place + 1 :]
    return [], top


def _is_role(name: str) -> bool:
    return simple(name) in chain(WORDS, *TAGS)


def _check_no_title(path: Path, top: list[_Line]) -> None:
    """A title of two words would pass for a sentence of one word, with a tag."""
    tags = [cells[-1] for _, cells in top if any(cells) and cells[0] != "-DOCSTART-"]
    first, *rest = tags or [""]
    alone = len(top) > 2 and len(top[0][1]) > 1 and not any(top[1][1])
    odd = all(map(is_schemed, rest)) or (alone and first.islower() and "".join(rest).isupper())
    if odd and set(rest) - {"O"} and not is_schemed(first):
        raise InputError(f"{path}: '{first}' at the top is no tag. Remove any title.")


def _tags_come_first(words: list[list[str]]) -> bool:
    first, last = ([is_schemed(cells[end]) for cells in words] for end in (0, -1))
    return all(first) and not all(last)


def _names(header: list[str], width: int, numbered: bool, settings: DataSettings) -> list[str]:
    """A header counts unless its ends are the word and the tag, and no other is asked for."""
    usual = not header or (simple(header[0]) in WORDS and simple(header[-1]) in chain(*TAGS))
    asked = settings.label_column and called(settings.label_column, header)
    if settings.columns or asked or not usual:
        return settings.columns or header
    first = ["id", "tokens"] if numbered else ["tokens"]
    return [*first, *map(str, range(len(first) + 1, width)), "tags"][:width]


def has_sentence_rows(path: Path, settings: DataSettings) -> bool:
    """A .tsv or .txt file may be CoNLL too. Only a table has a header over whole sentences."""
    header = set(map(simple, first_line(path, settings).split("\t")))
    if not header & {"tokens", "words", "text", "sentence"}:
        return False
    lines = islice(read_lines(path, settings.encoding), 1, 20)
    sentences = any("\t" in line and re.search(r" |\t\[", line.strip()) for line in lines)
    by_word = header & set(WORDS) and header & set(chain(*TAGS))
    return sentences or (kind_of(path) == ".tsv" and not by_word)


def _record(path: Path, sentence: list[_Line], names: Sequence[str]) -> Record:
    for number, cells in sentence:
        if len(cells) != len(names):
            raise InputError(
                f"{path}, line {number} has {len(cells)} column(s), where others have "
                f"{len(names)}. Give each word its tag, and end a sentence with a blank line."
            )
    columns = map(list, zip(*(cells for _, cells in sentence), strict=True))
    # An id numbers words, not sentences.
    record = {n: column for n, column in zip(names, columns, strict=True) if not is_id(n)}
    return f"{path}, line {sentence[0][0]}", record
