"""A fine-tuning task's training and dev items, between reading and tokenizing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any, Self

import numpy as np

from optk.data.cells import folded
from optk.data.files import digest
from optk.data.order import subset
from optk.data.tokenizer import Tokenizer
from optk.errors import InputError
from optk.events import Job, Note
from optk.recipe import Recipe
from optk.recipe.presets import Family
from optk.tasks.task import Hashes, Splits, TrainingExamples


@dataclass(frozen=True)
class LabelledSource:
    recipe: Recipe
    files: dict[str, list[Path]]
    train: Sequence[Any]  # rows or questions, each with its `text` and all its `inputs`
    dev: Sequence[Any]
    # The flag: to train on.
    examples: Callable[[Sequence[Any], Tokenizer, Family, Recipe, bool], Job[TrainingExamples]]
    official: bool = False  # a benchmark's split stays as it is, though some dev rows are in both

    def divided(
        self, training: bool, noun: str, held_out: Callable[[Sequence[Any], Recipe], list[bool]]
    ) -> Job[Self]:
        """With a dev part that is not trained on, and only as many items as the recipe asks for."""
        train, dev, recipe = self.train, self.dev, self.recipe
        if not dev:
            held = held_out(train, recipe)
            dev = list(compress(train, held))
            train = [item for item, out in zip(train, held, strict=True) if not out]
            yield Note(
                f"There is no dev file: {len(dev):,} {noun}s are held out."
                if dev
                else f"No {noun}s are held out, so the run has no scores and keeps its last model."
            )
        if not self.official:
            train = yield from _without(train, dev, noun, recipe)
        if not training and not dev:
            raise InputError(f"There are no held-out {noun}s to score. Give some with --data.")
        train = _at_most(train, recipe.data.max_train, recipe.seed) if training else []
        return replace(self, train=train, dev=_at_most(dev, recipe.data.max_dev, seed=0))

    def hashes(self) -> Hashes:
        return {split: {digest(p): str(p) for p in paths} for split, paths in self.files.items()}

    def train_tokenizer(self, size: int) -> Job[Tokenizer]:
        raise InputError(
            "Fine-tuning a model without pretrained weights needs a vocabulary: set tokenizer.path."
        )

    def encode(self, tokenizer: Tokenizer, family: Family) -> Job[Splits]:
        def encoded(items: Sequence[Any], training: bool) -> Job[TrainingExamples | None]:
            if not items:
                return None
            return (yield from self.examples(items, tokenizer, family, self.recipe, training))

        return Splits((yield from encoded(self.train, True)), (yield from encoded(self.dev, False)))


def _without(
    train: Sequence[Any], dev: Sequence[Any], noun: str, recipe: Recipe
) -> Job[Sequence[Any]]:
    """The training items that are not also dev items."""
    alike = recipe.data.copies == "alike"
    plain = folded if alike else str
    order = sorted if alike and getattr(recipe.task, "symmetric", False) else list

    def key(item: Any) -> tuple[str, ...]:
        return tuple(order(map(plain, item.inputs)))

    scored = set(map(key, dev))
    texts = set(chain.from_iterable(scored))  # one look at these settles most items
    rest = [item for item in train if plain(item.text) not in texts or key(item) not in scored]
    if train and not rest:
        yield Note(f"All training {noun}s are dev {noun}s, so the scores show only memorising.")
    elif len(rest) < len(train):
        yield Note(f"Left {len(train) - len(rest):,} {noun}(s) out of training: they are in dev.")
    return rest or train


def _at_most(items: Sequence[Any], limit: int | None, seed: int) -> list[Any]:
    return [items[i] for i in np.arange(len(items))[subset(len(items), limit, seed)].tolist()]
