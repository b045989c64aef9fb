"""One small job for each framework. Usage: frameworks.py NAME

Those that tune themselves do their steady work between cudaProfilerStart and cudaProfilerStop.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any


def profiled(step: Callable[[], object], finish: Callable[[], object]) -> None:
    step()
    finish()
    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    driver.cuProfilerStart()
    for _ in range(5):
        step()
    finish()
    driver.cuProfilerStop()


def compiled() -> None:
    import torch

    model = torch.compile(torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU()).cuda())
    batch = torch.ones(8, 64, device="cuda")
    profiled(lambda: model(batch).sum().backward(), torch.cuda.synchronize)


def graphs() -> None:
    import torch

    model, batch = torch.nn.Linear(64, 64).cuda(), torch.ones(8, 64, device="cuda")
    model(batch)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        model(batch).relu()
    for _ in range(10):
        graph.replay()
    torch.cuda.synchronize()


def expandable() -> None:
    os.environ["PYTORCH_ALLOC_CONF"] = "expandable_segments:True"
    import torch

    kept = [torch.ones(size << 20, device="cuda") for size in (1, 8, 32)]
    kept.pop()
    torch.cuda.empty_cache()
    print(f"reserved={torch.cuda.memory_reserved()}")


def loader() -> None:
    import torch

    total = torch.zeros(16, device="cuda")
    data = torch.utils.data.TensorDataset(torch.ones(64, 16))
    for (batch,) in torch.utils.data.DataLoader(data, batch_size=8, num_workers=2, pin_memory=True):
        total += batch.cuda(non_blocking=True).sum(0)
    assert total[0].item() == 64


def add_up(count: int) -> None:
    import cupy

    total = cupy.zeros(4)
    for _ in range(count):
        total += 1
    assert total.get()[0] == count


def workers() -> None:
    import multiprocessing

    # A forked worker ends through os._exit.
    for method, count in (("fork", 3), ("spawn", 5), ("forkserver", 7)):
        context: Any = multiprocessing.get_context(method)
        worker = context.Process(target=add_up, args=(count,))
        worker.start()
        worker.join()
        assert worker.exitcode == 0


def nccl() -> None:
    """Under torchrun. NCCL refuses two ranks on one GPU, so each is in a group by itself."""
    import torch
    from torch import distributed

    distributed.init_process_group("gloo")
    groups = [distributed.new_group([rank], backend="nccl") for rank in range(2)]
    rank = distributed.get_rank()
    sent, received = torch.ones(1024, device="cuda"), torch.zeros(1024, device="cuda")
    for _ in range(rank + 2):
        distributed.all_to_all_single(received, sent, group=groups[rank])
        distributed.all_reduce(received, group=groups[rank])
    assert received.sum().item() == 1024
    distributed.destroy_process_group()


def mpi() -> None:
    from mpi4py import MPI

    add_up(MPI.COMM_WORLD.rank + 1)
    MPI.COMM_WORLD.Barrier()


def with_jax() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    matrix = jax.numpy.ones((256, 256))
    step = jax.jit(lambda x: jax.numpy.tanh(x @ x).sum())
    profiled(lambda: step(matrix).block_until_ready(), lambda: None)


def with_triton() -> None:
    import torch
    from triton_kernel import double

    values = torch.ones(128, device="cuda")
    for _ in range(4):
        double[(1,)](values)
    assert values[0].item() == 16


def with_numba() -> None:
    import numpy

    # numba-cuda 0.30 still needs this alias, which NumPy has removed.
    numpy.row_stack = numpy.vstack
    from numba import cuda

    def count(values: Any) -> None:
        values[cuda.grid(1)] += 1

    values, kernel = cuda.to_device([0.0] * 32), cuda.jit(count)
    for _ in range(4):
        kernel[1, 32](values)
    assert values.copy_to_host()[0] == 4


if __name__ == "__main__":
    JOBS: dict[str, Callable[[], None]] = {
        "jax": with_jax,
        "triton": with_triton,
        "numba": with_numba,
        "cupy": lambda: add_up(4),
    }
    (JOBS.get(sys.argv[1]) or globals()[sys.argv[1]])()
