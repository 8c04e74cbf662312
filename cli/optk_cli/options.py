"""Turning the arguments of `pretrain` and `finetune` into a recipe's name and its overrides."""

from pathlib import Path

from optk.errors import InputError
from optk.recipe import shipped_recipes
from optk.recipe.keys import Keys
from optk.recipe.loading import parse_setting
from optk.recipe.schema import ModelSettings


def one_recipe(arguments: list[str] | None) -> str | None:
    """Return the recipe argument, if there is one, and refuse data files in its place.

    They turn up there when the shell expands an unquoted glob after --data.
    """
    for index, name in enumerate(arguments or []):
        path = Path(name)
        is_recipe = name in (*shipped_recipes(), "glue") or path.suffix.lower() in (".yaml", ".yml")
        if index > 0 or (path.exists() and not is_recipe):
            raise InputError(
                f"{name} stands where one recipe, a shipped name or a .yaml file, is expected. "
                "Give data with --data, once for each path, and put a glob in quotes."
            )
    return arguments[0] if arguments else None


def as_overrides(
    task: str | None,
    model: str | None,
    data: list[str] | None,
    dev: list[str] | None,
    settings: list[str] | None,
) -> list[Keys]:
    """Return layers of recipe keys: one for the named options, then one for every --set."""
    given = {"task.name": task and task.lower(), "data.train": data, "data.dev": dev}
    keys: Keys = {key: value for key, value in given.items() if value is not None}
    if model is not None:  # the model's shape and tokenizer replace the recipe's
        keys |= {f"model.{key}": None for key in ModelSettings.FROM_SCRATCH}
        keys |= {"model.name": model, "model.pretrained": True, "tokenizer.path": None}
    return [keys, *map(parse_setting, settings or [])]


def prepare_new_file(out: Path | None) -> None:
    """Refuse an output file that already exists, and create its folder."""
    if out and out.exists():
        raise InputError(f"{out} exists. Remove it, or give --out another name.")
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
