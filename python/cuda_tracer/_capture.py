"""Capture windows, through the libtracer.so that this process was started with."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Iterator


@functools.lru_cache(maxsize=None)
def _library() -> ctypes.CDLL | None:
    # The driver loads this one only when CUDA starts, and a window may open before that.
    injected = os.environ.get("CUDA_INJECTION64_PATH", "")
    if os.path.basename(injected) == "libtracer.so":
        with contextlib.suppress(OSError):
            return ctypes.CDLL(injected)
    process = ctypes.CDLL(None)
    return process if hasattr(process, "tracer_start") else None


class _Windows:
    """Counts the open blocks of all threads, since a process has one window."""

    def __init__(self) -> None:
        self.open = 0
        self.renew_lock()
        # A thread that holds it during a fork does not exist in the child.
        os.register_at_fork(after_in_child=self.renew_lock)

    def renew_lock(self) -> None:
        self.lock = threading.RLock()

    def enter(self, library: ctypes.CDLL) -> bool:
        with self.lock:
            self.open += 1
            return bool(library.tracer_start() == 0)

    def leave(self, library: ctypes.CDLL) -> None:
        with self.lock:
            self.open -= 1
            if self.open == 0:
                library.tracer_stop()


_WINDOWS = _Windows()


def is_traced() -> bool:
    """Whether this process was started under `tracer run`, or otherwise with libtracer.so."""
    return _library() is not None


@contextlib.contextmanager
def capture() -> Iterator[bool]:
    """Records the block, or as a decorator the function. Run under `tracer run --start api`.

    Blocks may nest and overlap, on any threads: recording stops when the last one ends. Work that
    was launched inside is recorded when it finishes, so there is no need to synchronise.

    It gives True if the tracer is loaded and has not failed so far, even before CUDA starts or with
    no driver. In a process that is not traced it does nothing, so it can stay in the program. If
    tracing has failed, one line on stderr has said why.
    """
    library = _library()
    if library is None:
        yield False
        return
    is_recorded = _WINDOWS.enter(library)
    try:
        yield is_recorded
    finally:
        _WINDOWS.leave(library)
