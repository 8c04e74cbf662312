"""Settings for a whole process, which a library must not make on import."""

import ctypes
import io
import os
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def prepare_process() -> None:
    # The hub client's own bars and warnings would break into the display.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks for huge pages
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path that the locale cannot spell
        sys.stdout.reconfigure(errors="backslashreplace")
    if platform.libc_ver()[0] == "glibc":
        # glibc returns each large tensor to the kernel, and the next step pays the page faults.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
