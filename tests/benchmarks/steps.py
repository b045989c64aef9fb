"""Training steps that take turns as workloads.cu does. Usage: steps.py SOCKET [PROFILE.json]

`eager` is bound by launches, and `large` by the GPU. `decode` and `decode-graph` make one token.
With a second argument, torch.profiler records: the GPU's work, or with PROFILE_ALL set all it can.
"""

import contextlib
import functools
import os
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

# The width, the layers and the tokens.
SIZES = {"eager": (128, 6, (8, 32)), "large": (1024, 4, (32, 256))}


@functools.cache
def trainer(name: str) -> Callable[[], None]:
    width, layers, tokens = SIZES[name]
    layer = nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=True, device="cuda")
    model = nn.TransformerEncoder(layer, layers)
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(*tokens, width).pin_memory()

    def step() -> None:
        loss = model(batch.cuda(non_blocking=True)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    with torch.cuda.nvtx.range("start-up"):
        step()
        step()
    return step


@functools.cache
def decoder(is_graphed: bool) -> Callable[[], None]:
    layers = [nn.TransformerEncoderLayer(512, 8, 1024, batch_first=True) for _ in range(24)]
    model = nn.Sequential(nn.Embedding(4096, 512), *layers, nn.Linear(512, 4096))
    model.to("cuda", torch.bfloat16).requires_grad_(False)
    token = torch.zeros(1, 1, dtype=torch.long, device="cuda")

    def forward() -> None:
        token.copy_(model(token).argmax(-1))

    forward()
    if is_graphed:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            forward()

    def step() -> None:
        (graph.replay if is_graphed else forward)()
        token.item()

    return step


def pin() -> None:
    """Cores of a virtual machine differ, so every contestant's two working threads get the same."""
    core = {max(os.sched_getaffinity(os.getppid()))}
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            if int(thread.name) == os.getpid() or "autograd" in (thread / "comm").read_text():
                os.sched_setaffinity(int(thread.name), core)


def take_turns(path: str) -> None:
    trainer("eager")
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(path)
        pin()
        for order in peer.makefile():
            name, count = order.split()
            step = trainer(name) if name in SIZES else decoder(name == "decode-graph")
            # Other processes have had the GPU and the caches.
            step()
            start = time.perf_counter_ns()
            for _ in range(int(count)):
                step()
            took = time.perf_counter_ns() - start
            if name == "large":
                torch.cuda.empty_cache()
            peer.sendall(f"{took}\n".encode())
    os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))


def main(path: str, profile: str | None = None) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if profile is None:
        return take_turns(path)
    if "PROFILE_ALL" in os.environ:
        profiler = torch.profiler.profile(with_stack=True, record_shapes=True, profile_memory=True)
    else:
        profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    with profiler:
        take_turns(path)
    profiler.export_chrome_trace(profile)


if __name__ == "__main__":
    main(*sys.argv[1:])
