"""Which fields of a record hold the context, the question and the answers."""

from difflib import get_close_matches
from functools import lru_cache
from itertools import zip_longest

from optk.data.columns import called
from optk.errors import InputError

_ROLES = {
    "context": ("context", "passage", "paragraph"),
    "question": ("question", "query"),
    "answers": ("answers", "answer", "answer_text", "answers.text"),
    "start": ("answer_start", "answers.answer_start"),
    "id": ("id",),
    "impossible": ("is_impossible",),
}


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
    if found.get("id", "").startswith("_"):  # a database's own
        del found["id"]
    # A column may be absent, as from an official dev file or an unanswerable question.
    others = [name for name in names if name not in found.values()]
    for own in filter(None, asked):
        if not called(own, names) and (near := get_close_matches(own, others, cutoff=0.7)):
            raise InputError(f"has no column '{own}'. Did you mean {near[0]}?")
    near = [n for n in get_close_matches("answers", others, cutoff=0.75) if "answer" not in n]
    if labelled and near and "answers" not in found:
        raise InputError(f"has '{near[0]}' but no answer. Rename it, or set data.label_column.")
    return found
