"""Prepared data, kept between runs under a hash of all that went into it."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from optk.events import Job
from optk.storage import flush_to_disk

_VERSION = 1  # raise it when the same inputs would give other contents


def cache_folder() -> Path:
    if chosen := os.environ.get("OPTK_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "optk"


def cached(kind: str, inputs: object, build: Callable[[Path], Job[None]]) -> Job[Path]:
    """The folder for these inputs. If it is not there, `build` fills one that then moves in."""
    key = hashlib.sha256(json.dumps([_VERSION, inputs]).encode()).hexdigest()[:32]
    entry = cache_folder() / f"{kind}-{key}"
    if entry.is_dir():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_suffix(".lock")):
        if not entry.is_dir():
            scratch = entry.with_suffix(".partial")
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(mode=0o700)  # tokens spell out the user's text
            try:
                yield from build(scratch)
                for path in scratch.iterdir():
                    flush_to_disk(path)
                scratch.rename(entry)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    return entry
