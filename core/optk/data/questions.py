"""Reading questions in SQuAD's official form, or as flat records like the hub's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from optk.data.cells import as_text
from optk.data.files import kind_of
from optk.data.records import RECORD_KINDS, TABLE_KINDS, Record, number_in, read_records
from optk.errors import InputError
from optk.events import Job, Note
from optk.recipe.schema import DataSettings

QUESTION_KINDS = (RECORD_KINDS, TABLE_KINDS)


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    text: str
    context: str
    answers: tuple[str, ...]  # none in a file without labels, or if the context holds none
    answer_start: int  # of the first answer, in characters
    difficulty: float | None = None


class _Answer(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    text: str
    answer_start: int | None = None


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    id: str | None = None
    question: str = Field(validation_alias=AliasChoices("question", "query"))
    context: str = Field(validation_alias=AliasChoices("context", "passage", "paragraph"))
    answers: list[_Answer] = Field([], validation_alias=AliasChoices("answers", "answer"))

    @field_validator("answers", mode="before")
    @classmethod
    def _one_by_one(cls, answers: Any) -> Any:
        """The hub holds a list of texts and a list of starts; people type bare texts too."""
        if isinstance(answers, dict) and isinstance(texts := answers.get("text"), list):
            starts = answers.get("answer_start")
            starts = starts if isinstance(starts, list) and starts else [None] * len(texts)
            return [{"text": t, "answer_start": s} for t, s in zip(texts, starts, strict=True)]
        listed = answers if isinstance(answers, list) else [] if answers is None else [answers]
        return [each if isinstance(each, dict) else {"text": each} for each in listed]


def read_questions(
    paths: Sequence[Path],
    settings: DataSettings,
    unanswerable: bool = False,
    column: str | None = None,
) -> Job[list[Question]]:
    questions: dict[str, Question] = {}
    mended = 0
    for path in paths:
        for where, values in _flat(read_question_records(path, settings)):
            record = _checked(values, where, settings)
            name = record.id or str(len(questions) + 1)
            if name in questions:
                raise InputError(f"{where}: the id {name} is used twice. Give each its own.")
            answers, start = tuple(answer.text for answer in record.answers), 0
            if answers:
                start = _answer_start(record, f"{path}, question {name}")
                mended += record.answers[0].answer_start not in (start, None)
            given = number_in((where, values), column)
            questions[name] = Question(name, record.question, record.context, answers, start, given)
    source = ", ".join(map(str, paths))
    if not questions:
        raise InputError(f"{source} holds no questions.")
    unanswered = [question.id for question in questions.values() if not question.answers]
    if 0 < len(unanswered) < len(questions) and not unanswerable:
        raise InputError(
            f"{source}: {len(unanswered):,} question(s) have no answer, the first with the id "
            f"{unanswered[0]}. The task squad is SQuAD 1.1, where each has one. Use --task squad2"
        )
    if mended:
        yield Note(f"{source}: mended {mended:,} answer_start value(s) that missed the answer.")
    return list(questions.values())


def asked_questions(records: Iterable[Record], settings: DataSettings) -> Iterator[Question]:
    """Questions to answer, one at a time. Any answers that they come with are ignored."""
    for number, (where, values) in enumerate(_flat(records), 1):
        asked = {k: "" if v is None else v for k, v in values.items() if "answer" not in k.lower()}
        record = _checked(asked, where, settings)
        yield Question(record.id or str(number), record.question, record.context, (), 0)


def read_question_records(path: Path, settings: DataSettings) -> Iterator[Record]:
    if kind_of(path) not in (*TABLE_KINDS, ".txt"):
        raise InputError(
            f"{path}: questions must be in files of the kinds {', '.join(TABLE_KINDS)}."
        )
    return read_records(path, settings)


def _answer_start(record: _Record, where: str) -> int:
    text, start, context = record.answers[0].text, record.answers[0].answer_start, record.context
    if not text.strip():
        raise InputError(f"{where}: the answer is empty.")
    if start is not None and start >= 0 and context.startswith(text, start):
        return start
    first = context.find(text)
    if first < 0 or first != context.rfind(text):
        how_often = "nowhere" if first < 0 else "more than once"
        if start is None:
            remedy = "Copy it from there exactly" if first < 0 else "Give its answer_start"
            raise InputError(f"{where}: {text!r} occurs {how_often} in the context. {remedy}.")
        raise InputError(
            f"{where}: answer_start {start} does not point at {text!r}, which occurs "
            f"{how_often} in the context. Correct it; it counts characters from 0."
        )
    return first


def _checked(given: dict[str, Any], where: str, settings: DataSettings) -> _Record:
    values = {_field(key): value for key, value in given.items()}
    named = settings.text_column, settings.pair_column, settings.label_column
    for field, column in zip(("context", "question", "answers"), named, strict=True):
        if column and _field(column) in values:
            values[field] = values[_field(column)]
    for key in ("answers", "answer"):  # in a table, the answer and its start are two cells
        if isinstance(text := values.get(key), str | int | float):
            start = values.get("answer_start")
            answer = {"text": as_text(text, where), "answer_start": None if start == "" else start}
            values[key] = [answer] if as_text(text, where).strip() else []
    try:
        return _Record.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "record"
        raise InputError(
            f"{where}: {field}: {first['msg']}. A question needs `context` and `question`, and "
            "to be learned or scored, `answers` with `text` and `answer_start`. This one has "
            f"{', '.join(given)}. Other columns can be named, in that order, by data.text_column, "
            "data.pair_column and data.label_column."
        ) from error


@lru_cache
def _field(column: str) -> str:
    return "_".join(column.lower().split())


def _flat(records: Iterable[Record]) -> Iterator[Record]:
    for where, record in records:
        if "data" not in record:
            yield from _unnested(record, where)
            continue
        source = where.removesuffix(", line 1")
        for number, item in enumerate(_listed(record["data"], f"{source}: data"), 1):
            yield from _unnested(item, f"{source}, entry {number}")


def _unnested(item: dict[str, Any], where: str) -> Iterator[Record]:
    """An article's questions, each with its context; or a flat record as it is."""
    if "paragraphs" not in item:
        yield where, item
        return
    for number, paragraph in enumerate(_listed(item["paragraphs"], f"{where}: paragraphs"), 1):
        place = f"{where}, paragraph {number}"
        for question in _listed(paragraph.get("qas"), f"{place}: qas"):
            yield place, {"context": paragraph.get("context"), **question}


def _listed(value: Any, what: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise InputError(f"{what} must be a list of objects, as in SQuAD's own files.")
    return value
