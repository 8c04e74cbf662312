"""Timing other processes from outside, by the clock: whole commands, or training in turns."""

import json
import signal
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

OPTK = [sys.executable, "-m", "optk_cli"]
# The Trainer gets a heap like the one that optk's command makes for itself.
PEER = [
    "env",
    "MALLOC_MMAP_MAX_=0",
    "MALLOC_TRIM_THRESHOLD_=100000000000",
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1",
    sys.executable,
    Path(__file__).with_name("peer.py"),
]


def timed(command):
    """A command's seconds, and what it printed."""
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stdout


def in_turn(sides, rounds):
    """Each side's results. Who goes first alternates."""
    results = [[] for _ in sides]
    for number in range(rounds):
        for place in range(len(sides))[:: -1 if number % 2 else 1]:
            results[place].append(sides[place]())
    return results


def spread(values, form):
    middle = f"{statistics.median(values):{form}}"
    return f"{middle} ({min(values):{form}} to {max(values):{form}})" if values[1:] else middle


def ratios(over, under):
    return [one / other for one, other in zip(over, under, strict=True)]


class Training:
    """A process that logs a line for each step, and is paused except in its turns."""

    def __init__(self, command, out):
        self.log, self.errors = out / "metrics.jsonl", out.with_suffix(".log")
        self.lines, self.read = [], 0
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(list(map(str, command)), stdout=errors, stderr=errors)

    def turn(self, steps):
        """Real tokens a second, and seconds a step. The step that a pause cut is left out."""
        self.process.send_signal(signal.SIGCONT)
        first = len(self.wait_for(len(self.wait_for(0)) + 1))
        start = time.perf_counter()
        lines = self.wait_for(first + steps)[first:]
        seconds = time.perf_counter() - start
        self.process.send_signal(signal.SIGSTOP)
        return sum(json.loads(line)["tokens"] for line in lines) / seconds, seconds / len(lines)

    def wait_for(self, count):
        while self.process.poll() is None:
            if self.log.exists() and self.log.stat().st_size > self.read:
                with self.log.open("rb") as file:
                    file.seek(self.read)
                    new = [line for line in file if line.endswith(b"\n")]
                self.lines += new
                self.read += sum(map(len, new))
            if len(self.lines) >= count:
                return self.lines
            time.sleep(0.02)
        sys.exit(self.errors.read_text())

    def end(self):
        """Its peak of resident bytes. optk saves its model before it ends."""
        peak = self.memory("VmHWM")  # wait4's figure would start from that of this process
        for each in (signal.SIGTERM, signal.SIGCONT):
            self.process.send_signal(each)
        while self.process.poll() is None:
            peak = max(peak, self.memory("VmHWM"))
            time.sleep(0.005)
        return peak

    def memory(self, name):
        """Bytes, as Linux counts them; 0 elsewhere."""
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            return 1024 * int(status.partition(f"{name}:")[2].split()[0])
        return 0
