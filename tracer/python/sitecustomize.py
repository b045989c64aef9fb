"""Python runs this at start under `tracer run --auto-ranges`. It turns on PyTorch's own NVTX ranges
once the program has imported torch, and imports nothing of the program's itself."""

from __future__ import annotations

import atexit
import functools
import importlib.machinery
import importlib.util
import os
import sys
import threading
from typing import Any


def emit_ranges(torch: Any) -> None:
    profiler = torch.autograd.profiler
    active: list[Any] = []

    def without_cuda(action: Any) -> None:
        # emit_nvtx synchronises, which would start CUDA on GPU 0 before the program chooses a GPU
        # or forks.
        synchronize, torch.cuda.synchronize = torch.cuda.synchronize, lambda *_: None
        try:
            action()
        finally:
            torch.cuda.synchronize = synchronize

    def resume() -> None:
        if not active and threading.get_ident() == owner and not torch.autograd._profiler_enabled():
            active.append(profiler.emit_nvtx())
            without_cuda(active[0].__enter__)

    def pause() -> None:
        if active and threading.get_ident() == owner:
            ours = active.pop()
            without_cuda(lambda: ours.__exit__(None, None, None))

    def wrap(kind: Any, name: str, before: bool) -> None:
        original = getattr(kind, name)

        @functools.wraps(original)
        def wrapper(self: Any, *arguments: Any, **options: Any) -> Any:
            is_ours = getattr(self, "is_tracers", False) or self in active
            self.is_tracers = is_ours
            if before and not is_ours:
                pause()
            result = original(self, *arguments, **options)
            if not before and not is_ours:
                resume()
            return result

        setattr(kind, name, wrapper)

    # A thread has one profiler at a time, so ours makes way for the program's.
    owner = threading.get_ident()
    for kind, starts in ((profiler.profile, "_prepare_trace"), (profiler.emit_nvtx, "__enter__")):
        wrap(kind, starts, before=True)
        wrap(kind, "__exit__", before=False)
    atexit.register(pause)
    resume()


class AfterTorch:
    """A finder that lets the others find torch, and runs `emit_ranges` once that has loaded."""

    searching = False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "torch" or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_emit(module: Any) -> None:
                load(module)
                try:
                    emit_ranges(module)
                except Exception as error:  # noqa: BLE001  # The program must run on.
                    print(f"tracer: PyTorch gives no ranges: {error!r}", file=sys.stderr)

            spec.loader.exec_module = load_and_emit
        return spec


def run_the_hidden_one() -> None:
    here = os.path.dirname(__file__)
    others = [folder for folder in sys.path if folder != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.meta_path.insert(0, AfterTorch())
run_the_hidden_one()
