"""Using a trained model on new inputs: predicting their answers, or continuing a text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from optk.batch import Integers
from optk.data.cells import Record
from optk.data.encoded import next_group
from optk.data.files.opening import kind_of
from optk.data.formats import SHEET_KINDS
from optk.data.formats.exports import flattened
from optk.data.formats.folders import holds_documents
from optk.data.tables.joining import Joiner
from optk.data.tables.reader import TableReader
from optk.errors import InputError
from optk.events import Job, Note, Predicted, Progress, finish
from optk.kernels import can_fuse
from optk.model.generation import Sampling, continue_tokens
from optk.model.network import Network
from optk.recipe import Recipe, revise
from optk.recipe.tasks import MaskingSettings
from optk.run.plan import hardware_settings
from optk.run.saved import load_network
from optk.run.start import Start, find_start
from optk.tasks import task_for
from optk.tasks.language.mask_filling import MASK_FILLING
from optk.tasks.task import Inputs, Task
from optk.tokenizer.tokenizer import Tokenizer
from optk.training import hardware
from optk.training.evaluation import evaluate

_FIRST_GROUP, _LARGEST_GROUP = 256, 4096  # inputs held at a time; early answers come soon
_WIDE = 384  # the smallest hidden size that uses the kernel for few rows
_GROUP_OUTPUTS = 500_000  # and fewer inputs if each gets a probability for very many classes


def _characters(item: Any) -> int:
    return sum(map(len, item.inputs))


class _CountingTokenizer(Tokenizer):
    """Checks the share of unknown tokens over all inputs so far, and not in one short group."""

    _seen: Integers | int = 0

    def check_coverage(self, counts: Integers, limit: float) -> Job[None]:
        self._seen = counts + self._seen
        return super().check_coverage(self._seen, limit)


@dataclass
class Predictor:
    recipe: Recipe
    start: Start
    task: Task
    device: torch.device
    is_reused: bool = False  # it answers many single inputs, which repays loading a kernel for them
    _recipes: dict[bool, Recipe] = field(default_factory=dict)  # for one input, and for many
    _networks: dict[str, Network] = field(default_factory=dict)  # by precision

    @classmethod
    def open(cls, recipe: Recipe, is_reused: bool = False) -> Job["Predictor"]:
        device = hardware.choose_device(recipe.train.device)
        task = MASK_FILLING if isinstance(recipe.task, MaskingSettings) else task_for(recipe.task)
        start = yield from find_start(recipe)
        return cls(recipe, start, task.for_predicting or task, device, is_reused)

    def one(self, values: dict[str, Any]) -> Job[dict[str, Any]]:
        reader, encode = self._inputs()
        items = [reader(self.recipe).one(values)]
        examples = yield from encode(
            items, self.start.tokenizer, self.start.architecture, self.recipe
        )
        network, recipe = yield from self._network(single=True)
        return finish(evaluate(network, self.task, examples, recipe.train)).answers[0]

    def many(self, records: Iterable[Record]) -> Job[int]:
        records = flattened(records, self.recipe.data, with_labels=False)
        reader = self._inputs().reader(self.recipe)
        return (yield from self._stream(reader, records, "The input", Joiner()))

    def file(self, path: Path, all_columns: bool = False) -> Job[int]:
        """Answers come as `Predicted` events, in the inputs' order. It returns their count.

        With `all_columns`, each has every column of the file, though JSON records may lack some.
        """
        if not (path.is_file() or (path.is_dir() and holds_documents(path))):
            raise InputError(f"{path} is not a file. Give the one file to predict on.")
        reader = self._inputs().reader(self.recipe)
        ragged = all_columns and kind_of(path) not in (".csv", ".tsv", ".parquet", *SHEET_KINDS)
        names = (name for _, cells in reader.records(path) for name in cells) if ragged else ()
        count = yield from self._stream(reader, reader.records(path), str(path), Joiner(names))
        if not count:
            raise InputError(f"{path} holds no rows.")
        return count

    def continuation(self, prompt: str, tokens: int, sampling: Sampling) -> Job[Iterator[str]]:
        """The text that follows the prompt, in pieces as they are made."""
        if not self.start.architecture.causal:
            raise InputError(
                f"{self.recipe.model.name} is an encoder like BERT, which cannot continue a text. "
                "`optk predict` fills its [MASK]."
            )
        if tokens < 1:
            raise InputError(f"max-new-tokens is {tokens}. It must be 1 or more.")
        tokenizer, context = self.start.tokenizer, self.recipe.data.max_length
        (ids,) = tokenizer.encode([prompt.rstrip()])
        if not ids:
            raise InputError("The prompt is empty. Give at least a word to continue.")
        yield from tokenizer.check_tokens(np.array(ids), self.recipe.tokenizer.max_unknown)
        if len(ids) > context:
            yield Note(
                f"The model reads only the last {context} of the prompt's {len(ids):,} tokens."
            )
        network, _ = yield from self._network(single=True)
        following = continue_tokens(network, ids, context, tokenizer.size, sampling)
        if "eos_token" in tokenizer.specials:
            following = takewhile(tokenizer.special("eos_token").__ne__, following)
        return tokenizer.decode_stream(ids, islice(following, tokens))

    def _stream(
        self, reader: TableReader[Any], records: Iterable[Record], source: str, joiner: Joiner
    ) -> Job[int]:
        items = reader.parse(joiner.noted(records), source)
        tokenizer = _CountingTokenizer(
            self.start.tokenizer.definition, self.start.tokenizer.specials
        )
        done, cut, size = 0, 0, _FIRST_GROUP
        most = max(_GROUP_OUTPUTS // self.start.architecture.outputs, 1)
        while group := next_group(items, min(size, most), _characters):
            if not done:
                yield Note(f"{source}: reading {reader.describe(unused='Only copied')}")
            yield Progress("Predicting", done)
            examples = finish(
                self._inputs().encode(group, tokenizer, self.start.architecture, self.recipe)
            )
            network, recipe = yield from self._network(single=False)
            answers = finish(evaluate(network, self.task, examples, recipe.train)).answers
            yield Predicted(joiner.joined(answers, reader.columns))
            done, cut = done + len(group), cut + examples.counts().get("cut", 0)
            size = min(2 * size, _LARGEST_GROUP)
        yield Predicted(joiner.rest() if done else [])
        yield Progress("Predicting", done, done)
        yield from tokenizer.check_coverage(np.zeros(tokenizer.size, int), limit=1)
        if cut:
            yield Note(f"Cut {cut:,} of {done:,} inputs, which are too long for the model.")
        return done

    def _network(self, single: bool) -> Job[tuple[Network, Recipe]]:
        """For one input, the automatic precision is fp32: converting costs more than it saves."""
        if single not in self._recipes:
            recipe, architecture = self.recipe, self.start.architecture
            if single and recipe.train.precision == "auto":
                recipe = revise(recipe, {"train.precision": "fp32"})
            self._recipes[single] = revise(
                recipe, hardware_settings(recipe, architecture, 0, self.device)
            )
        recipe = self._recipes[single]
        precision = recipe.train.precision
        if precision not in self._networks:
            network = yield from load_network(self.start, recipe, self.device, single)
            if self.is_reused and precision == "fp32" and self._answers_short_texts():
                from optk.kernels.fused.few_rows import speed_up_few_rows  # it imports Numba

                speed_up_few_rows(network.body.blocks)
            self._networks[precision] = network
        return self._networks[precision], recipe

    def _answers_short_texts(self) -> bool:
        """A narrow model's weights stay in the cache, and generating reads one row at a time."""
        architecture = self.start.architecture
        is_suited = architecture.hidden >= _WIDE and self.task.inputs is not None
        return is_suited and can_fuse(architecture, self.device, "fp32")

    def _inputs(self) -> Inputs:
        if self.task.inputs is None:
            raise InputError(
                f"{self.recipe.model.name} is a language model with no task. Use `optk generate`."
            )
        return self.task.inputs
