"""Fine-tune with no settings on ten tasks, beside TF-IDF, SetFit and a grid of learning rates."""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

import optk
from optk.events import finish
from optk.metrics.baselines import tfidf_guesses
from optk.metrics.rows import scorer_of
from optk.run.plan import make_plan
from optk_cli.process import prepare_process
from setfit_peer import setfit_result
from suite_tasks import TUNING, UNSEEN

TASKS = TUNING | UNSEEN
GRID = ("a third", "defaults", "thrice")  # of the body's learning rate that optk chooses


def recipe_of(model, task, settings):
    keys = {"model.name": model, "data.train": task.train}
    return optk.load_recipe(task.task, keys | task.settings | settings)


def tfidf_result(model, task):
    """It trains on all of the rows, with none held out."""
    splits = finish(make_plan(recipe_of(model, task, {"data.dev": task.test}))).splits
    guesses = tfidf_guesses(splits.dev.settings, splits.train.rows, splits.dev.rows)
    right = [row.label for row in splits.dev.rows]
    return guesses and {
        "score": scorer_of(splits.dev.settings).score(right, guesses).metrics[task.metric]
    }


def optk_result(settings, model, task):
    """The seconds are those of the whole run, from reading the rows to the report."""
    with tempfile.TemporaryDirectory() as run:
        start = time.perf_counter()
        optk.train(recipe_of(model, task, settings), run)
        seconds = time.perf_counter() - start
        return {"score": optk.evaluate(run, task.test)["metrics"][task.metric], "seconds": seconds}


def scaled_result(factor, model, task):
    chosen = finish(make_plan(recipe_of(model, task, {}))).recipe.optimizer
    settings = {"optimizer.lr": chosen.lr, "optimizer.body_lr": factor * chosen.body_lr}
    return optk_result(settings, model, task)


def setfit_side(model, task):
    """SetFit gives one class to one text."""
    fits = task.task == "classify" and task.train[0].keys() == {"text", "label"}
    return (
        setfit_result(model, task.train, task.test) if fits and task.metric == "accuracy" else None
    )


SIDES = {
    "defaults": partial(optk_result, {}),
    "TF-IDF": tfidf_result,
    "papers": partial(optk_result, {"train.fit": [], "train.calibrate": False}),
    "no hold-out": partial(optk_result, {"data.holdout": 0}),
    "a third": partial(scaled_result, 1 / 3),
    "thrice": partial(scaled_result, 3),
    "SetFit": setfit_side,
}


def result_of(options, name, size, side):
    """Each is kept in a file, so that a benchmark which was stopped goes on."""
    kept = options.out / f"{options.model.rpartition('/')[2]}, {name}, {size}, {side}.json"
    if not kept.exists():
        task = TASKS[name](options.data)
        task = task._replace(train=task.train[: None if size == "all" else int(size)])
        kept.write_text(json.dumps(SIDES[side](options.model, task)))
    return json.loads(kept.read_text())


def cell(result):
    if not result:
        return "-"
    seconds = f" in {result['seconds']:.0f} s" if "seconds" in result else ""
    return f"{result['score']:.1f}{seconds}"


def leads(scores):
    """By how much the defaults are ahead of each other side, and of the grid's best."""
    others = {side: score for side, score in scores.items() if side not in GRID}
    if scores.keys() >= set(GRID):
        others["the grid's best"] = max(scores[side] for side in GRID)
    return {side: scores["defaults"] - score for side, score in others.items()}


def start_worker():
    prepare_process()
    torch.set_num_threads(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="with clinc150/, codah/, glue/, goemotions/, wnut17/"
    )
    parser.add_argument("out", type=Path, help="a folder for the runs' scores")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--sizes", nargs="+", default=["100", "300", "1000", "all"])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--against", nargs="*", choices=list(SIDES)[1:], default=["TF-IDF"])
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="1, to compare times")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    sides, all_leads = ["defaults", *options.against], defaultdict(list)
    with ProcessPoolExecutor(options.workers, initializer=start_worker) as pool:
        jobs = {
            (name, size): {
                side: pool.submit(result_of, options, name, size, side) for side in sides
            }
            for size in options.sizes
            for name in options.tasks
        }
        print(f"| Task | Rows | {' | '.join(sides)} |\n" + "|---" * (2 + len(sides)) + "|")
        for (name, size), futures in jobs.items():
            results = {side: future.result() for side, future in futures.items()}
            print(f"| {name} | {size} | {' | '.join(map(cell, results.values()))} |", flush=True)
            scores = {side: result["score"] for side, result in results.items() if result}
            for side, points in leads(scores).items():
                all_leads[side, "tuning" if name in TUNING else "unseen"].append(points)
    for (side, half), points in all_leads.items():
        print(f"Mean lead over {side} on the {half} tasks: {statistics.fmean(points):+.1f}")


if __name__ == "__main__":
    main()
