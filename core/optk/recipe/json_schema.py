"""A JSON Schema of recipes as people type them: any key may be left to `extends`."""

import re
from collections.abc import Iterator
from typing import Any

from optk.recipe.keys import KINDS
from optk.recipe.loading import shipped_recipes
from optk.recipe.optimizers import IMPORT_PATH, OPTIMIZERS
from optk.recipe.schema import Recipe
from optk.recipe.tasks import TASK_NAMES

_ONE_VALUE = {"type": ["string", "number", "boolean", "null"]}


def json_schema() -> dict[str, Any]:
    extends = {"type": "string", "description": "a shipped recipe, or a file beside this one"}
    seed = Recipe.model_json_schema()["properties"]["seed"]
    top = {"extends": extends | {"examples": list(shipped_recipes())}, "seed": seed}
    sections: dict[str, Any] = {}
    for section, kinds in KINDS.items():
        forms: dict[str, list[dict[str, Any]]] = {}
        for kind in kinds:
            for name, form in kind.model_json_schema()["properties"].items():
                forms.setdefault(name, []).append(form)
        sections[section] = _section({name: _either(each) for name, each in forms.items()})
    for name in [name for name in sections if "." in name]:  # an extra, which may be on or off
        outer, inner = name.split(".")
        meaning = sections[outer]["properties"][inner]["description"]
        switch = {"type": ["object", "boolean", "null"], "description": meaning}
        own = {inner: sections.pop(name) | switch}
        sections[outer] = _section(sections[outer]["properties"] | own)
    task = sections["task"]["properties"]
    task["name"] = {"enum": list(TASK_NAMES), "description": task["name"]["description"]}
    rule = [{"enum": list(OPTIMIZERS)}, {"type": "string", "pattern": f"^{IMPORT_PATH.pattern}$"}]
    sections["optimizer"]["properties"]["name"]["anyOf"] = rule
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "optk recipe"}
    return dialect | _section(top | sections)


def _section(keys: dict[str, Any]) -> dict[str, Any]:
    """A key may also be written with dots, as in `train.steps: 5`."""
    dotted = {f"^{re.escape(key)}$": form for key, form in _dotted(keys) if "." in key}
    own = {"properties": keys} | ({"patternProperties": dotted} if dotted else {})
    return {"type": ["object", "null"], **own, "additionalProperties": False}


def _dotted(keys: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, form in keys.items():
        yield name, form
        yield from ((f"{name}.{k}", inner) for k, inner in _dotted(form.get("properties", {})))


def _either(forms: list[dict[str, Any]]) -> dict[str, Any]:
    """One key, as each of the tasks that have it takes it."""
    taken = []
    for form in forms:
        for own in form.get("anyOf", [form]):
            bare = {k: v for k, v in own.items() if k not in ("title", "default", "description")}
            if bare == {"minLength": 1, "type": "string"}:  # a name may look like a number
                bare = {"type": ["string", "number"]}
            if bare.get("items", {}).get("type") == "string":  # and a list may be one name
                item = bare["items"] if "enum" in bare["items"] else _ONE_VALUE
                taken += [item, bare | {"items": item}]
            else:
                taken.append(bare)
    meaning = next(form["description"] for form in forms if "description" in form)
    defaults = [form["default"] for form in forms if "default" in form]
    usual = {"default": defaults[0]} if defaults == defaults[:1] * len(forms) != [] else {}
    distinct = [form for number, form in enumerate(taken) if form not in taken[:number]]
    return {"description": meaning, **usual, "anyOf": distinct}
