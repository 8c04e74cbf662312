"""Which questions a run trains on, and which it scores on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from optk.data.order import Use, generator
from optk.data.places import find_data
from optk.data.questions import (
    QUESTION_KINDS,
    Question,
    asked_questions,
    read_question_records,
    read_questions,
)
from optk.data.records import Record
from optk.data.tokenizer import Tokenizer
from optk.errors import InputError
from optk.events import Job, Note, Progress
from optk.recipe import Recipe
from optk.recipe.presets import Family
from optk.tasks.fine_tuning import Framer
from optk.tasks.labelled_source import LabelledSource, at_most, without
from optk.tasks.question_windows import QuestionWindows
from optk.tasks.sliding import cut_windows
from optk.tasks.task import Source, TrainingExamples


@dataclass(frozen=True)
class QuestionInputs:
    recipe: Recipe

    def read(self, path: Path) -> Iterator[Question]:
        return self.parse(read_question_records(path, self.recipe.data))

    def parse(self, records: Iterable[Record]) -> Iterator[Question]:
        return asked_questions(records, self.recipe.data)

    def one(self, values: dict[str, Any]) -> Question:
        return next(self.parse([("The input", values)]))

    def encode(
        self,
        items: Sequence[Question],
        tokenizer: Tokenizer,
        family: Family,
        training: bool = False,
    ) -> Job[TrainingExamples]:
        windows = yield from cut_windows(items, tokenizer, self.recipe, training)
        framer = Framer(tokenizer, family, self.recipe, training)
        return QuestionWindows(items, windows, framer, self.recipe)


def read_question_source(recipe: Recipe, training: bool) -> Job[Source]:
    data = recipe.data
    files = yield from find_data(recipe, training, QUESTION_KINDS)
    train_files, dev_files = files["train"], files["dev"]
    unanswerable = recipe.task.name == "squad2"
    yield Progress("Reading questions")
    column = recipe.extras.column
    train = (
        (yield from read_questions(train_files, data, unanswerable, column)) if train_files else []
    )
    dev = (yield from read_questions(dev_files, data, unanswerable)) if dev_files else []
    yield Progress("Reading questions", 1, 1)
    for questions, paths in ((train, train_files), (dev, dev_files)):
        if questions and not any(question.answers for question in questions):
            if training or questions is train:
                raise InputError(f"{paths[0]} has no answers. `optk predict` takes such a file.")
            yield Note(f"{paths[0]} has no answers, so there are predictions but no scores.")
    if dev:
        train = yield from without(train, dev, lambda q: (q.text, q.context), "question")
    else:
        train, dev = yield from _hold_out(train, data.holdout, recipe.seed)
    if not training and not dev:
        raise InputError("There are no held-out questions to score. Give some with --data.")
    train = at_most(train, data.max_train, recipe.seed) if training else []
    dev = at_most(dev, data.max_dev, seed=0)
    return LabelledSource(recipe, files, train, dev, QuestionInputs(recipe).encode)


def _hold_out(
    questions: list[Question], share: float, seed: int
) -> Job[tuple[list[Question], list[Question]]]:
    """Whole contexts, since questions on one context give each other's answers away."""
    contexts = list(dict.fromkeys(question.context for question in questions))
    count = min(int(np.ceil(share * len(contexts))), len(contexts) - 1)
    held = {contexts[i] for i in generator(seed, Use.HOLDOUT).permutation(len(contexts))[:count]}
    dev = [question for question in questions if question.context in held]
    if dev:
        yield Note(
            f"There is no dev file: {len(dev):,} questions on {count:,} contexts are held out."
        )
    else:
        yield Note("No questions are held out, so the run has no scores and keeps its last model.")
    return [question for question in questions if question.context not in held], dev
