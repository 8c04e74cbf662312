"""What a comparison is asked to do: its variants, their budget, and the run lengths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from optk.compare.variants import Variant
from optk.recipe import Recipe, revise
from optk.recipe.keys import Keys


@dataclass(frozen=True)
class Study:
    recipe: Recipe  # the base that all variants are derived from
    variants: Sequence[Variant]
    trials: int
    seeds: int
    baseline: str  # the name of the variant that the others are measured against
    lengths: Sequence[float] = ()  # more run lengths to compare at, as multiples of the recipe's

    def revised(self, keys: Keys) -> "Study":
        variants = [variant.revised(keys) for variant in self.variants]
        return replace(self, recipe=revise(self.recipe, keys), variants=variants)

    @property
    def variants_at_all_lengths(self) -> list[Variant]:
        """Those at the recipe's own length come first."""
        lengths = dict.fromkeys([1, *self.lengths])
        return [variant.at_length(length) for length in lengths for variant in self.variants]

    @property
    def runs(self) -> int:
        return len(self.variants) * len({1, *self.lengths}) * (self.trials + self.seeds)
