"""Running one command: its display, its output, and its exit code."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console

from optk.errors import InputError, RunError
from optk_cli.display import Display, plain
from optk_cli.process import Stopped


@contextmanager
def command() -> Iterator[Display]:
    """Turn each expected failure into one message and its exit code."""
    display = Display(Console(stderr=True, highlight=False))
    try:
        yield display
        return
    except InputError as error:
        message, code = str(error), 2
    except RunError as error:
        message, code = str(error), 1
    except Stopped as stop:
        message, code = f"Stopped.{_how_to_resume(display)}", 128 + stop.number
    except OSError as error:
        misnamed = isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError)
        message = f"{error}.{_how_to_resume(display)}"
        code = 2 if misnamed and display.run_folder is None else 1
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "memory" not in str(error):
            raise
        message, code = "Out of memory. Lower train.token_budget, or take a smaller model.", 1
    label = plain("Error: " if code < 128 else "", "bold red")
    display.console.print(label, plain(message), sep="", soft_wrap=True)
    raise typer.Exit(code)


def _how_to_resume(display: Display) -> str:
    if display.run_folder is None:
        return ""
    return f" To go on from the last checkpoint: optk resume {shlex.quote(str(display.run_folder))}"
