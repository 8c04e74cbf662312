"""What each curriculum, and early stopping, changes: differences from a plain run, seed by seed."""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

import optk
from optk.compare.paired import mean_difference
from optk_cli.process import prepare_process
from suite_tasks import TUNING

ROWS = 3000
SMALL_DECODER = {
    "model.hidden": 64,
    "tokenizer.vocab_size": 1024,
    "data.max_length": 64,
    "train.steps": 400,
}


def with_difficulty(rows):
    """A row's difficulty is 1 minus its label's probability under a cross-validated model."""
    texts, labels = [row["text"] for row in rows], [row["label"] for row in rows]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    probabilities = cross_val_predict(model, texts, labels, method="predict_proba")
    classes = sorted(set(labels))
    return [
        row | {"difficulty": 1 - float(of_row[classes.index(row["label"])])}
        for row, of_row in zip(rows, probabilities, strict=True)
    ]


def curriculum(difficulty, **keys):
    return {"extras.curriculum": {"difficulty": difficulty, **keys}}


def fine_tuning(data, scratch, seeds):
    """BERT-tiny on SST-2. Held-out rows pick the epoch, and SST-2's dev set gives the accuracy."""
    task = TUNING["SST-2"](data)
    rows = task.train[:ROWS]
    base = {"model.name": "bert-tiny", "data.train": rows, "data.text_column": "text"}
    variants = {
        "plain": {},
        "curriculum by length": curriculum("length"),
        "curriculum by loss": curriculum("loss"),
        "curriculum by column": curriculum("column", column="difficulty")
        | {"data.train": with_difficulty(rows)},
        "12 epochs": {"train.epochs": 12},
        "12 epochs, early stopping": {"train.epochs": 12, "extras.early_stopping": True},
    }
    for name, keys in variants.items():
        results = []
        for seed in seeds:
            run = scratch / f"SST-2, {name}, {seed}"
            summary = optk.train(optk.load_recipe("classify", base | keys | {"seed": seed}), run)
            results.append((optk.evaluate(run, task.test)["metrics"]["accuracy"], summary["steps"]))
        yield name, results


def pretraining(data, scratch, seeds):
    """A small decoder's dev loss. The first plain run's model scores the curriculum by loss."""
    base = SMALL_DECODER | {"data.train": str(data / "books")}
    variants = {
        "plain": {},
        "curriculum by rarity": curriculum("rarity"),
        "curriculum by loss": curriculum("loss", model=str(scratch / f"books, plain, {seeds[0]}")),
    }
    for name, keys in variants.items():
        results = []
        for seed in seeds:
            recipe = optk.load_recipe("gpt-fast", base | keys | {"seed": seed})
            summary = optk.train(recipe, scratch / f"books, {name}, {seed}")
            results.append((summary["metrics"]["loss"], summary["steps"]))
        yield name, results


def print_table(variants):
    print("\n| Run | Score | Difference, 95% interval | Steps |\n|---|---|---|---|")
    plain = None
    for name, results in variants:
        scores, steps = zip(*results, strict=True)
        plain = plain or scores
        change = mean_difference([a - b for a, b in zip(scores, plain, strict=True)])
        difference = "{:+.3f} ({:+.3f} to {:+.3f})".format(*change)
        print(f"| {name} | {fmean(scores):.3f} | {difference} | {fmean(steps):.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with glue/ and books/")
    parser.add_argument("--seeds", type=int, choices=range(2, 21), default=4, metavar="N")
    options = parser.parse_args()
    prepare_process()
    seeds = range(1, options.seeds + 1)
    with tempfile.TemporaryDirectory() as scratch:
        for part in (fine_tuning, pretraining):
            print_table(part(options.data, Path(scratch), seeds))


if __name__ == "__main__":
    main()
