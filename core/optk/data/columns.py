"""Which columns of a table hold the text, the pair, the choices and the label."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import NoReturn, TypeAlias

from optk.errors import InputError
from optk.recipe.schema import DataSettings
from optk.recipe.tasks import ChoiceSettings, NumberSettings, RowTask, TagSettings, TextSettings

# By role: `id`, `text`, `pair`, `choices` and `label`. Several text columns are joined.
Columns: TypeAlias = dict[str, list[str]]

# Obvious names, as `simple` spells them. In a list of tuples, the first that matches wins.
_IDS = [("id",), ("index",), ("idx",), ("inputstoryid", "storyid", "guid", "uid")]
_TEXTS = ("text", "sentence", "review", "comment", "content", "message", "document", "tweet")
_PAIRS = [
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("1string", "2string"),
    ("question", "sentence"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("sentencea", "sentenceb"),
    ("text", "textpair"),
    ("text", "pair"),
]
_LABELS = ("label", "labels", "goldlabel")
_CLASSES = ("class", "category", "target", "sentiment", "intent", "topic", "tags", "y")
_NUMBERS = ("score", "rating", "stars", "similarity", "value")
_GLUE_LABELS = ("quality", "isduplicate")
_CONTEXTS = ("context", "article", "passage", "premise", "sent1", "prompt", "text")
_QUESTIONS = ("question", "questions", "sent2")
_ANSWERS = ("answer", "answers", "answerkey", "answerrightending", "correct")
# As review_id is, and label_id is not.
_OWN_ID = re.compile(r"(?!(?i:label|class|pred|target|categ)).*([ _](id|ID)|[a-z]I[dD])$")
_STORY = re.compile(r"inputsentence\d")
_CHOICE = re.compile(r"(ending|choice|option|answer|(randomfifth)?sentencequiz)(\d+|[a-h])|[a-h]")
WORDS = ("tokens", "words", "form", "token", "word")
TAGS = [("tags", "labels", "tag", "label"), ("nertags", "ner"), ("upos",), ("postags",)]
_KEYS = {
    "text": "data.text_column",
    "pair": "data.pair_column",
    "label": "data.label_column",
    "choices": "data.choice_columns",
}


@lru_cache(maxsize=1024)
def simple(name: str) -> str:
    """`#1 String` and `1_string` are one name."""
    return "".join(filter(str.isalnum, name.casefold()))


def called(wanted: str, names: Iterable[str]) -> list[str]:
    """The names that are `wanted` as typed, or else in another case or spelling."""
    alike = [name for name in names if simple(name) == simple(wanted)]
    return [name for name in alike if name.strip() == wanted] or alike


def is_obvious(name: str) -> bool:
    """Whether a cell is more likely a header than data."""
    return simple(name) in chain(*_IDS[:3], _TEXTS, _LABELS, *_PAIRS, WORDS[:2])


def is_id(name: str) -> bool:
    return simple(name) in chain(*_IDS)


def is_role_name(name: str) -> bool:
    """Whether any task might take a column of this name."""
    names = chain(_CLASSES, _NUMBERS, _CONTEXTS, _QUESTIONS, _ANSWERS, *TAGS, ["prediction"])
    return is_obvious(name) or simple(name) in names


@dataclass(frozen=True)
class _Table:
    source: str
    names: Sequence[str]

    def named(self, role: str, wanted: str) -> str:
        found = called(wanted, self.names)
        if len(found) != 1:
            self.refuse(role, f"has no single column '{wanted}'")
        return found[0]

    def obvious(self, role: str, tiers: Sequence[Sequence[str]], taken: Columns) -> list[str]:
        for tier in tiers:
            found = [name for name in self.free(taken) if simple(name) in tier]
            if len(found) > 1 and role != "id":
                self.refuse(role, f"has its {role} in either {' or '.join(found)}")
            if found:
                return found[:1]
        return []

    def matching(self, pattern: re.Pattern[str]) -> list[str]:
        found = [name for name in self.names if pattern.fullmatch(simple(name))]
        return sorted(found, key=lambda name: (len(simple(name)), simple(name)))

    def free(self, taken: Columns) -> list[str]:
        used = {name for names in taken.values() for name in names}
        return [name for name in self.names if name not in used and simple(name)]

    def refuse(self, role: str, problem: str) -> NoReturn:
        listed = ", ".join(name.strip()[:40] or '""' for name in self.names[:30])
        value = "[NAME,NAME]" if role == "choices" else "NAME"
        raise InputError(
            f"{self.source} {problem}. Its columns are: {listed}. Name the right one: --set "
            f"{_KEYS[role]}={value}. If those are a row and not a header, name all columns: "
            "--set data.columns=[text,label]"
        )


def find_columns(
    source: str, names: Sequence[str], task: RowTask, data: DataSettings, labelled: bool | None
) -> Columns:
    """Those that the recipe names, else those that training found, else the obvious ones.

    A label is needed if `labelled`, looked for if that is None, and otherwise ignored.
    """
    table = _Table(source, names)
    known = {simple(name) for name in names}
    asked = {"text": data.text_column, "pair": data.pair_column, "label": data.label_column}
    wanted = {
        role: found for role, found in task.found_columns.items() if known >= {*map(simple, found)}
    }
    wanted |= {role: [name] for role, name in asked.items() if name}
    wanted |= {"choices": data.choice_columns} if data.choice_columns else {}
    if labelled is False:
        wanted.pop("label", None)
    columns = {role: [table.named(role, name) for name in each] for role, each in wanted.items()}

    def fill(role: str, *tiers: Sequence[str]) -> None:
        columns[role] = columns.get(role) or table.obvious(role, tiers, columns)

    fill("id", *_IDS)
    if isinstance(task, TagSettings):
        fill("text", WORDS, _TEXTS)
        label_tiers = TAGS
    elif isinstance(task, ChoiceSettings):
        fill("choices", ("choices", "options", "endings"))
        columns["choices"] = columns["choices"] or table.matching(_CHOICE)
        columns["text"] = columns.get("text") or table.matching(_STORY)
        fill("text", _CONTEXTS, _QUESTIONS)
        fill("pair", _QUESTIONS)
        label_tiers = [_LABELS, _ANSWERS]
    else:
        if task.pair is not False and "text" not in columns and "pair" not in columns:
            columns |= _obvious_pair(table, known)
        fill("text", _TEXTS, ("body", "utterance", "question", "input"))
        near = [_NUMBERS, _CLASSES] if isinstance(task, NumberSettings) else [_CLASSES + _NUMBERS]
        label_tiers = [_LABELS, *near, _GLUE_LABELS]
    if labelled is not False:
        fill("label", *label_tiers)
    return _completed(table, columns, task, labelled)


def _obvious_pair(table: _Table, known: set[str]) -> Columns:
    pairs = [pair for pair in _PAIRS if known >= set(pair)]
    if len(pairs) > 1:
        table.refuse("text", "has several pairs of text columns")
    roles = zip(("text", "pair"), pairs[0] if pairs else (), strict=False)
    return {role: [table.named(role, name)] for role, name in roles}


def _completed(table: _Table, found: Columns, task: RowTask, labelled: bool | None) -> Columns:
    """When some roles have their columns, and as many columns as roles are left, they match."""
    columns = {role: names for role, names in found.items() if names}
    needed = ["text"]
    needed += ["pair"] if isinstance(task, TextSettings) and task.pair else []
    needed += ["choices"] if isinstance(task, ChoiceSettings) else []
    needed += ["label"] if labelled else []
    lacking = [role for role in needed if role not in columns]
    free = table.free(columns)
    evident = lacking in (["text"], ["label"], ["text", "pair"]) and len(free) == len(lacking)
    if evident and len(lacking) < len(needed):
        return columns | {role: [name] for role, name in zip(lacking, free, strict=True)}
    if lacking:
        table.refuse(lacking[0], f"has no obvious column for the {lacking[0]}")
    return columns


def unusual_columns(columns: Columns, names: Sequence[str], task: RowTask) -> Columns:
    """Those that a model must remember, since they would not be found in a like table."""
    try:
        fresh = task.model_copy(update={"found_columns": {}})
        usual = find_columns("", names, fresh, DataSettings(), labelled=None)
    except InputError:
        usual = {}
    return {role: own for role, own in columns.items() if role != "id" and usual.get(role) != own}


def find_prediction(source: str, names: Sequence[str]) -> dict[str, str]:
    """The columns of a predictions file: `prediction`, and any `id` and `text`."""
    table = _Table(source, names)
    ids, found = table.obvious("id", _IDS, {}), list[str]()
    for pattern in ("^(prediction|upos)$", "^pred", "preds?$"):
        found = found or [name for name in names if re.search(pattern, simple(name))]
    if found and not ids:
        ids = [name for name in names if name not in found and _OWN_ID.match(name)]
    if not found:
        # Beside a column of unknown meaning, `label` may be the right answer, copied.
        known = (*WORDS, *_CONTEXTS, *_QUESTIONS, "start", "end", "noanswerscore")
        rest = [name for name in table.free({"id": ids}) if not simple(name).isdecimal()]
        rest = [name for name in rest if not simple(name).startswith(("prob", "conf"))]
        found = [
            n for n in rest if simple(n) in _LABELS or not (is_obvious(n) or simple(n) in known)
        ]
    if not found and list(names) == ["text"]:  # plain lines
        found = ["text"]
    if len(found) != 1:
        raise InputError(
            f"{source} has no obvious column of predictions among {', '.join(names)}. "
            "Name it `prediction`."
        )
    texts = [n for tier in (WORDS, _TEXTS) for n in names if simple(n) in tier and n not in found]
    roles = {"prediction": found, "id": ids, "text": texts}
    return {role: own[0] for role, own in roles.items() if own}


def describe(columns: Mapping[str, list[str]]) -> str:
    roles = (role for role in _KEYS if role in columns)
    return ", ".join(f"{role} from {' + '.join(map(repr, columns[role]))}" for role in roles)
