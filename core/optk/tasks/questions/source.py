"""Which questions a run trains on, and which it scores on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from optk.data.files.places import find_data
from optk.data.holdout.sampling import hold_out_by_position
from optk.data.holdout.splitting import ItemType
from optk.data.holdout.trained_on import TrainedOn
from optk.data.tables.questions import QUESTION_KINDS, Question, read_questions
from optk.errors import InputError
from optk.events import Job, Note, Progress
from optk.model.architecture import Architecture
from optk.recipe import Recipe
from optk.recipe.tasks import QuestionSettings
from optk.tasks.fine_tuning import Framer
from optk.tasks.labelled_source import LabelledSource, hashing_files, make_split
from optk.tasks.questions.examples import QuestionWindows
from optk.tasks.questions.windows import cut_windows
from optk.tasks.task import Source, Splits
from optk.tokenizer.tokenizer import Tokenizer


@dataclass(frozen=True)
class QuestionSource(LabelledSource):
    settings: QuestionSettings

    def encode(self, tokenizer: Tokenizer, architecture: Architecture) -> Job[Splits]:
        """The training answers may decide `task.max_answer`, which then holds for dev too."""
        settings, recipe = self.settings, self.recipe
        train = dev = None
        inferred = {}
        if self.split.train:
            train = yield from encode_questions(
                settings, self.split.train, tokenizer, architecture, recipe, training=True
            )
            inferred["task.max_answer"] = train.windows.longest_answer
            settings = settings.model_copy(update={"max_answer": train.windows.longest_answer})
        if self.split.dev:
            dev = yield from encode_questions(
                settings, self.split.dev, tokenizer, architecture, recipe
            )
        return Splits(train, dev, inferred_keys=inferred)


def encode_questions(
    settings: QuestionSettings,
    questions: Sequence[Question],
    tokenizer: Tokenizer,
    architecture: Architecture,
    recipe: Recipe,
    training: bool = False,
) -> Job[QuestionWindows]:
    """Tokenize the questions. With `settings` bound, this is the task's `Inputs.encode`."""
    data, max_unknown = recipe.data, recipe.tokenizer.max_unknown
    windows = yield from cut_windows(questions, tokenizer, settings, data, max_unknown, training)
    framer = Framer(tokenizer, architecture, data, settings.lm_weight, training)
    return QuestionWindows(questions, windows, framer, settings.no_answer_threshold)


def read_question_source(
    settings: QuestionSettings, recipe: Recipe, training: bool, before: TrainedOn
) -> Job[Source]:
    data = recipe.data
    files = yield from find_data(recipe, training, QUESTION_KINDS)
    train_files, dev_files = files["train"], files["dev"]
    unanswerable = settings.allows_no_answer
    train: list[Question] = []
    dev: list[Question] = []
    yield Progress("Reading questions")
    with hashing_files(files, data) as hashes:
        if train_files:
            column = recipe.extras.column
            train = yield from read_questions(train_files, data, unanswerable, column, training)
        if dev_files:
            dev = yield from read_questions(dev_files, data, unanswerable)
    yield Progress("Reading questions", 1, 1)
    for questions, paths in ((train, train_files), (dev, dev_files)):
        if questions and not any(question.answers for question in questions):
            if training or questions is train:
                raise InputError(
                    f"{paths[0]} has no answers. Name their column: --set data.label_column=NAME. "
                    "`optk predict` takes a file without any."
                )
            yield Note(f"{paths[0]} has no answers, so there are predictions but no scores.")
    split = yield from make_split(train, dev, _QUESTIONS, recipe, training, before)
    return QuestionSource(recipe, hashes, split, settings)


def _legacy_hold_out(questions: Sequence[Question], share: float, seed: int) -> list[bool]:
    """Hold out whole contexts, rounding their number up."""
    contexts = [question.context for question in questions]
    count = len(set(contexts))
    rounded_share = math.ceil(share * count) / count
    return hold_out_by_position(contexts, _one_stratum(questions), rounded_share, seed)


def _one_stratum(questions: Sequence[Question]) -> list[int]:
    return [0] * len(questions)


_QUESTIONS = ItemType(
    noun="question",
    # Only the context links questions: the same question is often asked of every context.
    linking_inputs=(1,),
    strata=_one_stratum,
    legacy_hold_out=_legacy_hold_out,
    stock_phrases=False,
)
