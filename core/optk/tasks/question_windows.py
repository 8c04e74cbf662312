"""Questions as sliding windows over their contexts, and the way back from spans to text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from optk.batch import NO_TARGETS, Example, Integers, Targets
from optk.data.questions import Question
from optk.data.tokenizer import Tokenizer
from optk.events import Job, Note, Progress
from optk.recipe import Recipe
from optk.recipe.presets import Family
from optk.recipe.schema import SquadSettings
from optk.tasks.squad_metric import squad_scores
from optk.tasks.task import Scores, Totals

_SPECIAL_TOKENS = 3
_GROUP = 2000


class Window(NamedTuple):
    question: Question
    asked: Integers  # the question's tokens
    context: Integers  # this window's tokens
    offsets: Integers  # [context, 2], in characters of the whole context
    answer: tuple[int, int] | None  # its first and last token, if the window holds all of it


class QuestionWindows:
    """[CLS] question [SEP] context [SEP]; for GPT-1, start question delimiter context extract."""

    def __init__(
        self,
        questions: Sequence[Question],
        windows: list[Window],
        tokenizer: Tokenizer,
        family: Family,
    ) -> None:
        self.questions, self.windows, self.causal = questions, windows, family == "gpt"
        roles = ("bos", "sep", "cls") if self.causal else ("cls", "sep", "sep")
        self.frame = [[tokenizer.special(f"{role}_token")] for role in roles]

    def __len__(self) -> int:
        return len(self.windows)

    def example(self, index: int, random: np.random.Generator) -> Example:
        window = self.windows[index]
        opening, between, closing = self.frame
        tokens = np.concatenate([opening, window.asked, between, window.context, closing])
        shift = len(window.asked) + 2
        # Without the answer, both labels point at the special token that sees the whole window.
        span = [len(tokens) - 1 if self.causal else 0] * 2
        if window.answer:
            span = [shift + position for position in window.answer]
        targets = {
            term: Targets(np.array([0]), np.array([label]))
            if window.question.answers
            else NO_TARGETS
            for term, label in zip(("start", "end"), span, strict=True)
        }
        return Example(tokens, targets, second_segment=shift)

    def counts(self) -> dict[str, int]:
        tokens = sum(len(w.asked) + len(w.context) + _SPECIAL_TOKENS for w in self.windows)
        return {"examples": len(self.questions), "sequences": len(self), "tokens": tokens}

    def score(self, totals: Totals) -> Scores:
        """`totals.rows` holds each window's best span: its score, first and last position."""
        predictions = {question.id: "" for question in self.questions}
        best = dict.fromkeys(predictions, -np.inf)
        for window, (score, first, last) in zip(self.windows, totals.rows.tolist(), strict=True):
            question, shift = window.question, len(window.asked) + 2
            if score > best[question.id]:
                best[question.id] = score
                start, end = window.offsets[[int(first) - shift, int(last) - shift], [0, 1]]
                predictions[question.id] = question.context[start:end].strip()
        metrics = {}
        if self.questions[0].answers:
            metrics = squad_scores(self.questions, predictions) | {"loss": totals.loss}
        return Scores(len(self.questions), metrics, predictions)


def cut_windows(
    questions: Sequence[Question], tokenizer: Tokenizer, recipe: Recipe
) -> Job[list[Window]]:
    settings = recipe.task
    assert isinstance(settings, SquadSettings)
    length = recipe.data.max_length - _SPECIAL_TOKENS
    longest_question = min(settings.max_question, length // 2)
    windows: list[Window] = []
    contexts: dict[str, tuple[Integers, Integers]] = {}
    counts = np.zeros(tokenizer.size, np.int64)
    cut = never_whole = 0
    for done in range(0, len(questions), _GROUP):
        yield Progress("Tokenizing questions", done, len(questions))
        group = questions[done : done + _GROUP]
        new = list(dict.fromkeys(q.context for q in group if q.context not in contexts))
        contexts |= zip(new, tokenizer.encode_with_offsets(new), strict=True)
        encoded = [np.array(ids, np.int32) for ids in tokenizer.encode([q.text for q in group])]
        np.add.at(counts, np.concatenate(encoded + [contexts[text][0] for text in new]), 1)
        for question, ids in zip(group, encoded, strict=True):
            asked = ids[:longest_question]
            room = length - len(asked)
            # Windows overlap by an answer's length, as far as half a window allows.
            step = min(settings.doc_stride, max(room - settings.max_answer, room // 2))
            own = list(_slide(question, asked, *contexts[question.context], room, step))
            windows += own
            cut += len(asked) < len(ids)
            never_whole += bool(question.answers) and not any(window.answer for window in own)
    yield Progress("Tokenizing questions", len(questions), len(questions))
    yield from tokenizer.check_coverage(counts, recipe.tokenizer.max_unknown)
    if cut:
        yield Note(f"Cut {cut:,} question(s) to {longest_question} tokens.")
    if never_whole:
        yield Note(f"{never_whole:,} answer(s) fit in no window. A larger data.max_length helps.")
    return windows


def _slide(
    question: Question, asked: Integers, ids: Integers, offsets: Integers, room: int, step: int
) -> Iterator[Window]:
    first, last = 0, -1
    if question.answers:
        text = question.answers[0]
        start = question.answer_start + len(text) - len(text.lstrip())
        first = int(offsets[:, 1].searchsorted(start, "right"))
        last = int(offsets[:, 0].searchsorted(start + len(text.strip()))) - 1
    for begin in range(0, max(len(ids) - room, 0) + step, step):
        end = begin + room
        answer = (first - begin, last - begin) if begin <= first <= last < end else None
        yield Window(question, asked, ids[begin:end], offsets[begin:end], answer)
