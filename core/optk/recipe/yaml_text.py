"""YAML as people mean it: `5e-5` is a number, `no` is a word, and a key stands once."""

import re
from collections.abc import Hashable
from typing import Any

import yaml

from optk.errors import InputError

LARGEST, _MOST_VALUES, _DEEPEST = 5_000_000, 100_000, 20  # room for long lists of files or labels
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?[0-9]+[eE][-+]?[0-9]+",
}
_RESOLVERS: dict[str | None, list[tuple[str, re.Pattern[str]]]] = {
    None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({form})$")) for tag, form in _SCALARS.items()]
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = _RESOLVERS

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key '{key.value}' is given twice; keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers = _RESOLVERS


def parse(text: str | bytes, source: str) -> Any:
    if len(text) > LARGEST:
        raise InputError(f"{source} is over {LARGEST // 10**6} MB, so it is not a recipe.")
    try:
        _check_size(text, source)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = ". Indent with spaces, and put a path or a glob in 'single quotes'."
        hint *= isinstance(error, yaml.scanner.ScannerError)
        raise InputError(f"{source}{line}: {error.problem}{hint}") from error
    except InputError:
        raise
    except Exception as error:  # a wrong value under a tag such as !!bool may raise any type
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source} is not YAML in UTF-8 or UTF-16: {cause}") from error


def _check_size(text: str | bytes, source: str) -> None:
    """With each alias spelt out, since a few lines of them can stand for billions of values."""
    values, anchored = 0, {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            anchored[event.anchor] = _MOST_VALUES  # an alias within it would never end
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = values - before
        elif isinstance(event, yaml.NodeEvent):
            values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if values > _MOST_VALUES:
            raise InputError(f"{source} holds over {_MOST_VALUES:,} values, counting its aliases.")
        if len(opened) > _DEEPEST:
            raise InputError(f"{source} is nested over {_DEEPEST} levels deep.")


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def inline(value: Any) -> str:
    """A value as it is typed on a command line."""
    text: str = yaml.dump(
        [value], Dumper=_Dumper, default_flow_style=True, allow_unicode=True, width=10**6
    )
    return text.strip()[1:-1]
