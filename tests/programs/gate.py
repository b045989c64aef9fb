"""Runs of a small transformer's training loop. Usage: gate.py PLANT...

Each PLANT is one run, in a process that is forked before CUDA starts, which spares an import of
PyTorch. It is as for gate.cu, or `none`. Run N writes its trace to PLANT-N.pftrace.
"""

import ctypes
import os
import sys

import torch
import torch._dynamo  # Optimizers import it, which takes seconds.
from torch import nn


def through_the_driver(plant: str) -> None:
    """PyTorch's allocator would serve these from its cache."""
    cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if plant in ("allocation", "leak"):
        assert cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(4096)) == 0
    if plant == "allocation":
        assert cuda.cuMemFree_v2(handle) == 0
    if plant == "context":
        assert cuda.cuCtxCreate_v2(ctypes.byref(handle), 0, 0) == 0
        assert cuda.cuCtxDestroy_v2(handle) == 0


def train(plant: str) -> None:
    torch.manual_seed(0)
    model = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True, device="cuda")
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.zeros(32, 128, 512).pin_memory()
    for step in range(12):
        with torch.cuda.nvtx.range(f"step {step}"):
            loss = model(batch.cuda(non_blocking=True)).square().mean()
            torch.cuda._sleep(210_000 if plant == "slow" else 200_000)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if step == 2 and plant == "sync":
                torch.cuda.synchronize()
            if step == 2 and plant == "copy":
                batch.cuda(non_blocking=True)
            if step == 2 and plant == "launch":
                torch.cuda._sleep(1000)
            if step == 2:
                through_the_driver(plant)
            loss.item()


for number, plant in enumerate(sys.argv[1:]):
    os.environ["TRACER_OUTPUT"] = f"{plant}-{number:03}.pftrace"
    if os.fork() == 0:
        train(plant)
        os._exit(0)
    assert os.wait()[1] == 0
