"""Fitting a fine-tuning recipe to a user's data.

The papers train for three epochs, on thousands of rows. On 300 rows that is 50 steps, in which a
new head has hardly moved. `benchmarks/defaults.py` measures the rules here.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from optk.data.order import sample_indices
from optk.events import Job, Note
from optk.model.folder import ModelFolder
from optk.model.mean_pooling import is_sentence_encoder
from optk.recipe import Recipe, revise
from optk.recipe.tasks import ClassifySettings
from optk.run.start import Start
from optk.tasks.rows.source import RowSource
from optk.tasks.task import Examples, Source
from optk.tokenizer.framing import Framing

_FEWEST_STEPS, _MOST_EPOCHS = 200, 20
_HEAD_LR = 3e-3  # a new head must move far from its random start, and the body only a little
# Up to each width: the body's learning rate in a run of the fewest steps. Wider models keep the
# recipe's.
_SHORT_RUN_LR = {256: 3e-4, 768: 1e-4}
_NARROW = 384  # up to this width, a long run keeps that learning rate
_BATCH_SIZES = {160: 8, 5000: 16, math.inf: 32}  # below each number of examples
_FEW_ROWS = 2000  # up to here, mean pooling and made-up pairs are used
_MADE_UP_PAIRS = 0.4
_LONGEST = 512  # tokens. Longer sequences take too much time to be chosen unasked
_WHOLE_PERCENT = 95  # of the rows should fit without being cut
_MEASURED_ROWS = 1000


def fit_inputs(source: Source, start: Start) -> Job[Source]:
    """The source with those keys in `train.fit` chosen that decide what the model reads."""
    recipe = source.recipe
    wanted = _to_fit(recipe)
    # Tags and questions are read in windows, so nothing of them is cut.
    if not (wanted and isinstance(source, RowSource)) or recipe.task.per_word:
        return source
    keys: dict[str, Any] = {}
    needed, length = _usual_length(source, start), recipe.data.max_length
    longest = min(_LONGEST, start.architecture.positions)
    if "max_length" in wanted and length < min(needed, longest):
        # Without padding, a greater length costs nothing on the shorter rows.
        length = keys["data.max_length"] = min(32 * math.ceil(needed / 32), longest)
        yield Note(f"For texts as long as these, chose a data.max_length of {length}.")
    if "long_texts" in wanted and length < needed:
        keys["data.keep_end"] = True
        yield Note("A text that is too long keeps its start and its end.")
    if "pairs" in wanted and len(source.split.train) <= _FEW_ROWS and source.split.train[0].pair:
        keys["data.made_up_pairs"] = _MADE_UP_PAIRS
    return replace(source, recipe=revise(recipe, keys))


def _usual_length(source: RowSource, start: Start) -> int:
    """A row's sequence has its texts and, if it has choices, at most the longest."""
    rows = source.split.train
    sample = [rows[i] for i in sample_indices(len(rows), _MEASURED_ROWS, seed=0)]
    texts = [f"{x.text} {x.pair or ''} {max(x.items, key=len, default='')}".strip() for x in sample]
    lengths = [len(ids) for ids in start.tokenizer.encode(texts)]
    added = Framing.of(start.tokenizer).added(pair=bool(sample[0].pair or sample[0].items))
    return math.ceil(np.percentile(lengths, _WHOLE_PERCENT)) + added


def fit_to_data(recipe: Recipe, start: Start, examples: Examples) -> Job[Recipe]:
    """The recipe with the other keys in `train.fit` chosen."""
    wanted, count = _to_fit(recipe), len(examples)
    chosen = []
    if "batch_size" in wanted:
        size = next(size for below, size in _BATCH_SIZES.items() if count < below)
        recipe = revise(recipe, {"train.batch_size": size})
        chosen.append(f"batches of {size}")
    settings = recipe.train
    epoch_steps = math.ceil(count / settings.examples_per_step(count, examples.counts()["tokens"]))
    steps = settings.step_count(epoch_steps)
    keys: dict[str, Any] = {"train.fit": []}
    epochs = min(math.ceil(_FEWEST_STEPS / epoch_steps), _MOST_EPOCHS)
    is_short = steps < epochs * epoch_steps
    if "length" in wanted and is_short:
        steps, keys["train.epochs"] = epochs * epoch_steps, epochs
        chosen.append(f"{epochs} epochs")
        # Among many epochs, a few dev rows would pick the luckiest model, and not the best.
        if not (settings.eval_every or recipe.extras.early_stopping):
            keys["train.eval_every"] = steps
    # SQuAD itself has the recipe of a user's questions, and must keep its paper's learning rate.
    if "lr" in wanted and (is_short or not recipe.task.reads_questions):
        body_lr = _body_lr(recipe.optimizer.lr, start.architecture.hidden, steps)
        keys |= {"optimizer.lr": _HEAD_LR, "optimizer.body_lr": body_lr}
        chosen.append(f"a learning rate of {body_lr:g} ({_HEAD_LR:g} for the head)")
    if "head" in wanted and count <= _FEW_ROWS and _pools_by_mean(recipe, start):
        keys |= {"model.mean_pooling": True, "train.linear_probe": True}
        chosen.append("mean pooling with a linear probe")
    if chosen:
        yield Note(f"For {count:,} examples and this model, chose: {', '.join(chosen)}.")
    return revise(recipe, keys)


def _to_fit(recipe: Recipe) -> set[str]:
    """A benchmark keeps its paper's settings."""
    is_kept = recipe.benchmark.name or not recipe.model.pretrained
    return set() if is_kept else set(recipe.train.fit)


def _pools_by_mean(recipe: Recipe, start: Start) -> bool:
    """Only for one class per text: for pairs and several labels, mean pooling scored worse."""
    folder, task = start.weights, recipe.task
    is_encoder = isinstance(folder, ModelFolder) and is_sentence_encoder(folder)
    return is_encoder and isinstance(task, ClassifySettings) and not (task.pair or task.multi_label)


def _body_lr(of_recipe: float, width: int, steps: int) -> float:
    """A wide model's falls in proportion to a longer run, down to the recipe's."""
    highest = next((lr for widest, lr in _SHORT_RUN_LR.items() if width <= widest), 0)
    share = min(_FEWEST_STEPS / steps, 1) if width > _NARROW else 1
    return max(float(f"{highest * share:.1g}"), of_recipe)
