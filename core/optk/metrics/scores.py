"""What scoring a set of predictions gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# For each metric that a run can watch.
HIGHER_IS_BETTER = {
    **dict.fromkeys(["loss", "mlm_loss", "nsp_loss", "perplexity", "rmse", "mae"], False),
    **dict.fromkeys(["accuracy", "mlm_accuracy", "nsp_accuracy", "next_token_accuracy"], True),
    **dict.fromkeys(["f1", "macro_f1", "best_f1", "exact_match", "best_exact_match"], True),
    **dict.fromkeys(["mcc", "pearson", "spearman", "permutation_accuracy"], True),
}


type Spans = list[tuple[int, int, str]]  # each one's start and end in a text, and its type


class Graded(NamedTuple):
    """One answer of a model beside the right one, both as the user would write them."""

    where: str  # the input's file and line, or its id
    inputs: dict[str, Any]  # by the names of their roles
    right: Any
    prediction: Any
    probability: float | None
    is_correct: bool | None  # None for a number, which is never exactly right
    surprise: float  # the higher, the sooner a person should look at it if it is wrong
    marks: tuple[Spans, Spans] | None = None  # the right and the predicted, in the last input


@dataclass(frozen=True)
class Scores:
    examples: int
    metrics: dict[str, float]
    predictions: Any = None  # in the JSON form that `optk score` reads
    answers: list[dict[str, Any]] = field(default_factory=list)  # in full, one for each input
    classes: dict[str, dict[str, float]] = field(default_factory=dict)  # precision, recall...
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)  # [right][predicted]
    answer_metric: str | None = None  # whose definition of F1 and exact match, for questions
    guesses: Sequence[Any] = ()  # for rows: each prediction as a label's number, as scorers take it

    def summary(self) -> dict[str, Any]:
        optional = {
            "answer_metric": self.answer_metric,
            "classes": self.classes,
            "confusion": self.confusion,
        }
        given = {name: value for name, value in optional.items() if value}
        return {"examples": self.examples, "metrics": self.metrics} | given
