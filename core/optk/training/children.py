"""What a process does first when optk has started it to share its work."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable

import torch


def settle(threads: int, prepare: Callable[[], None] | None) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # sent to a whole job, and the parent acts
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if prepare:
        prepare()
    torch.set_num_threads(threads)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
