"""Fetching a model or a data set from the Hugging Face Hub, or from its local cache."""

import io
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, Literal

from optk.errors import InputError
from optk.events import Job, Progress

PATIENCE_SECONDS = 5


def fetch(
    name: str,
    kind: Literal["model", "dataset"],
    choose: Callable[[list[str]], list[str]],
    remedy: str,
) -> Job[Path]:
    """The local folder of a repository, holding the files that `choose` picks from its list."""
    import huggingface_hub

    try:
        # One request without retries: the download functions retry a silent hub for minutes.
        info = huggingface_hub.HfApi().repo_info(name, repo_type=kind, timeout=PATIENCE_SECONDS)
    except Exception as error:  # the client's HTTP library, and so its errors, differ by version
        for cached in _cached(name, kind):
            if choose([str(path.relative_to(cached)) for path in cached.rglob("*")]):
                return cached
        raise InputError(_explain(name, error, remedy)) from error

    files = choose([sibling.rfilename for sibling in getattr(info, "siblings", None) or []])
    if not files:
        raise InputError(f"{name} on the hub holds no files that optk can read. {remedy}")
    try:
        for file in files:
            path = yield from _download(name, kind, file)
    except Exception as error:
        raise InputError(_explain(name, error, remedy)) from error
    return path.parents[file.count("/")]


def load_splits(name: str, config: str | None, remedy: str) -> Any:
    """A data set as `datasets` loads it: from its own cache, if the hub does not serve it."""
    import datasets
    from huggingface_hub import HfApi

    datasets.disable_progress_bars()
    refusal, offline = None, datasets.config.HF_HUB_OFFLINE
    try:
        if not offline and not Path(name).is_dir():
            HfApi().dataset_info(name, timeout=PATIENCE_SECONDS)
    except Exception as error:
        refusal, datasets.config.HF_HUB_OFFLINE = error, True
    try:
        return datasets.load_dataset(name, config)
    except Exception as error:
        raise InputError(_explain(name, refusal or error, remedy)) from error
    finally:
        datasets.config.HF_HUB_OFFLINE = offline


def _download(name: str, kind: str, file: str) -> Job[Path]:
    """On a thread, so that this one can report the bytes that the client counts."""
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    bars: list[Any] = []
    outcome: Future[str] = Future()

    class SilentBar(tqdm):  # type: ignore[misc]
        def __init__(self, name: object = None, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})
            bars.append(self)

    def download() -> None:
        try:
            outcome.set_result(hf_hub_download(name, file, repo_type=kind, tqdm_class=SilentBar))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=download, daemon=True).start()
    phase = f"Fetching {name}/{file}"
    while wait([outcome], timeout=0.25).not_done:
        # Xet has a second bar, for bytes received, which runs ahead of those written.
        total, done = bars[0].total if bars else None, int(max((bar.n for bar in bars), default=0))
        yield Progress(phase, min(done, total - 1) if total else done, total)
    yield Progress(phase, 1, 1)
    return Path(outcome.result())


def _cached(name: str, kind: str) -> list[Path]:
    """Its snapshots, the current one first. That may hold a newer commit's settings alone."""
    import huggingface_hub

    try:
        # Ask for no file: the client refuses a snapshot that lacks any that were asked for.
        folder = huggingface_hub.snapshot_download(
            name, repo_type=kind, local_files_only=True, ignore_patterns="*"
        )
    except (OSError, ValueError):
        return []
    return [
        Path(folder),
        *sorted(Path(folder).parent.iterdir(), key=os.path.getmtime, reverse=True),
    ]


def _explain(name: str, error: Exception, remedy: str) -> str:
    response = getattr(error, "response", getattr(error.__cause__, "response", None))
    status = getattr(response, "status_code", None)
    if status in (401, 403, 404):
        cause = f"HTTP {status}: misspelt, not served, or private or gated, which needs HF_TOKEN"
    else:
        cause = str(error).partition("\n")[0] or type(error).__name__
    return f"Could not get {name} from the Hugging Face Hub ({cause}). {remedy}"
