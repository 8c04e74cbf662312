"""What a model scores that ignores its input. A variant must do better to get a rank."""

from collections.abc import Mapping
from dataclasses import dataclass

from optk.metrics.chance import LOSS_MARGIN
from optk.metrics.scores import HIGHER_IS_BETTER
from optk.tasks.task import Splits


@dataclass(frozen=True)
class ChanceLevel:
    """Thresholds for the loss and for a score, of which passing either is enough.

    A fine-tuned model may be overconfident, with a bad loss and good answers.
    """

    name: str
    thresholds: Mapping[str, float]  # by metric

    def beaten_by(self, metrics: Mapping[str, float | None]) -> bool:
        return any(
            value > threshold if HIGHER_IS_BETTER[name] else value < threshold
            for name, threshold in self.thresholds.items()
            if (value := metrics.get(name)) is not None
        )


def find_chance_level(splits: Splits) -> ChanceLevel | None:
    """None if the dev set cannot tell, as when all of its rows have one label."""
    if splits.unigram_loss is not None:
        loss = LOSS_MARGIN * splits.unigram_loss
        return ChanceLevel("token counts", {"loss": loss, "mlm_loss": loss})
    thresholds = splits.dev.baseline() if splits.dev is not None else None
    return ChanceLevel("guessing", thresholds) if thresholds else None
