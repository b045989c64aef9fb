"""Loops before and after one change. Usage: programs.py NAME before|after [NAME before|after ...]

Each prints its mean step after the warm-up.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

WARM_UP, STEPS = 8, 30
Step = Callable[[], object]


def prepare(turns: int) -> int:
    return sum(turn * turn for turn in range(turns))


def trainer(width: int, rows: int, repeats: int = 1) -> tuple[Any, Any, Callable[[Any], Any]]:
    import torch
    from torch import nn

    class Model(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.body, self.head = (
                nn.Sequential(*(one for _ in range(count) for one in (nn.Linear(width, width), nn.GELU())))
                for count in (12, 4 * repeats)
            )

        def forward(self, batch: Any) -> Any:
            return self.head(self.body(batch))

    model = Model().cuda()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True, capturable=True)

    def train(batch: Any) -> Any:
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return model, torch.randn(rows, width, device="cuda"), train


def graphed(step: Step) -> Step:
    import torch

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    # The graph uses the memory that `step` holds.
    return lambda: (graph.replay(), step)


def norms(after: bool) -> Step:
    import torch

    model, batch, train = trainer(1024, 2048)

    def step() -> None:
        train(batch)
        found = (parameter.grad.norm() for parameter in model.parameters())
        _ = torch.stack(list(found)).tolist() if after else [norm.item() for norm in found]

    return step


def dataset(after: bool) -> Step:
    import torch

    class Rows(torch.utils.data.Dataset[Any]):  # type: ignore[misc]
        def __len__(self) -> int:
            return WARM_UP + STEPS

        def __getitem__(self, index: int) -> Any:
            return torch.full([1], float(prepare(150_000) % 3))

    _, batch, train = trainer(1024, 4096)
    rows = iter(torch.utils.data.DataLoader(Rows(), num_workers=4 * after))
    return lambda: train(batch + next(rows).cuda()).item()


def precision(after: bool) -> Step:
    import torch

    torch.set_float32_matmul_precision("high" if after else "highest")
    _, batch, train = trainer(2048, 2048)
    return lambda: train(batch)


def eager(after: bool) -> Step:
    _, batch, train = trainer(128, 64)
    return graphed(lambda: train(batch)) if after else lambda: train(batch)


def module(after: bool) -> Step:
    _, batch, train = trainer(1024, 2048, 1 if after else 2)
    return graphed(lambda: train(batch))


def one_read(after: bool) -> Step:
    _, batch, train = trainer(2048, 2048)
    return lambda: train(batch) if after else train(batch).item()


def jax_host(after: bool) -> Step:
    import jax

    weights = jax.numpy.ones((4096, 4096))
    update = jax.jit(lambda x: jax.numpy.tanh(x @ x @ x).sum())
    return lambda: (prepare(100_000 if after else 200_000), float(update(weights)))


def jax_read(after: bool) -> Step:
    import jax

    state = [jax.numpy.ones((4096, 4096))]
    update = jax.jit(lambda x: (y := jax.numpy.tanh(x @ x @ x), y.sum()))

    def step() -> None:
        prepare(10_000)
        state[0], total = update(state[0])
        if not after:
            float(total)

    return step


def ddp(after: bool) -> Step:
    import torch

    rank = int(os.environ["RANK"])
    if not torch.distributed.is_initialized():
        # NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
        os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
        torch.distributed.init_process_group("nccl", device_id=torch.device("cuda", 0))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512, device="cuda"))
    optimizer, batch = torch.optim.SGD(model.parameters()), torch.randn(256, 512, device="cuda")

    def step() -> None:
        if rank == 1 and not after:
            time.sleep(0.02)
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    return step


def refine(turns: int) -> int:
    return sum(turn * turn for turn in range(turns))


def halo(after: bool) -> Step:
    import cupy
    from mpi4py.MPI import COMM_WORLD as world

    field = cupy.ones((512, 512))

    def step() -> None:
        prepare(50_000)
        if world.rank == 1:
            refine(100_000 if after else 200_000)
        edge = cupy.asnumpy((field * 0.5 + 1)[0])
        world.Sendrecv_replace(edge, (world.rank + 1) % world.size)
        field[-1] = cupy.asarray(edge)
        world.Allreduce(edge[:1], edge[1:2])

    return step


def wait_for_the_gpu() -> None:
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.synchronize()
    if "jax" in sys.modules:
        sys.modules["jax"].block_until_ready(sys.modules["jax"].live_arrays())


def main(*words: str) -> None:
    for name, side in zip(words[::2], words[1::2], strict=True):
        step, times = globals()[name.replace("-", "_")](side == "after"), []
        for count in (WARM_UP, STEPS):
            for _ in range(count):
                step()
            wait_for_the_gpu()
            times.append(time.perf_counter_ns())
        if os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", "0")) == "0":
            print(name, side, (times[1] - times[0]) // STEPS)
        if name == "precision":
            sys.modules["torch"].set_float32_matmul_precision("highest")


if __name__ == "__main__":
    main(*sys.argv[1:])
