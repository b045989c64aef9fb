"""A training loop with several faults. Usage: faults.py LOOP MENDED [LOOP MENDED ...]

LOOP is one of those in suite.py, and MENDED the fault to leave out, or `none`. Each prints its mean step.
"""

import sys
import time
from typing import Any

import torch
from torch import nn

WARM_UP, STEPS, ROWS = 4, 14, 4096


class Labels(torch.utils.data.Dataset[Any]):  # type: ignore[misc]
    def __init__(self, effort: int) -> None:
        self.effort = effort

    def __len__(self) -> int:
        return WARM_UP + STEPS

    def __getitem__(self, index: int) -> Any:
        return torch.tensor(float(sum(turn * turn for turn in range(20_000 * self.effort)) % 3))


def log(loss: float, milliseconds: int) -> None:
    time.sleep(milliseconds / 1000)


def train(loop: str, mended: str) -> int:
    sizes = {name: int(size or 1) for name, _, size in (word.partition("=") for word in loop.split(","))}
    has = set(sizes) - {mended}
    width = sizes["width"] - ("odd" in has)
    with torch.device("cuda"):
        model = nn.Sequential(*(one for _ in range(10) for one in (nn.Linear(width, width), nn.GELU())))
        batch = torch.randn(ROWS, width)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    images = torch.zeros(sizes.get("pageable", 0) << 18, pin_memory=mended == "pageable")
    workers = 6 if mended == "loader" else 0
    loader = torch.utils.data.DataLoader(Labels(sizes.get("loader", 0)), num_workers=workers)
    times = []
    for label in loader:
        images.to("cuda", non_blocking=mended == "pageable")
        with torch.autocast("cuda", torch.bfloat16, enabled="fp32" not in has):
            loss = model(batch).mean() + float(label)
        loss.backward()
        if "norms" in has:
            _ = [parameter.grad.norm().item() for parameter in model.parameters()]
        elif "norms" in sizes:
            torch.stack([parameter.grad.norm() for parameter in model.parameters()]).tolist()
        optimizer.step()
        optimizer.zero_grad()
        value = loss.item()
        if "log" in has:
            log(value, sizes["log"])
        times.append(time.perf_counter_ns())
    return (times[-1] - times[-1 - STEPS]) // STEPS


if __name__ == "__main__":
    for loop, mended in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        print(loop, mended, train(loop, mended))
