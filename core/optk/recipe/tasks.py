"""The `task` section of a recipe: one settings class for each task."""

from typing import Annotated, Any, ClassVar, Literal, TypeAlias, get_args

from pydantic import Field, field_validator

from optk.recipe.fields import ONE_OR_A_LIST, Count, Positive, Section, Word, Words, key

# What a task asks of a model. They match the AutoModelFor... classes of transformers.
HeadKind: TypeAlias = Literal[
    "causal_lm", "masked_lm", "next_sentence", "sequence", "choice", "token", "span"
]
# How a task on rows reads and scores its labels: see data/tables/labels/ and metrics/rows.py.
LabelTypeName: TypeAlias = Literal["class", "number", "choice", "tags"]
Weight: TypeAlias = Annotated[float, Field(ge=0)]
_NOT_EMPTY = Field(min_length=1)
MULTI_LABEL = "multi_label_classification"  # a `problem_type` in transformers' config.json


class TaskSection(Section):
    """What the rest of optk asks of a task's settings. Only fields are recipe keys."""

    head: ClassVar[HeadKind]
    pretraining: ClassVar[bool]
    label_type: ClassVar[LabelTypeName | None] = None  # None: it is not a task on rows
    per_word: ClassVar[bool] = False  # it labels every word, and not the row as a whole
    hides_targets: ClassVar[bool] = False  # they are in the input, and only attention hides them
    reads_questions: ClassVar[bool] = False
    downloads_squad: ClassVar[bool] = False  # if it is given no data

    @property
    def label_names(self) -> list[str] | None:
        """The name of each output of the classifier. None if the outputs are not named labels."""
        return None

    @property
    def target_scale(self) -> tuple[float, float] | None:
        """The center and spread that standardize a numeric target. None for other targets."""
        return None

    @property
    def output_meaning(self) -> object:
        """A saved classifier is reused only if this is equal for the old and the new settings."""
        return None

    def to_hf_config(self) -> dict[str, Any]:
        """The entries of config.json that describe the classifier to transformers."""
        return {}

    def keys_from_hf_config(
        self, labels: list[str], multi_label: bool, cross_encoder: bool
    ) -> dict[str, Any]:
        """The keys of this task that a model's config.json overrides."""
        return {}


class CausalLMSettings(TaskSection):
    head: ClassVar[HeadKind] = "causal_lm"
    pretraining: ClassVar[bool] = True
    name: Literal["causal-lm"] = key(
        "causal-lm", "a pretraining or fine-tuning task; or a benchmark, which brings its own keys"
    )


class MaskingSettings(TaskSection):
    head: ClassVar[HeadKind] = "masked_lm"
    pretraining: ClassVar[bool] = True
    mask_rate: Annotated[float, Field(gt=0, le=1)] = key(
        0.15, "the share of tokens to predict; at least one, never a special one"
    )
    initial_mask_rate: Annotated[float, Field(gt=0, le=1)] | None = key(
        None, "the share at the first step; it moves linearly to `mask_rate`, which dev always has"
    )
    whole_words: bool = key(False, "mask all pieces of a word together")


class MaskedLMSettings(MaskingSettings):
    name: Literal["mlm"] = "mlm"


class NextSentenceSettings(MaskingSettings):
    head: ClassVar[HeadKind] = "next_sentence"
    name: Literal["mlm-nsp"] = "mlm-nsp"
    negatives: Literal["anywhere", "same-document"] = key(
        "anywhere", "where a wrong B comes from; a short document's comes from anywhere"
    )


class PermutationLMSettings(TaskSection):
    head: ClassVar[HeadKind] = "masked_lm"
    pretraining: ClassVar[bool] = True
    hides_targets: ClassVar[bool] = True
    name: Literal["permutation-lm"] = "permutation-lm"
    target_rate: Annotated[float, Field(gt=0, le=1)] = key(
        0.167, "the share of tokens to predict; at least one, never a special one"
    )
    max_span: Annotated[int, Field(gt=0, le=10**6)] = key(
        5, "the targets come in spans of 1 to this many tokens"
    )


class FineTuningSettings(TaskSection):
    pretraining: ClassVar[bool] = False
    lm_weight: Weight = key(
        0.5, "of GPT-1's auxiliary language-model loss: 0.5, but 0 for questions"
    )


class QuestionSettings(FineTuningSettings):
    head: ClassVar[HeadKind] = "span"
    reads_questions: ClassVar[bool] = True
    lm_weight: Weight = 0  # question answering is not in GPT-1's paper
    max_question: Count = key(64, "tokens; also at most half of a window")
    max_answer: Count | None = key(
        None, "tokens; unset, 30, or as many as 99.5% of the training answers need"
    )
    doc_stride: Count = key(
        128, "the step between windows; less if they would overlap by under an answer"
    )

    @property
    def longest_answer(self) -> int:
        return self.max_answer or 30

    @property
    def no_answer_threshold(self) -> float | None:
        """None if every question must have an answer."""
        return None

    @property
    def allows_no_answer(self) -> bool:
        return self.no_answer_threshold is not None


class SquadSettings(QuestionSettings):
    downloads_squad: ClassVar[bool] = True
    name: Literal["squad"] = "squad"


class Squad2Settings(QuestionSettings):
    name: Literal["squad2"] = "squad2"
    threshold: float = key(0, "no answer must outscore the best span by more; training tunes it")

    @property
    def no_answer_threshold(self) -> float:
        return self.threshold


class RowSettings(FineTuningSettings):
    """A task on the rows of a table. Training fills in what it finds there."""

    found_columns: dict[str, list[str]] = key(
        {}, "unusual column names that training found, for `eval` and `predict`"
    )

    @property
    def is_symmetric(self) -> bool:
        """Whether a row means the same with its two texts swapped."""
        return False


class TextSettings(RowSettings):
    head: ClassVar[HeadKind] = "sequence"
    pair: bool | None = key(None, "whether a row has two texts; unset, from the data")
    symmetric: bool = key(False, "GPT-1 reads a pair in both orders")

    @property
    def is_symmetric(self) -> bool:
        return self.symmetric

    def keys_from_hf_config(
        self, labels: list[str], multi_label: bool, cross_encoder: bool
    ) -> dict[str, Any]:
        return {"pair": True} if cross_encoder else {}


class NamedLabels(RowSettings):
    labels: Words = key([], "in the order of the model's outputs; unset, from the data")
    numbered: Words = key([], "the names of labels that files give as 0, 1, 2...")

    @field_validator("labels", "numbered")
    @classmethod
    def _distinct(cls, names: list[str]) -> list[str]:
        if len(set(names)) < len(names):
            raise ValueError("it names a label twice")
        return names

    @property
    def label_names(self) -> list[str]:
        return self.labels

    @property
    def output_meaning(self) -> object:
        return set(self.labels)

    def to_hf_config(self) -> dict[str, Any]:
        return {
            "id2label": dict(enumerate(self.labels)),
            "label2id": {name: number for number, name in enumerate(self.labels)},
        }

    def keys_from_hf_config(
        self, labels: list[str], multi_label: bool, cross_encoder: bool
    ) -> dict[str, Any]:
        return super().keys_from_hf_config(labels, multi_label, cross_encoder) | {"labels": labels}


class ClassifySettings(NamedLabels, TextSettings):
    label_type: ClassVar[LabelTypeName] = "class"
    name: Literal["classify"] = "classify"
    metrics: Annotated[
        list[Literal["macro_f1", "accuracy", "f1", "mcc", "loss"]], _NOT_EMPTY, ONE_OR_A_LIST
    ] = key(["macro_f1"], "shown first; the first picks the best model")
    class_weights: Literal["balanced"] | dict[Word, Positive] | None = key(
        None, "`balanced`, or a weight for each name, as in `{spam: 5}`"
    )
    multi_label: bool | None = key(
        None, "a row may have any number of classes; unset, from the data"
    )
    min_probability: Annotated[float, Field(gt=0, lt=1)] = key(
        0.5, "with several labels, a class is predicted above this; calibrating tunes the default"
    )

    @property
    def output_meaning(self) -> object:
        return self.multi_label, set(self.labels)

    def to_hf_config(self) -> dict[str, Any]:
        problem_type = MULTI_LABEL if self.multi_label else "single_label_classification"
        return super().to_hf_config() | {"problem_type": problem_type}

    def keys_from_hf_config(
        self, labels: list[str], multi_label: bool, cross_encoder: bool
    ) -> dict[str, Any]:
        keys = super().keys_from_hf_config(labels, multi_label, cross_encoder)
        return keys | {"multi_label": multi_label}


NumberMetrics: TypeAlias = Annotated[
    list[Literal["pearson", "spearman", "rmse", "mae", "loss"]], _NOT_EMPTY, ONE_OR_A_LIST
]


class NumberSettings(TextSettings):
    label_type: ClassVar[LabelTypeName] = "number"
    center: float | None = key(None, "the model learns (target - center) / spread; unset, the mean")
    spread: Positive | None = key(None, "unset, the targets' deviation")

    @property
    def target_scale(self) -> tuple[float, float]:
        return self.center or 0, self.spread or 1

    @property
    def output_meaning(self) -> object:
        return self.center, self.spread

    def to_hf_config(self) -> dict[str, Any]:
        return {"id2label": {0: "value"}, "label2id": {"value": 0}, "problem_type": "regression"}


class RegressSettings(NumberSettings):
    name: Literal["regress"] = "regress"
    metrics: NumberMetrics = ["rmse"]


class SimilaritySettings(NumberSettings):
    name: Literal["similarity"] = "similarity"
    metrics: NumberMetrics = ["pearson", "spearman"]
    pair: Literal[True] = True
    symmetric: bool = True


class ChoiceSettings(RowSettings):
    head: ClassVar[HeadKind] = "choice"
    label_type: ClassVar[LabelTypeName] = "choice"
    name: Literal["choice"] = "choice"
    metrics: Annotated[list[Literal["accuracy", "loss"]], _NOT_EMPTY, ONE_OR_A_LIST] = ["accuracy"]
    first_choice: Literal[0, 1] | None = key(
        None, "the number of the first choice; unset, from the data"
    )


class TagSettings(NamedLabels):
    head: ClassVar[HeadKind] = "token"
    label_type: ClassVar[LabelTypeName] = "tags"
    per_word: ClassVar[bool] = True
    name: Literal["tag"] = "tag"
    metrics: Annotated[list[Literal["f1", "accuracy", "loss"]], _NOT_EMPTY, ONE_OR_A_LIST] = ["f1"]


RowTask: TypeAlias = (
    ClassifySettings | SimilaritySettings | RegressSettings | ChoiceSettings | TagSettings
)
TaskSettings: TypeAlias = (
    CausalLMSettings
    | MaskedLMSettings
    | NextSentenceSettings
    | PermutationLMSettings
    | SquadSettings
    | Squad2Settings
    | RowTask
)
TASK_SETTINGS: dict[str, type[TaskSettings]] = {
    settings().name: settings for settings in get_args(TaskSettings)
}

# Each is a shipped recipe over one of those tasks, and can be named wherever a task can.
GLUE = ("cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte", "wnli")
BENCHMARKS = (*GLUE, "swag", "race", "story-cloze", "codah")
TASK_NAMES = (*TASK_SETTINGS, *BENCHMARKS)
