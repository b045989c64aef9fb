"""The programs on which predictions are checked, and what is asked of each."""

from typing import NamedTuple


class Pair(NamedTuple):
    name: str
    """Of its loop in programs.cu or programs.py."""
    runs_with: str
    change: str
    question: str
    is_aside: bool = False
    """The model was finished before its result was looked at."""
    turns: int = 1
    """Of an inner loop, which the tracer takes for the step."""


PAIRS = [
    Pair("kernel", "C++", "The longest kernel does half the work", "--scale solve=0.5"),
    Pair("side-stream", "C++", "So does a kernel on a side stream", "--scale monitor=0.5"),
    Pair("short-kernel", "C++", "So does one that is quicker than its launch", "--scale solve=0.5", True, 200),
    Pair("syncs", "C++", "No synchronisation after each kernel", "--drop-sync cudaDeviceSynchronize", turns=100),
    Pair("graph", "C++", "A graph for 401 launches", "--graph *", turns=200),
    Pair("host", "C++", "Half the host's work, while the GPU waits", "--scale prepare=0.5", True),
    Pair("hidden-host", "C++", "Half the host's work, while the GPU works", "--scale prepare=0.5"),
    Pair("copy", "C++", "The input is copied ahead, from pinned memory", "--overlap-copy *"),
    Pair("norms", "PyTorch", "One read for the norms of all gradients", "--drop-sync function:step", True),
    Pair("dataset", "PyTorch", "Workers for the DataLoader", "--hide-input"),
    Pair("precision", "PyTorch", "TF32, taken to be three times as fast", "--scale *gemm*=0.33"),
    Pair("eager", "PyTorch", "A graph for the whole step", "--graph *", True),
    Pair("module", "PyTorch", "Half the layers of a module, in a graph", "--scale module:head=0.5"),
    Pair("one-read", "PyTorch", "The loss is not read", "--drop-sync *"),
    Pair("jax-host", "JAX", "Half the host's work", "--scale prepare=0.5", True),
    Pair("jax-read", "JAX", "The result is not read", "--drop-sync *"),
    Pair("ddp", "NCCL", "The slow rank of three keeps pace", "--keep-pace 1"),
    Pair("halo", "MPI", "The slow rank of three does half its work", "--scale refine=0.5", True),
]

# The loops of faults.py have several faults each. The last three were kept aside.
LOOPS = [
    "fp32,loader=4,norms,width=2048",
    "fp32,loader=20,norms,width=1024",
    "loader=3,log=8,pageable=16,width=2048",
    "odd,loader=2,log=1,width=4096",
    "norms,log=1,pageable=128,width=2048",
    "fp32,odd,log=3,width=2048",
    "norms,loader=1,width=2048",
    "fp32,pageable=64,log=12,width=1024",
    "odd,norms,loader=12,width=2048",
    "fp32,loader=8,pageable=32,width=3072",
]
LOOPS_ASIDE = LOOPS[-3:]


def faults(loop: str) -> list[str]:
    return [word.split("=")[0] for word in loop.split(",")[:-1]]
