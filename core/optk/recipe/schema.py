"""Every key of a recipe, with its type, range and default."""

import math
from typing import Annotated, ClassVar, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator

from optk.recipe.extras import ExtrasSettings
from optk.recipe.fields import (
    Count,
    Layers,
    Name,
    Paths,
    Positive,
    Section,
    Share,
    Word,
    Words,
    key,
)
from optk.recipe.optimizers import OptimizerSettings
from optk.recipe.tasks import TaskSettings


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("not the name of a text encoding, such as utf-8 or cp1252") from None
    return name


SAMPLE = "sample"  # given in place of a path, it means the questions that ship with optk
Fitted: TypeAlias = Literal[
    "length", "lr", "batch_size", "max_length", "long_texts", "head", "pairs"
]
Activation: TypeAlias = Literal["gelu", "silu", "squared-relu"]


class BenchmarkSettings(Section):
    name: Name | None = key(None, "the run's title, and the folder to look for within `--data`")
    hub: Name | None = key(
        None, "the hub data set to load without `--data`; `task.numbered` names its classes"
    )
    config: Name | None = key(None, "that data set's configuration")
    train: Name | None = key(None, "a glob for the official training files")
    dev: Name | None = key(None, "a glob for the official dev files")
    columns: Words = key([], "the column names, for official TSV files without a header")
    parts: Words = key(
        [], "words in the dev files' paths; every such part is also scored separately"
    )
    submit: Literal["names", "numbers"] = key(
        "names", "how labels are written in GLUE's submission format"
    )


class ModelSettings(Section):
    # The keys that only a preset without pretrained weights takes.
    FROM_SCRATCH: ClassVar = (
        *("layers", "hidden", "heads", "head_size", "feed_forward", "positions"),
        *("position_encoding", "rotary_base", "norm_placement", "qk_norm", "activation"),
        *("gated", "bias", "tie_embeddings"),
    )

    name: Name = Field(
        description="a preset, a hub name or a folder. With pretrained weights, `bert-tiny` is "
        "Google's model `google/bert_uncased_L-2_H-128_A-2`; with `pretrained: false`, it is only "
        "a size (2 layers, width 128). It never means the recipe of that name"
    )
    pretrained: bool | None = key(
        None, "load the model's weights; by default, true except when pretraining a preset"
    )
    layers: Layers | None = key(
        None,
        "the number of layers; like all keys up to `tie_embeddings`, only for a preset that is "
        "not pretrained",
    )
    hidden: Count | None = key(None, "the hidden size")
    heads: Count | None = key(None, "attention heads; by default, hidden / `head_size`")
    head_size: Count | None = key(None, "the width of a head, in place of `heads`; by default, 64")
    feed_forward: Count | None = key(
        None,
        "the feed-forward size; by default 4 x hidden, which GPT-1 always has, or "
        "8/3 x hidden if `gated`",
    )
    positions: Count | None = key(
        None, "the context length; by default, 512 or `data.max_length` if that is more"
    )
    position_encoding: Literal["learned", "rotary"] | None = key(
        None, "how the model knows a token's position; by default, `learned`"
    )
    rotary_base: Annotated[float, Field(gt=1)] | None = key(
        None, "the base of the rotary positions' wavelengths; by default, 10,000"
    )
    norm_placement: Literal["post", "pre"] | None = key(
        None, "norms come after each residual sum (`post`, the default) or before each branch"
    )
    qk_norm: bool | None = key(None, "an RMS norm of each head's queries and keys; by default, off")
    activation: Activation | None = key(None, "of the feed-forward layer; by default, `gelu`")
    gated: bool | None = key(None, "a gate in the feed-forward layer, as in GEGLU; by default, off")
    bias: bool | None = key(None, "biases in the blocks' layers and in norms; by default, on")
    tie_embeddings: bool | None = key(
        None, "the token embeddings are also the output layer; by default, on"
    )
    dropout: Share | None = key(
        None, "dropout probability, also on attention weights; by default, the model's, or 0.1"
    )
    norm: Literal["layer", "rms", "batch"] | None = key(
        None, "the normalization; `batch` is for encoders only; by default, the model's"
    )
    init_std: Positive = key(0.02, "the standard deviation of new matrices and embeddings")
    base_width: Count | None = key(
        None,
        "the hidden size for which `init_std` and `optimizer.lr` were tuned. At another size, both "
        "are multiplied by √(base_width / hidden)",
    )
    mean_pooling: bool = key(False, "add a block that gives a new head the mean of the tokens")
    zero_init: bool = key(False, "start the last matrix of each branch of a new block at zero")

    def width_factor(self, hidden: int) -> float:
        """The factor on `init_std` and on the learning rate, for a model of this hidden size.

        A random matrix, and Muon's update, both stretch a vector by √hidden times the size of
        their entries. This factor keeps that stretch the same at every width.
        """
        return math.sqrt((self.base_width or hidden) / hidden)

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.heads and self.head_size:
            raise ValueError("set either heads or head_size, since each decides the other")
        if self.rotary_base and not self.position_encoding:
            raise ValueError("rotary_base needs position_encoding: rotary")
        return self


class TokenizerSettings(Section):
    path: Name | None = key(None, "a model, a `tokenizer.json` or a BERT `vocab.txt`")
    vocab_size: Annotated[int, Field(ge=300, le=10**7)] = key(
        30_000, "the size of a newly trained tokenizer; unused if the model brings one"
    )
    max_unknown: Annotated[float, Field(ge=0, le=1)] = key(
        0.12, "refuse text with a larger fraction of unknown words"
    )


class DataSettings(Section):
    train: Paths = key([], "files, folders or globs to train on")
    dev: Paths = key([], "files, folders or globs to evaluate on")
    max_length: Annotated[int, Field(ge=8)] = key(128, "the most tokens in a sequence")
    keep_end: bool = key(False, "a text that is too long loses its middle, and not its end")
    made_up_pairs: Share = key(
        0, "the share of training pairs to replace by a text with itself, or with another row's"
    )
    holdout: Share = key(0.05, "the fraction to hold out when there is no dev data")
    copies: Literal["alike", "exact"] = key(
        "alike", "which copies of dev rows are not trained on; `alike` ignores case and spacing"
    )
    group_column: Word | None = key(
        None, "rows with the same value in this column, such as a customer, stay in one split"
    )
    folds: Annotated[int, Field(ge=2, le=100)] | None = key(
        None, "split the rows into this many parts, and hold out one; `--folds` runs each in turn"
    )
    fold: Count = key(1, "which of the `folds` to hold out, from 1")
    rules: Literal[1, 2] = key(
        2, "the version of how data is read and split; runs of checkpoint version 4 keep 1"
    )
    score_on: Literal["dev", "train"] = key(
        "dev", "for `eval`: `train` scores what the model trained on"
    )
    max_train: Count | None = key(
        None, "use this many rows, questions or windows, chosen at random"
    )
    max_dev: Count | None = key(None, "like `max_train`, for the dev data")
    document: Literal["file", "line", "block"] = key(
        "file", "what one document is; a `block` lies between blank lines"
    )
    text_column: Word | None = key(None, "the column with the text; by default, detected")
    pair_column: Word | None = key(None, "the column with the second text; by default, detected")
    label_column: Word | list[Word] | None = key(
        None, "the column with the label, or a list of one per class; by default, detected"
    )
    sentence_column: Word | None = key(
        None, "the column with the sentence's id, if a row is a word; by default, detected"
    )
    choice_columns: Words = key([], "the columns with the choices; by default, detected")
    columns: Words = key([], "the column names, for a file without a header")
    separator: Literal["comma", "semicolon", "tab", "bar"] | None = key(
        None, "the separator of cells; by default, detected"
    )
    decimal_comma: bool | None = key(
        None, "whether the target `1,234` is 1.234 or 1234; by default, detected from its column"
    )
    sheet: Word | None = key(None, "the sheet to read, if a workbook has several")
    encoding: Annotated[str, AfterValidator(_known_encoding)] = key(
        "utf-8", "the text encoding of files without a byte-order mark"
    )

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if self.fold > (self.folds or 1):
            raise ValueError("data.fold must be one of the data.folds")
        return self

    @property
    def is_legacy(self) -> bool:
        """Whether data is read and split as for a stored run of checkpoint version 4."""
        return self.rules == 1


class TrainSettings(Section):
    steps: Count | None = key(None, "the number of training steps; setting it clears `epochs`")
    epochs: Annotated[float, Field(ge=1e-6, le=1e9)] | None = key(
        None, "passes over the data; setting it clears `steps`; with neither, one epoch"
    )
    minutes: Annotated[float, Field(gt=0, le=1e7)] | None = key(
        None, "choose `steps` to fill this time; setting it clears `steps` and `epochs`"
    )
    batch_size: Count | Literal["full"] = key(
        32, "rows or windows in a step, over all ranks and micro-batches"
    )
    fit: list[Fitted] = key(
        [], "what to choose from the data and the model; any key that you set is kept"
    )
    linear_probe: bool = key(False, "start a new classifier as a logistic regression on the body")
    calibrate: bool = key(False, "make the model's probabilities match its accuracy on dev")
    batch_tokens: Count | None = key(None, "the batch size in tokens instead")
    order: Literal["shuffled", "file"] = key(
        "shuffled", "`file` keeps examples as they come, unless a curriculum orders them"
    )
    token_budget: Count | None = key(
        None, "tokens in a micro-batch; by default, what fits the device"
    )
    lanes: Annotated[int, Field(gt=0, le=64)] | None = key(
        None, "parts of a micro-batch that a CPU runs in parallel; by default, one for each 8 cores"
    )
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = key(
        "auto", "`cpu`, `cuda` or `cuda:N`"
    )
    precision: Literal["auto", "int8", "bf16", "fp16", "fp32"] = key(
        "auto",
        "`auto` is bf16 or else fp16 where the hardware has it; `int8` is for CPUs",
    )
    compile: Literal["auto"] | bool = key("auto", "`auto` compiles on a GPU from 2,000 steps")
    activation_checkpointing: bool = key(
        False, "save memory by recomputing every block in the backward pass"
    )
    parallel: Literal["ddp", "fsdp"] = key(
        "ddp", "whether every rank holds the whole model (`ddp`) or a shard (`fsdp`)"
    )
    deterministic: bool = key(False, "on a GPU, use only kernels whose results repeat bit for bit")
    tensorboard: bool = key(False, "log to `tensorboard/` in the run folder too")
    log_every: Count = key(10, "steps between lines of `metrics.jsonl`")
    eval_every: Count | None = key(
        None,
        "steps between evaluations; by default, an epoch or a tenth of `steps`; "
        "the last step is always evaluated",
    )
    save_every: Count | None = key(None, "steps between checkpoints; by default, every ten minutes")
    keep_checkpoints: Count = key(2, "how many of the latest checkpoints to keep, besides the best")

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("give steps or epochs, not both")
        if self.minutes and self.epochs:
            raise ValueError("give minutes or epochs, not both")
        return self

    def examples_per_step(self, examples: int, tokens: int) -> int:
        """The batch size, for data with this many examples and tokens."""
        if self.batch_tokens:
            return max(round(self.batch_tokens * examples / tokens), 1)
        return examples if self.batch_size == "full" else self.batch_size

    def step_count(self, epoch_steps: int) -> int:
        """The run's length, if an epoch has this many steps."""
        return self.steps or math.ceil(round((self.epochs or 1) * epoch_steps, 6))


class ScheduleSettings(Section):
    name: Literal["linear", "cosine", "constant", "inverse-sqrt", "wsd"] = key(
        "linear", "how the learning rate falls after the warm-up"
    )
    warmup: Annotated[float, Field(ge=0)] = key(
        0.1, "the warm-up: a fraction of the run if below 1, or else steps"
    )
    decay: Annotated[float, Field(gt=0, le=1)] = key(0.2, "the fraction of a `wsd` run that decays")


class Recipe(Section):
    seed: Annotated[int, Field(ge=0, lt=2**63)] = key(
        0, "decides initial weights, data order, masks, dropout and subsets"
    )
    task: Annotated[TaskSettings, Field(discriminator="name")]
    benchmark: BenchmarkSettings = BenchmarkSettings()
    model: ModelSettings
    tokenizer: TokenizerSettings = TokenizerSettings()
    data: DataSettings = DataSettings()
    train: TrainSettings = TrainSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    extras: ExtrasSettings = ExtrasSettings()

    @property
    def title(self) -> str:
        """The task as the user names it."""
        return self.benchmark.name or self.task.name

    def keys_for_steps(self, steps: int) -> dict[str, object]:
        """What `train.minutes` sets once it has found its steps. It stays, as a record."""
        warmup = self.schedule.warmup
        if warmup >= 1:  # in steps, which must leave half of the run for the decay
            warmup = min(warmup, steps // 2)
        return {
            "train.minutes": self.train.minutes,
            "train.steps": steps,
            "schedule.warmup": warmup,
        }
