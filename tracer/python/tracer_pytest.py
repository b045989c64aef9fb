"""A pytest plug-in that puts a range around each test, under `tracer run --auto-ranges`."""

from __future__ import annotations

import ctypes
import os

TRACER = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])


def pytest_runtest_logstart(nodeid: str) -> None:
    TRACER.tracer_push(nodeid.encode(errors="replace"))


def pytest_runtest_logfinish() -> None:
    TRACER.tracer_pop()
