"""Telling the training files of a data set's folder from its dev files."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from optk.data.files import find_files
from optk.errors import InputError

_WORDS = {"train": {"train", "training"}, "dev": {"dev", "valid", "validation", "val", "eval"}}


def find_split(
    names: Sequence[str], split: Literal["train", "dev"], kinds: Collection[str], needed: bool
) -> list[Path]:
    """The files named outright, and in each folder, those whose path says `split`."""
    found = []
    for name in names:
        files, _ = find_files([name], kinds)
        if not Path(name).is_dir():
            found += files
            continue
        chosen = [file for file in files if _words(file.relative_to(name)) & _WORDS[split]]
        if not chosen and needed and len(files) == 1:
            other = _WORDS["dev" if split == "train" else "train"]
            chosen = [file for file in files if not _words(file.relative_to(name)) & other]
        listed = ", ".join(str(file.relative_to(name)) for file in (chosen or files)[:8])
        if not chosen and needed:
            raise InputError(f"{name} holds no file named '{split}'. Name one of: {listed}.")
        if len({re.sub(r"\d{3,}", "", str(file)) for file in chosen}) > 1:  # other than shards
            raise InputError(f"{name} holds several {split} files: {listed}. Name the one to use.")
        found += chosen
    return found


def _words(path: Path) -> set[str]:
    return set(re.findall(r"[a-z]+", str(path).lower()))
