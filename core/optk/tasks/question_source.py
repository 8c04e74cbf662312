"""Which questions a run trains on, and which it scores on."""

import math
from collections.abc import Sequence

from optk.data.holdout import stratified
from optk.data.places import find_data
from optk.data.questions import (
    QUESTION_KINDS,
    Question,
    read_questions,
)
from optk.data.tokenizer import Tokenizer
from optk.errors import InputError
from optk.events import Job, Note, Progress
from optk.recipe import Recipe
from optk.recipe.presets import Family
from optk.tasks.fine_tuning import Framer
from optk.tasks.labelled_source import LabelledSource
from optk.tasks.question_windows import QuestionWindows
from optk.tasks.sliding import cut_windows
from optk.tasks.task import Source, TrainingExamples


def encode_questions(
    questions: Sequence[Question],
    tokenizer: Tokenizer,
    family: Family,
    recipe: Recipe,
    training: bool = False,
) -> Job[TrainingExamples]:
    windows = yield from cut_windows(questions, tokenizer, recipe, training)
    return QuestionWindows(questions, windows, Framer(tokenizer, family, recipe, training), recipe)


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
                raise InputError(
                    f"{paths[0]} has no answers. Name their column: --set data.label_column=NAME. "
                    "`optk predict` takes a file without any."
                )
            yield Note(f"{paths[0]} has no answers, so there are predictions but no scores.")
    source = LabelledSource(recipe, files, train, dev, encode_questions)
    return (yield from source.divided(training, "question", _held_out))


def _held_out(questions: Sequence[Question], recipe: Recipe) -> list[bool]:
    """Whole contexts, rounded up, since questions on one context give each other's answers away."""
    contexts = [question.context for question in questions]
    count = len(set(contexts))
    share = math.ceil(recipe.data.holdout * count) / count
    return stratified(contexts, [0] * len(contexts), share, recipe.seed)
