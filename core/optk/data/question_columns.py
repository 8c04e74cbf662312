"""Which fields of a record hold the context, the question and the answers."""

from difflib import get_close_matches
from functools import lru_cache
from itertools import zip_longest

from optk.data.columns import called, simple
from optk.errors import InputError

_ROLES = {
    "context": ("context", "passage", "paragraph"),
    "question": ("question", "query"),
    "answers": ("answers", "answer", "answer_text", "answers.text"),
    "start": ("answer_start", "answers.answer_start"),
    "id": ("id", "question_id", "qid", "idx"),
    "impossible": ("is_impossible",),
}
_IDLE = ("", "title", "plausibleanswers")


@lru_cache
def find_question_columns(
    names: tuple[str, ...], asked: tuple[str | None, str | None, str | None], labelled: bool
) -> dict[str, str]:
    """`asked` names the context, question and answer, for a record that has such columns."""
    found: dict[str, str] = {}
    for (role, usual), own in zip_longest(_ROLES.items(), asked):
        alike = next(filter(None, (called(each, names) for each in (own, *usual) if each)), [])
        if len(alike) > 1:
            raise InputError(f"has several columns '{alike[0]}'. Rename or remove all but one.")
        found |= {role: alike[0]} if alike else {}
    # A named column may be absent from an official dev file, which has no others.
    others = [n for n in names if n not in found.values() and simple(n) not in _IDLE]
    if others and (absent := [own for own in asked if own and not called(own, names)]):
        raise InputError(f"has no column '{absent[0]}'. It has {', '.join(names)}.")
    misspelt = get_close_matches("answers", others, cutoff=0.75)
    if labelled and misspelt and "answers" not in found:
        raise InputError(f"has '{misspelt[0]}' but no answer. Rename it, or set data.label_column.")
    return found
