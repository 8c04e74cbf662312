"""model/README.md: a model card for the Hugging Face Hub. It names no path and no training row."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import xxhash

from optk.recipe import Recipe, yaml_text
from optk.recipe.presets import PRESETS
from optk.report.page import format_metric
from optk.storage import user_path, write_text

# For each kind of head: the hub's tag, and the arguments of an example call of `Model.predict`.
_USES = {
    "sequence": ("text-classification", '"Your text."'),
    "token": ("token-classification", '"Your text."'),
    "span": ("question-answering", 'question="Who wrote it?", context="Ada wrote it."'),
    "choice": ("multiple-choice", '"Your question?", choices=["One.", "Another."]'),
    "masked_lm": ("fill-mask", '"Paris is in [MASK]."'),
    "next_sentence": ("fill-mask", '"Paris is in [MASK]."'),
    "causal_lm": ("text-generation", '"Once upon a time"'),
}
_SEAL = "\n<!-- Written by optk, which leaves this file alone once it is edited. "


def write_card(model: Path, recipe: Recipe, summary: Mapping[str, Any]) -> None:
    path, text = model / "README.md", "\n".join(_lines(recipe, summary))
    old = path.read_text("utf-8", "replace") if path.exists() else None
    if old is None or old == _sealed(old.rpartition(_SEAL)[0]):
        write_text(path, _sealed(text))


def _sealed(text: str) -> str:
    return f"{text}{_SEAL}{xxhash.xxh32(text.encode()).hexdigest()} -->\n"


def _lines(recipe: Recipe, summary: Mapping[str, Any]) -> Iterator[str]:
    (tag, example), base = _USES[recipe.task.head], _published_base(recipe)
    metadata = {"library_name": "transformers", "pipeline_tag": tag, "tags": ["optk"]}
    yield f"---\n{yaml_text.dump(metadata | ({'base_model': base} if base else {}))}---\n"
    yield f"# A model for {tag.replace('-', ' ')}\n"
    start = (
        f"`{base}`" if base else "an unpublished model" if recipe.model.pretrained else "scratch"
    )
    yield (
        f"It has {summary['parameters']:,} parameters. optk trained it from {start} for the task "
        f"`{recipe.title}`, on {summary['examples']:,} examples of up to "
        f"{recipe.data.max_length} tokens.\n"
    )
    if recipe.data.keep_end:
        yield (
            "Of a longer text, it reads the first quarter of that length and the last three "
            "quarters. optk cuts texts so; a tokenizer alone keeps only the start.\n"
        )
    if labels := recipe.task.label_names:
        # As one line of JSON in a code block, no label can be taken for Markdown or HTML.
        yield f"## Labels\n\n```json\n{json.dumps(labels, ensure_ascii=False)}\n```\n"
    if summary["metrics"]:
        yield from _scores(summary)
    if getattr(recipe.task, "pair", None):
        example += ', pair="Your second text."'
    call = '"".join(model.generate({}))' if tag == "text-generation" else "model.predict({})"
    yield "## Use\n\n```python\nimport optk\n"
    yield 'model = optk.load_model("THIS_MODEL")  # its folder, or its name on the hub'
    yield f"print({call.format(example)})\n```\n"


def _scores(summary: Mapping[str, Any]) -> Iterator[str]:
    seen = ", which it also trained on" if summary.get("scored_on") == "training data" else ""
    yield f"## Scores\n\nOn {summary['data']['dev']['examples']:,} dev examples{seen}.\n"
    yield "| Metric | Score |\n|---|---|"
    yield from (f"| {name} | {format_metric(name, x)} |" for name, x in summary["metrics"].items())
    yield ""
    if comparison := summary.get("comparison"):
        name = comparison["metric"]
        low, high = (format_metric(name, bound) for bound in comparison["interval"])
        others = (
            f" {k} scores {format_metric(name, x)}." for k, x in comparison["baselines"].items()
        )
        others = (sentence.replace(" majority", " The majority answer") for sentence in others)
        yield f"The 95% interval of {name} is {low} to {high}.{''.join(others)}\n"


def _published_base(recipe: Recipe) -> str | None:
    name = recipe.model.name
    if not recipe.model.pretrained:
        return None
    if name in PRESETS:
        return PRESETS[name].published
    path = user_path(name)  # a run stores a local model's path as an absolute one
    return None if path.is_absolute() or path.exists() else name
