"""Showing a job's events: progress bars in a terminal, and an occasional plain line elsewhere."""

import io
import re
import sys
import threading
import time
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

from rich import box
from rich.console import Console, RenderableType
from rich.progress import BarColumn, TaskID, TextColumn
from rich.progress import Progress as Bars
from rich.table import Column, Table
from rich.text import Text

from optk.events import (
    Evaluated,
    Event,
    Job,
    Note,
    Progress,
    Saved,
    Started,
    Stepped,
    Tried,
    finish,
)
from optk.report.page import format_metric
from optk_cli.streams import check_output_is_read

# Terminal control codes, bidirectional overrides and lone surrogates.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PLAIN_SECONDS = 15  # between progress lines, when the output is not a terminal
_SMOOTHING = 0.9  # the decay of the moving averages of loss and speed


def plain(text: object, style: str = "") -> Text:
    """Make text from a user's file safe to print: no markup, and control codes escaped."""
    return Text(_CONTROL.sub(lambda code: ascii(code[0])[1:-1], str(text)), style=style)


class SafeOutput(io.StringIO):
    """Standard output, with control codes escaped if it is a terminal."""

    def write(self, text: str) -> int:
        written = sys.stdout.write(plain(text).plain if sys.stdout.isatty() else text)
        check_output_is_read()
        return written

    def writelines(self, lines: Iterable[str]) -> None:  # type: ignore[override]
        self.write("".join(lines))

    def flush(self) -> None:
        sys.stdout.flush()
        check_output_is_read()


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class _TrialBars(Bars):
    """Progress bars, below a table of a comparison's trials so far."""

    rows: dict[str, tuple[str, ...]] | None = None

    def get_renderables(self) -> Iterable[RenderableType]:
        if self.rows:
            table = Table("variant", "trials", "best so far", "fresh seeds", box=box.SIMPLE_HEAD)
            for name, cells in list(self.rows.items()):
                table.add_row(*map(plain, (name, *cells)))
            yield table
        yield from super().get_renderables()


class Display:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.run_folder: Path | None = None
        self.saved_step = 0
        self.nproc = 1
        self.stop = threading.Event()  # when it is set, training saves a checkpoint and ends
        self._bars = _TrialBars(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None, table_column=Column(ratio=1, min_width=5)),
            TextColumn("{task.fields[detail]}", markup=False, table_column=Column(overflow="fold")),
            console=console,
            transient=True,
            expand=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._phases: dict[str, tuple[TaskID, float]] = {}
        self._shown_notes: set[str] = set()
        self._printed_at = time.monotonic()
        self._total_weight = self._loss = self._tokens = self._seconds = 0.0

    def follow[Result](self, job: Job[Result], bars: bool = True) -> Result:
        """Run a job while showing its events, and return its result."""
        bars = bars and self.console.is_interactive
        if bars:
            self._bars.start()
        try:
            return finish(job, self._show)
        finally:
            job.close()
            if bars:
                self._bars.stop()

    def _show(self, event: Event) -> None:
        match event:
            case Note(text) if text not in self._shown_notes:
                self._shown_notes.add(text)
                self._print(text)
            case Started(folder):
                self.run_folder, self.saved_step = folder, 0
                self._total_weight = self._loss = self._tokens = self._seconds = 0.0
                self._print(f"Writing to {folder}")
                self._bar("Training", 0, None, "")
            case Progress(phase, done, total):
                detail = f"{done:,}" if done else ""
                if total:
                    detail = f"{done / total:.0%}"
                if total and done and phase in self._phases:
                    spent = time.monotonic() - self._phases[phase][1]
                    detail += f"  {duration(spent * (total - done) / done)} left"
                self._bar(phase, done, total, detail)
            case Stepped():
                self._bar("Training", event.step, event.steps, self._describe(event))
            case Tried():
                self._show_trial(event)
            case Saved(step):
                self.saved_step = step
            case Evaluated(step, metrics):
                scores = "  ".join(
                    f"{name} {format_metric(name, value)}" for name, value in metrics.items()
                )
                self._print(f"Step {step:,}, dev:  {scores}")

    def _show_trial(self, trial: Tried) -> None:
        failure = "pruned" if trial.pruned else "diverged"
        value = failure if trial.value is None else format_metric(trial.metric, trial.value)
        summary = f"{value} at learning rate {trial.lr:.3g}, warm-up {trial.warmup:.0%}"
        summary += "".join(f", {name} {number:g}" for name, number in trial.settings.items())
        rows = self._bars.rows = self._bars.rows or {}
        history, best, seeds = rows.get(trial.variant, ("", "", ""))
        if trial.fresh_seed is None:
            history += "x" if trial.value is None else "o"
        else:
            seeds = f"{seeds} {value}".strip()
            summary += f", seed {trial.fresh_seed}"
        if trial.best:
            best = summary
        rows[trial.variant] = history, best, seeds
        if not self.console.is_interactive:
            self._printed_at = time.monotonic()
            metric = "" if trial.value is None else f"{trial.metric} "
            self._print(f"{trial.variant}: {metric}{summary}")

    def _describe(self, event: Stepped) -> str:
        """Describe a step. Loss and speed are moving averages, since single steps are noisy."""
        if not event.skipped:
            self._total_weight = _SMOOTHING * self._total_weight + 1
            self._loss += (event.loss - self._loss) / self._total_weight
            self._tokens += (event.tokens - self._tokens) / self._total_weight
            self._seconds += (event.seconds - self._seconds) / self._total_weight
        speed = self._tokens / self._seconds if self._seconds else 0
        return (
            f"{event.step:,}/{event.steps:,}  loss {self._loss:.3f}  lr {event.lr:.1e}  "
            f"{speed:,.0f} tok/s  {duration((event.steps - event.step) * self._seconds)} left"
        )

    def _bar(self, phase: str, done: int, total: int | None, detail: str) -> None:
        now = time.monotonic()
        if phase not in self._phases:
            self._phases[phase] = (
                self._bars.add_task(plain(phase).plain, total=total, detail=""),
                now,
            )
        bar, began = self._phases[phase]
        quiet_seconds = now - max(began, self._printed_at)
        self._bars.update(bar, completed=done, total=total, detail=detail)
        if done == total:
            self._bars.remove_task(bar)
            del self._phases[phase]
        elif not self.console.is_interactive and quiet_seconds > _PLAIN_SECONDS and detail:
            self._printed_at = now
            self._print(f"{phase}  {detail}")

    def _print(self, text: str) -> None:
        self.console.print(plain(text), soft_wrap=not self.console.is_terminal)
