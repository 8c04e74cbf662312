"""Ten fine-tuning tasks, as the records that a user would bring. Each has a test set."""

import csv
import random
from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

TEST_ROWS = 600


class SuiteTask(NamedTuple):
    task: str
    metric: str
    train: list  # shuffled, so that any first rows are a sample
    test: list
    settings: dict


def _table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        options = {"delimiter": "\t", "quoting": csv.QUOTE_NONE} if path.suffix == ".tsv" else {}
        return list(csv.reader(file, **options))


def _task(task, metric, train, test, **settings):
    train, test = (random.Random(0).sample(rows, len(rows)) for rows in (train, test))
    return SuiteTask(task, metric, train, test[:TEST_ROWS], settings)


def _intents(data, chosen):
    train, test = (_table(data / "clinc150" / f"{name}.csv")[1:] for name in ("train", "dev"))
    names = sorted({label for _, label in train})
    names = random.Random(0).sample(names, len(names))[chosen]
    train, test = (
        [{"text": t, "label": n} for t, n in rows if n in names] for rows in (train, test)
    )
    task, by_class = _task("classify", "accuracy", train, test), defaultdict(list)
    for row in task.train:
        by_class[row["label"]].append(row)
    # The classes take turns, so that even the smallest sample has all of them.
    return task._replace(train=[row for rows in zip_longest(*by_class.values()) for row in rows])


def _glue(data, folder, task, metric, record):
    splits = (_table(data / "glue" / folder / f"{name}.tsv")[1:] for name in ("train", "dev"))
    return _task(task, metric, *(list(map(record, rows)) for rows in splits))


def _entities(data):
    def sentences(name):
        for block in (data / "wnut17" / name).read_text().replace("\t\n", "\n").split("\n\n"):
            if pairs := [line.split("\t") for line in block.splitlines() if line.strip()]:
                yield {"tokens": [word for word, _ in pairs], "tags": [tag for _, tag in pairs]}

    train, test = list(sentences("wnut17train.conll")), list(sentences("emerging.dev.conll"))
    tags = sorted({tag for row in train for tag in row["tags"]})
    return _task("tag", "f1", train, test, **{"task.labels": tags})


def _emotions(data):
    names = (data / "goemotions" / "labels.txt").read_text().split()
    splits = (
        [
            {"text": text, "labels": [names[int(number)] for number in numbers.split(",")]}
            for text, numbers, _ in _table(data / "goemotions" / f"{name}.tsv")
        ]
        for name in ("train", "dev")
    )
    return _task("classify", "f1", *splits, **{"task.labels": names, "task.multi_label": True})


def _choices(data):
    rows = [
        {"context": row[1], "choices": row[2:6], "label": "ABCD"[int(row[6])]}
        for row in _table(data / "codah" / "full_data.tsv")
    ]
    rows = random.Random(1).sample(rows, len(rows))
    return _task("choice", "accuracy", rows[300:], rows[:300])


def _duplicate_questions(data):
    rows = [
        {"text": row[3], "pair": row[4], "label": ("different", "same")[int(row[5])]}
        for row in _table(data / "glue" / "QQP" / "dev.tsv")[1:1001]
    ]
    return _task("classify", "accuracy", rows[400:], rows[:400])


def _acceptability(row):
    return {"text": row[3], "label": ("wrong", "acceptable")[int(row[1])]}


def _sentiment(row):
    return {"text": row[0], "label": ("negative", "positive")[int(row[1])]}


def _similarity(row):
    return {"text": row[7], "pair": row[8], "label": float(row[9])}


def _paraphrase(row):
    return {"text": row[3], "pair": row[4], "label": ("different", "same")[int(row[0])]}


# The defaults were tuned on these.
TUNING = {
    "20 intents": lambda data: _intents(data, slice(20)),
    "SST-2": lambda data: _glue(data, "SST-2", "classify", "accuracy", _sentiment),
    "STS-B": lambda data: _glue(data, "STS-B", "similarity", "pearson", _similarity),
    "WNUT": _entities,
    "GoEmotions": _emotions,
}
UNSEEN = {
    "50 other intents": lambda data: _intents(data, slice(20, 70)),
    "MRPC": lambda data: _glue(data, "MRPC", "classify", "accuracy", _paraphrase),
    "CODAH": _choices,
    "QQP": _duplicate_questions,
    "CoLA": lambda data: _glue(data, "CoLA", "classify", "mcc", _acceptability),
}
