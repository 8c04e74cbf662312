"""Writes the table of keys in recipes.md from the recipe's JSON Schema."""

import re
from pathlib import Path

from optk.recipe import yaml_text
from optk.recipe.json_schema import json_schema
from optk.recipe.optimizers import OptimizerSettings
from optk.recipe.tasks import TASK_SETTINGS

PAGE = Path(__file__).with_name("recipes.md")


def rows(section, prefix=""):
    for name, key in section["properties"].items():
        if "description" in key and name != "extends":
            default = (
                getattr(OptimizerSettings(), name) if prefix == "optimizer." else key.get("default")
            )
            shown = "" if default in (None, [], {}) else f"`{yaml_text.inline(default)}`"
            if "default" not in key:
                shown = (
                    "off" if "properties" in key else "required" if name == "name" else "by task"
                )
            choices = [each for form in key.get("anyOf", []) for each in form.get("enum", [])]
            choices += [form["const"] for form in key.get("anyOf", []) if "const" in form]
            choices = [each for each in choices if each is not True]
            listed = ", ".join(f"`{yaml_text.inline(each)}`" for each in dict.fromkeys(choices))
            meaning = scope(prefix, name) + key["description"]
            yield f"| `{prefix}{name}` | {shown} | {meaning} | {listed} |\n"
        if "properties" in key:
            yield from rows(key, f"{prefix}{name}.")


def scope(prefix, name):
    tasks = [f"`{task}`" for task, kind in TASK_SETTINGS.items() if name in kind.model_fields]
    return f"{', '.join(tasks)}: " if prefix == "task." and len(tasks) < 5 else ""


def rewritten():
    table = "| Key | Default | Meaning | Named values |\n|---|---|---|---|\n"
    table += "".join(rows(json_schema()))
    between = re.compile(r"(<!-- keys.*?-->\n).*(<!-- end of keys)", re.DOTALL)
    return between.sub(lambda old: f"{old[1]}\n{table}\n{old[2]}", PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(rewritten(), encoding="utf-8")
