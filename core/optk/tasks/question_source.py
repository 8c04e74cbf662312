"""Which questions a run trains on, and which it scores on."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np

from optk import hub
from optk.data.files import RECORD_KINDS, digest
from optk.data.order import Use, generator, subset
from optk.data.questions import Question, read_questions
from optk.data.splits import find_split
from optk.data.tokenizer import Tokenizer
from optk.errors import InputError
from optk.events import Job, Note, Progress
from optk.recipe import Recipe
from optk.recipe.presets import Family
from optk.recipe.schema import SAMPLE
from optk.tasks.question_windows import QuestionWindows, cut_windows
from optk.tasks.task import Hashes, Source, Splits

_HUB_NAME = "rajpurkar/squad"
_REMEDY = (
    "Pass local files instead: --data FOLDER, holding SQuAD's train-v1.1.json and dev-v1.1.json. "
    f"Or try the small built-in set: --data {SAMPLE}"
)


@dataclass(frozen=True)
class QuestionSource:
    recipe: Recipe
    files: dict[str, list[Path]]
    train: list[Question]
    dev: list[Question]

    def hashes(self) -> Hashes:
        return {split: {digest(p): str(p) for p in paths} for split, paths in self.files.items()}

    def train_tokenizer(self, size: int) -> Job[Tokenizer]:
        raise InputError(
            "Fine-tuning a model without pretrained weights needs a vocabulary: set tokenizer.path."
        )

    def encode(self, tokenizer: Tokenizer, family: Family) -> Job[Splits]:
        def examples(questions: list[Question]) -> Job[QuestionWindows | None]:
            if not questions:
                return None
            windows = yield from cut_windows(questions, tokenizer, self.recipe)
            return QuestionWindows(questions, windows, tokenizer, family)

        return Splits((yield from examples(self.train)), (yield from examples(self.dev)))


def read_question_source(recipe: Recipe, training: bool) -> Job[Source]:
    data = recipe.data
    needs_train = training or not data.dev
    places = (yield from _places(data.train)) if needs_train else []
    if data.dev:
        dev_files = find_split((yield from _places(data.dev)), "dev", RECORD_KINDS, needed=True)
    else:
        dev_files = find_split(places, "dev", RECORD_KINDS, needed=False)
    train_files = []
    if training or not dev_files:
        train_files = find_split(places, "train", RECORD_KINDS, needed=True)

    yield Progress("Reading questions")
    train = (yield from read_questions(train_files, data.encoding)) if train_files else []
    dev = (yield from read_questions(dev_files, data.encoding)) if dev_files else []
    yield Progress("Reading questions", 1, 1)
    for questions, files in ((train, train_files), (dev, dev_files)):
        if training and questions and not questions[0].answers:
            raise InputError(f"{files[0]} has no answers. Only `optk eval` takes such a file.")
    if dev and not dev[0].answers:
        yield Note(f"{dev_files[0]} has no answers, so there are predictions but no scores.")
    if dev:
        train = yield from _without(train, dev)
    else:
        train, dev = yield from _hold_out(train, data.holdout, recipe.seed)
    if not training and not dev:
        raise InputError("There are no held-out questions to score. Give some with --data.")
    return QuestionSource(
        recipe,
        {"train": train_files, "dev": dev_files},
        _at_most(train, data.max_train, recipe.seed) if training else [],
        _at_most(dev, data.max_dev, seed=0),
    )


def _places(names: Sequence[str]) -> Job[list[str]]:
    if not names:

        def choose(listed: list[str]) -> list[str]:
            return [file for file in listed if file.endswith(".parquet")]

        return [str((yield from hub.fetch(_HUB_NAME, "dataset", choose, _REMEDY)))]
    if SAMPLE in names:
        yield Note("The sample is a few model-labelled questions: enough to try optk, no more.")
    sample = str(resources.files("optk.data") / "sample")
    return [sample if name == SAMPLE else name for name in names]


def _without(train: list[Question], dev: list[Question]) -> Job[list[Question]]:
    scored = {(question.text, question.context) for question in dev}
    rest = [question for question in train if (question.text, question.context) not in scored]
    if train and not rest:
        yield Note("All training questions are dev questions, so the scores show only memorising.")
    elif len(rest) < len(train):
        yield Note(f"Left {len(train) - len(rest):,} question(s) out of training: they are in dev.")
    return rest or train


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


def _at_most(questions: list[Question], limit: int | None, seed: int) -> list[Question]:
    return [questions[i] for i in np.arange(len(questions))[subset(len(questions), limit, seed)]]
