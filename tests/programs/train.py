"""Trains a small transformer, with an NVTX range for each step.

Usage: train.py [STEPS [LAYERS]]. Each step copies one batch to the GPU and one loss back.
"""

import sys

import torch
from torch import nn


def main(steps: int = 3, layers: int = 1) -> None:
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(d_model=128, nhead=4, dim_feedforward=256, batch_first=True)
    model = nn.TransformerEncoder(layer, layers).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(8, 32, 128).pin_memory()
    for step in range(steps):
        with torch.cuda.nvtx.range(f"step {step}"):
            with torch.cuda.nvtx.range("forward"):
                loss = model(batch.cuda(non_blocking=True)).square().mean()
            with torch.cuda.nvtx.range("backward"):
                loss.backward()
            with torch.cuda.nvtx.range("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
            loss.item()
    print(f"steps={steps}")
    print(f"batch_bytes={batch.nbytes}")
    segments = sorted((one["address"], one["total_size"]) for one in torch.cuda.memory_snapshot())
    print("segments=" + ",".join(f"{address}|{size}" for address, size in segments))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
