"""What needs a whole run for each figure: the command's time, and long runs."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from contestants import (
    COUNTERS,
    DEFAULT,
    HERE,
    KERNEL_LINES,
    NO_SAMPLES,
    NSYS,
    UNTRACED,
    Arena,
    Contestant,
    Entry,
)
from turns import RANDOM, Times

COMMAND, REPORT, HEAVY = "Whole command", "From file to table", "GPU-bound CUDA run"
SIZE = "Bytes an operation, PyTorch"
SAMPLER = "200 sleeping threads"
SAMPLER_SECONDS = 8
# About 1.5 s, and 350,000 operations.
MIXTURE = ["storm-1", 60_000, "storm-8", 240_000, "graph", 40_000, "copies", 9_900]
# Of 0.13 ms each.
HEAVY_KERNELS = 5_000


def whole_commands(arena: Arena, rounds: int) -> Times:
    times: Times = {COMMAND: defaultdict(list), REPORT: defaultdict(list)}
    for _ in range(rounds):
        for contestant in RANDOM.sample([UNTRACED, NSYS, DEFAULT], 3):
            start = time.perf_counter_ns()
            entry = Entry(arena, contestant).start(arena.workloads, *MIXTURE).wait()
            finished = time.perf_counter_ns()
            times[COMMAND][contestant.name].append(finished - start)
            if contestant == DEFAULT:
                subprocess.run(entry.tracer("summary", entry.file), check=True, capture_output=True)
            # For nsys, this is its export and a query.
            entry.check(entry.facts["operations"])
            if contestant != UNTRACED:
                times[REPORT][contestant.name].append(time.perf_counter_ns() - finished)
    return times


def sizes(arena: Arena) -> Times:
    """From runs without pauses, in which a trace would have to say that it is still running."""
    program = [sys.executable, HERE.parent / "programs/train.py", 300, 6]
    entries = [Entry(arena, one).start(*program) for one in [NSYS, DEFAULT] * 2]
    for entry in entries:
        entry.wait()
    operations = entries[0].operations()
    found: Times = {SIZE: defaultdict(list)}
    for entry in entries:
        entry.check(operations)
        found[SIZE][entry.contestant.name].append(entry.file.stat().st_size / operations)
    return found


def sleepers(arena: Arena) -> Times:
    """The sampler's share of a core, and the bytes that it adds to the file."""
    program = [sys.executable, HERE / "sleepers.py", SAMPLER_SECONDS]
    pairs = [[Entry(arena, one).start(*program) for one in (DEFAULT, NO_SAMPLES)] for _ in range(3)]
    found: Times = {SAMPLER: defaultdict(list)}
    for sampled, plain in pairs:
        added = sampled.wait().file.stat().st_size - plain.wait().file.stat().st_size
        summary = sampled.summary()
        seconds = summary["totals"]["duration_ns"] / 1e9
        found[SAMPLER]["% of a core"].append(summary["host_samples"]["sampler_cpu_ns"] / seconds / 1e7)
        found[SAMPLER]["KB a second"].append(added / seconds / 1000)
    return found


def sampling(arena: Arena, rounds: int) -> Times:
    """Counters and samples are the whole GPU's, so these cannot take turns while all are alive."""
    times: Times = {HEAVY: defaultdict(list)}
    for _ in range(rounds):
        for contestant in RANDOM.sample([UNTRACED, DEFAULT, COUNTERS, KERNEL_LINES], 4):
            work = ["heavy", HEAVY_KERNELS // 10, "heavy", HEAVY_KERNELS]
            entry = Entry(arena, contestant).start(arena.workloads, *work).wait()
            entry.check(entry.facts["operations"])
            times[HEAVY][contestant.name].append(entry.facts["ns"])
    return times


def long_run(arena: Arena, contestant: Contestant, *work: object) -> dict[str, float]:
    """Its rate, and the most resident MiB in its second and its last quarter. It loses nothing."""
    entry, resident = Entry(arena, contestant).start(arena.workloads, *work), []
    while entry.process.poll() is None:
        time.sleep(0.1)
        try:
            pid = entry.process.pid
            child = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]
            pages = int(Path(f"/proc/{child}/statm").read_text().split()[1])
            resident.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
        except (OSError, IndexError):
            continue
    facts, quarter = entry.wait().facts, len(resident) // 4
    entry.check(facts["operations"])
    return {
        "seconds": facts["ns"] / 1e9,
        "operations": facts["operations"],
        "file MiB": entry.file.stat().st_size / 2**20,
        "second quarter MiB": max(resident[quarter : 2 * quarter]),
        "last quarter MiB": max(resident[3 * quarter :]),
    }
