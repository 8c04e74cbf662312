"""Every key of a recipe, with its type, range and default."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from optk.recipe.extras import ExtrasSettings
from optk.recipe.fields import Count, Layers, Name, Paths, Positive, Section, Share, Word, Words
from optk.recipe.optimizers import OptimizerSettings
from optk.recipe.tasks import TaskSettings


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("not the name of a text encoding, such as utf-8 or cp1252") from None
    return name


SAMPLE = "sample"  # in place of a path: the questions that ship with optk


class BenchmarkSettings(Section):
    name: Name | None = None
    hub: Name | None = None
    config: Name | None = None
    train: Name | None = None  # globs for the official files, within their folder
    dev: Name | None = None
    columns: Words = []  # of official TSV files that have no header
    parts: Words = []  # words in the dev files' paths; each part is also scored on its own
    submit: Literal["names", "numbers"] = "names"


class ModelSettings(Section):
    SIZES: ClassVar = ("layers", "hidden", "heads", "feed_forward", "positions")

    name: Name
    pretrained: bool | None = None
    layers: Layers | None = None
    hidden: Count | None = None
    heads: Count | None = None
    feed_forward: Count | None = None
    positions: Count | None = None
    dropout: Share | None = None
    norm: Literal["layer", "batch"] | None = None
    init_std: Positive = 0.02


class TokenizerSettings(Section):
    path: Name | None = None
    vocab_size: Annotated[int, Field(ge=300)] = 30_000  # 256 pieces are single bytes
    max_unknown: Annotated[float, Field(ge=0, le=1)] = 0.12


class DataSettings(Section):
    train: Paths = []
    dev: Paths = []
    max_length: Annotated[int, Field(ge=8)] = 128
    holdout: Share = 0.05
    max_train: Count | None = None
    max_dev: Count | None = None
    document: Literal["file", "line", "block"] = "file"
    text_column: Word | None = None
    pair_column: Word | None = None
    label_column: Word | None = None
    choice_columns: Words = []
    columns: Words = []  # for a file without a header
    separator: Literal["comma", "semicolon", "tab", "bar"] | None = None
    decimal_comma: bool = False
    sheet: Word | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"


class TrainSettings(Section):
    steps: Count | None = None
    epochs: Positive | None = None
    batch_size: Count | Literal["full"] = 32
    batch_tokens: Count | None = None
    order: Literal["shuffled", "file"] = "shuffled"
    token_budget: Count | None = None
    lanes: Annotated[int, Field(gt=0, le=64)] | None = None
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    compile: Literal["auto"] | bool = "auto"
    activation_checkpointing: bool = False
    parallel: Literal["ddp", "fsdp"] = "ddp"
    deterministic: bool = False
    tensorboard: bool = False
    log_every: Count = 10
    eval_every: Count | None = None
    save_every: Count | None = None
    keep_checkpoints: Count = 2

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("give steps or epochs, not both")
        return self


class ScheduleSettings(Section):
    name: Literal["linear", "cosine", "constant", "inverse-sqrt", "wsd"] = "linear"
    warmup: Annotated[float, Field(ge=0)] = 0.1  # a share of the run below 1, else steps
    decay: Annotated[float, Field(gt=0, le=1)] = 0.2  # the share of a wsd run that decays


class Recipe(Section):
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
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
