"""The sentences below a comparison's tables: who won, and how to read the figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from optk.compare.candidate import Candidate
from optk.compare.lengths import verdict_on_lengths
from optk.compare.ranking import Standing
from optk.report.page import format_metric
from optk.run.plan import Plan

_LONG_RUN = 10**8  # tokens; a shorter pretraining comparison gets a warning
_SIMILAR_TOKENS = 0.9  # below this ratio, two variants' token counts are reported as unequal


def notes(results: Mapping[str, Any], candidate: Candidate, plan: Plan) -> Iterator[str]:
    """The verdict comes first. `candidate` is any one, since all have the same budget."""
    standings = results["ranking"]
    yield _verdict(results)
    unlearned = [row["name"] for row in standings if row["status"] == "did not learn"]
    if candidate.chance and unlearned:
        yield f"Hardly better than {candidate.chance.name}, so not ranked: {', '.join(unlearned)}."
    if results["lengths"]:
        yield verdict_on_lengths(results["lengths"])
    yield from _on_scores(results, candidate)
    yield from _on_speed(results)
    yield from _on_search(standings)
    yield from _on_tokens(standings, plan)


def _verdict(results: Mapping[str, Any]) -> str:
    first, tied = results["ranking"][0], results["tied"]
    fallback = f"winner.yaml holds {first['name']}, which has the best mean."
    if tied:
        return f"A tie between {', '.join(tied[:-1])} and {tied[-1]}. {fallback}"
    if results["winner"]:
        return f"Winner: {results['winner']}."
    if first["score"] is None:
        return "No winner: every variant diverged."
    return f"No winner: no variant learned. Try more steps or data. {fallback}"


def _on_scores(results: Mapping[str, Any], candidate: Candidate) -> Iterator[str]:
    budget = (
        f"Each variant was tuned in up to {candidate.trials} trial(s), then run on "
        f"{candidate.seeds} fresh seed(s)."
    )
    if candidate.seeds == 1:
        yield f"{budget} One seed shows no spread, so any difference may be chance."
    else:
        yield f"{budget} ± is their standard deviation, and [ ] a 95% interval from paired seeds."
        yield (
            "The gap is to the best variant of the same rank, or else of the rank above. = marks a "
            "tie: that interval holds 0. More seeds is a rough count of those that would settle it."
        )
    if results["answer_metric"]:
        yield f"Answers are scored by the metric of {results['answer_metric']}."


def _on_speed(results: Mapping[str, Any]) -> Iterator[str]:
    metric, baseline, standings = results["metric"], results["baseline"], results["ranking"]
    if results["target"] is None:
        return
    goal = f"{metric} {format_metric(metric, results['target'])}"
    yield f"Steps and seconds are those to reach {goal}, the median variant's final score."
    compared = [row for row in standings if row["difference"] is not None]
    if any(row["name"] == baseline and row["rank"] is None for row in standings):
        yield f"The baseline {baseline} has no rank. For speed-ups, name another with --baseline."
    if any(row["speedup_steps"] for row in compared):
        yield (
            f"A speed-up is how many times sooner than {baseline} a variant reaches the worse of "
            "their two final scores."
        )
    if untimed := [row["name"] for row in compared if row["speedup_steps"] is None]:
        yield (
            f"No speed-up for {', '.join(untimed)}: a run met the target by its first evaluation. "
            "A lower train.eval_every may show one."
        )


def _on_search(standings: Sequence[Standing]) -> Iterator[str]:
    if any(row["edges"] for row in standings):
        yield (
            "* is at the edge of the values tried, and a setting in ( ) was never varied. More "
            "--trials may find better ones."
        )
    for key, what in (
        ("diverged_trials", "diverged"),
        ("pruned_trials", "fell far behind their variant's best"),
    ):
        if counts := [f"{row['name']} {row[key]}" for row in standings if row[key]]:
            yield f"Trials that {what}, and were ended early: {', '.join(counts)}."


def _on_tokens(standings: Sequence[Standing], plan: Plan) -> Iterator[str]:
    if plan.splits.unigram_loss is not None:
        yield f"Token counts alone give a loss of {plan.splits.unigram_loss:.4f}."
    tokens = max(standing["tokens"] for standing in standings)
    ranked_tokens = [standing["tokens"] for standing in standings if standing["rank"]]
    if min(ranked_tokens, default=tokens) < _SIMILAR_TOKENS * tokens:
        seen = ", ".join(f"{standing['name']} {standing['tokens']:,.0f}" for standing in standings)
        yield f"The variants did not train on equally many tokens: {seen}."
    if plan.recipe.task.pretraining and tokens < _LONG_RUN:
        yield (
            f"These runs are short: at most {tokens:,.0f} tokens, for {plan.parameters:,} "
            "parameters. They show which variant starts fastest here, and little more. A longer "
            "run or a larger model often ranks them differently, and needs other learning rates."
        )
