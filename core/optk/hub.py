"""Fetching a model or a data set from the Hugging Face Hub, or from its local cache."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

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
        if cached := _cached(name, kind):
            return cached
        raise InputError(_explain(name, error, remedy)) from error

    files = choose([sibling.rfilename for sibling in getattr(info, "siblings", None) or []])
    if not files:
        raise InputError(f"{name} on the hub holds no files that optk can read. {remedy}")
    for done, file in enumerate(files):
        yield Progress(f"Fetching {name}", done, len(files))
        try:
            path = huggingface_hub.hf_hub_download(name, file, repo_type=kind)
        except Exception as error:
            raise InputError(_explain(name, error, remedy)) from error
    yield Progress(f"Fetching {name}", len(files), len(files))
    return Path(path).parents[file.count("/")]


def _cached(name: str, kind: str) -> Path | None:
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(name, repo_type=kind, local_files_only=True)
    except (OSError, ValueError):
        return None
    return Path(folder)


def _explain(name: str, error: Exception, remedy: str) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        cause = f"HTTP {status}: it is misspelt, private or not served here"
    else:
        cause = str(error).partition("\n")[0] or type(error).__name__
    return f"{name} is no local path, and the Hugging Face Hub did not give it ({cause}). {remedy}"
