"""One cell of a table as a text, a list, words or a number."""

import math
import re
import reprlib
import unicodedata
from ast import literal_eval
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from numbers import Number
from typing import Any, TypeAlias
from uuid import UUID

from tokenizers import Regex, pre_tokenizers

from optk.errors import InputError

# Where it stands, for messages, and its cells by column.
Record: TypeAlias = tuple[str, dict[str, Any]]

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*"
_WORD_SPLITTER = pre_tokenizers.Sequence(
    [pre_tokenizers.BertPreTokenizer(), pre_tokenizers.Split(Regex(_UNSPACED), "isolated")]
)
# A list as JSON, Python or NumPy writes one into a CSV file.
_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_ITEM = re.compile(rf"{_QUOTED.pattern}|-?\d++(?:\.\d++)?")
_LIST = re.compile(rf"\s*\[\s*(?:(?:{_ITEM.pattern})[\s,]*+)*+\]\s*")
_BRACKETED = re.compile(
    rf'(?:{{"choices": ?\[|(?:c|set)?\(|{{)((?:(?:{_QUOTED.pattern})[\s,]*+)*+)(?:\]}}|[)}}])'
)
_BETWEEN_LABELS = re.compile(r"[,;|]")
_OBJECT = re.compile(r"""\s*(\[\]\s*$|(\[|\[?\{)['"])""")
_ARRAY = re.compile(r"(?<=: )array\((?=\[)|(?<=\])(,\s*+dtype=\w++)?\)(?=,\s*+'|\}$)")
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,})|\d{4,},\d+)")  # not like 1,234
_THOUSANDS_POINTS = re.compile(r"[-+]?\d{1,3}(\.\d{3})+(,\d+)?")
_WHOLE = re.compile(r"^(-?\d+)\.0+(e\+00)?$")
_FORMULA = re.compile(r"\s*[=+\-@](?![\d.]*$)|[\t\r]")


def as_text(value: Any, where: str) -> str:
    """A cell as a person reads it: a spreadsheet's 3.0 is `3`, and NaN is an empty cell."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, Number | date | time | timedelta | UUID):
        raise InputError(
            f"{where}: a cell holds {reprlib.repr(value)} where a text or a number is expected."
        )
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).lower()


def folded(text: str) -> str:
    """Without differences of case, width or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def whole(name: str) -> str:
    """`3` for `3.0`, as pandas writes the labels or ids of a column that has a gap."""
    return _WHOLE.sub(r"\1", name)


def as_texts(value: Any, where: str, split: Callable[[str], list[str]]) -> tuple[str, ...]:
    """A list's items, or the parts of a text."""
    if isinstance(value, str) and _LIST.fullmatch(value):
        try:
            value = [literal_eval(item) for item in _ITEM.findall(value)]
        except (ValueError, SyntaxError) as error:
            raise InputError(f"{where}: {value[:40]} is not a valid list.") from error
    if isinstance(value, list | tuple):
        return tuple(as_text(each, where) for each in value)
    return tuple(split(as_text(value, where)))


def split_labels(text: str, known: Sequence[str]) -> list[str]:
    """At `,`, `;`, `|` or line ends; or the quoted names of Python's or R's tuples and sets."""
    plain = _BETWEEN_LABELS.split(text.strip("[] "))
    if bracketed := _BRACKETED.fullmatch(text.strip()):
        parts = [item[1:-1] for item in _QUOTED.findall(bracketed[1])]
    else:
        parts = [line for part in plain for line in part.split("\n")]
    return plain if parts == plain or all(part.strip() in known for part in plain) else parts


def as_object(cell: Any) -> Any:
    """A dict or a list that JSON, Python or NumPy wrote into a cell; or else the cell."""
    if isinstance(cell, str) and _OBJECT.match(cell):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return literal_eval(_ARRAY.sub("", cell.strip()))
    return cell


def split_words(text: str) -> list[str]:
    """At spaces and punctuation, and into characters in the scripts that have no spaces."""
    return [word for word, _ in _WORD_SPLITTER.pre_tokenize_str(text)]


def as_number(value: Any, where: str, decimal_comma: bool) -> float:
    text = plain = as_text(value, where).strip().replace("−", "-")
    if isinstance(value, str) and (decimal_comma or _DECIMAL_COMMA.fullmatch(text)):
        plain = text.replace(".", "") if _THOUSANDS_POINTS.fullmatch(text) else text
        plain = plain.replace(",", ".")
    try:
        number = float(plain.replace("_", " "))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        hint = " If its comma is a decimal one: --set data.decimal_comma=true" * ("," in text)
        raise InputError(f"{where}: {text[:40]!r} is not a plain number.{hint}")
    return number


def telling_mark(number: str) -> str | None:
    """`,` for a decimal comma, and `.` for a point that beside one would mark thousands."""
    if _DECIMAL_COMMA.fullmatch(number):
        return ","
    return "." if _THOUSANDS_POINTS.fullmatch(number) and number.lstrip("+-")[0] != "0" else None


def inert(value: Any) -> Any:
    """A spreadsheet runs a cell that opens like a formula, unless an apostrophe leads it."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_typed(cell: Any) -> Any:
    """Without the apostrophe that made it inert."""
    marked = isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell, 1)
    return cell[1:] if marked else cell
