"""Which part of a long text to read: its start, its start and end, or all of it in windows."""

import argparse
import random
import tempfile
from functools import partial
from itertools import batched
from pathlib import Path
from statistics import fmean

import optk
from optk_cli.process import prepare_process

TEST_ROWS = 600
SHORT = {"data.max_length": 128}


def whole(text):
    return [text]


def windows(size, text):
    """100 words are about 128 tokens."""
    return [" ".join(words) for words in batched(text.split(), size)]


# How a text is cut into rows, and the settings. Short windows make many rows, so one epoch.
WAYS = {
    "the start, 128 tokens": (whole, SHORT | {"data.keep_end": False}),
    "the start and the end, 128 tokens": (whole, SHORT),
    "windows of 128 tokens": (partial(windows, 100), SHORT | {"train.epochs": 1}),
    "no settings: the start and the end, 512 tokens": (whole, {}),
    "windows of 512 tokens": (partial(windows, 400), {}),
}


def accuracy(model, train, test, cut, settings):
    """A text's class is the one with the highest mean probability over its parts."""
    rows = [{"text": part, "label": label} for text, label in train for part in cut(text)]
    with tempfile.TemporaryDirectory() as run:
        keys = {"model.name": model, "data.train": rows}
        optk.train(optk.load_recipe("classify", keys | settings), run)
        trained, hits = optk.load_model(run), []
        for text, label in test:
            parts = [answer["probabilities"] for answer in trained.predict_many(cut(text))]
            hits.append(max(parts[0], key=lambda name: fmean(p[name] for p in parts)) == label)
    return 100 * fmean(hits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of .txt files for each class")
    parser.add_argument("--model", default="bert-tiny")
    options = parser.parse_args()
    prepare_process()
    texts = [(file.read_text(), file.parent.name) for file in sorted(options.data.glob("*/*.txt"))]
    random.Random(0).shuffle(texts)
    for name, way in WAYS.items():
        score = accuracy(options.model, texts[TEST_ROWS:], texts[:TEST_ROWS], *way)
        print(f"| {name} | {score:.1f} |", flush=True)


if __name__ == "__main__":
    main()
