"""Times each program untraced, before and after its change and in turns, and traces it before."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from suite import LOOPS, PAIRS, faults
from turn import Turn

HERE = Path(__file__).resolve().parent
ROUNDS = 3
TORCH = "torch torch._dynamo"
TORCHRUN = "-m torch.distributed.run --standalone --nproc-per-node 3"
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none -n 3"
# The words before a script, the packages that it loads, and its ranks.
PYTHONS: dict[str, tuple[list[str], str, int]] = {
    "PyTorch": ([sys.executable], TORCH, 1),
    "JAX": ([sys.executable], "jax", 1),
    "NCCL": ([sys.executable, *TORCHRUN.split()], TORCH, 3),
    "MPI": ([*MPIRUN.split(), sys.executable], "cupy", 3),
}


def both_sides(runs_with: str) -> list[str]:
    names = [pair.name for pair in PAIRS if pair.runs_with == runs_with]
    return [word for name in names for side in ("before", "after") * ROUNDS for word in (name, side)]


def python(before: list[object], runs_with: str, script: str, words: list[str]) -> Turn:
    launcher, imports, ranks = PYTHONS[runs_with]
    return Turn([*before, *launcher, HERE / script, *words], imports, ranks)


def run(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True).stdout


def record(tracer: Path, folder: Path) -> None:
    def traced(name: str) -> list[object]:
        return [tracer, "run", "-o", folder / f"{name}.pftrace", "--"]

    folder.mkdir(parents=True, exist_ok=True)
    mended = [word for loop in LOOPS for fault in ["none", *faults(loop)] for word in (loop, fault)]
    timed = [python([], runs_with, "programs.py", both_sides(runs_with)) for runs_with in PYTHONS]
    timed.append(python([], "PyTorch", "faults.py", 2 * mended))
    tracing = [
        python(traced(pair.name), pair.runs_with, "programs.py", [pair.name, "before"])
        for pair in PAIRS
        if pair.runs_with in PYTHONS
    ]
    for number, loop in enumerate(LOOPS):
        tracing.append(python(traced(f"faults-{number}"), "PyTorch", "faults.py", [loop, "none"]))
    built = folder / "programs"
    run("nvcc", "-arch=native", "-g", HERE / "programs.cu", "-o", built)
    for turn in timed + tracing:
        turn.wait_until_loaded()

    printed = run(built, *both_sides("C++"))
    for pair in (pair for pair in PAIRS if pair.runs_with == "C++"):
        run(*traced(pair.name), built, pair.name, "before")
    built.unlink()
    for turn in tracing:
        turn.take()
    printed += "".join(turn.take() for turn in timed)
    steps: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for name, side, nanoseconds in map(str.split, printed.splitlines()):
        steps[name][side].append(int(nanoseconds))
    (folder / "untraced.json").write_text(json.dumps(steps) + "\n")
