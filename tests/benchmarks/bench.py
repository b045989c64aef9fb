"""Measures what tracing costs, and prints Markdown tables. docs/performance.md gives the method."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import chart
import contestants as who
import figures
import runs
from contestants import HERE, Arena
from turns import Workload, compete

COMMON = [who.UNTRACED, who.FLOOR, who.CALLBACKS, who.BLIND, who.STOPPED, who.NSYS]
OURS = [who.BEFORE, who.AFTER, who.PRODUCTION, who.LIGHT, who.DRIVER, who.DEFAULT, who.FULL]
STEPS: list[object] = [sys.executable, HERE / "steps.py"]
Results = dict[str, Any]


def cuda_workloads(options: argparse.Namespace) -> list[Workload]:
    return [
        Workload("storm-1", figures.STORM_1, 1500, 2 * options.rounds),
        Workload("storm-8", figures.STORM_8, 4000, 3 * options.rounds),
        Workload("graph", "Graph node", 2000, options.rounds // 2),
        Workload("churn", figures.CHURN, 500, options.rounds // 2),
        Workload("copies", "Small copy", 1000, options.rounds // 2),
        Workload("nvtx", figures.RANGES, 500, options.rounds // 2),
    ]


def pytorch_workloads(options: argparse.Namespace) -> list[Workload]:
    return [
        Workload("eager", figures.LEVELS, 2, 5 * options.rounds),
        Workload("large", figures.LARGE, 2, options.rounds // 2, heats=4),
    ]


def against(arena: Arena, options: argparse.Namespace) -> None:
    """This build's default level beside another build's."""
    other = who.Contestant("the other build", "tracer", built=options.against.resolve())
    contestants = [who.FLOOR, other, who.DEFAULT]
    times, _ = compete(arena, [arena.workloads], contestants, cuda_workloads(options), options.heats)
    times |= compete(arena, STEPS, contestants, pytorch_workloads(options), options.heats)[0]
    figures.show_ratios(times, who.DEFAULT.name, other.name)


def cuda(arena: Arena, options: argparse.Namespace) -> Results:
    workloads = cuda_workloads(options)
    times, _ = compete(arena, [arena.workloads], COMMON + OURS, workloads, options.heats)
    return {"times": times}


def pytorch(arena: Arena, options: argparse.Namespace) -> Results:
    """The other levels, and the time outside windows."""
    contestants = [who.UNTRACED, who.FLOOR, who.NSYS, who.BEFORE, who.AFTER, who.LIGHT, who.DEFAULT, who.FULL]
    times, _ = compete(arena, STEPS, [*contestants, who.TORCH], pytorch_workloads(options), options.heats)
    return {"times": times}


def parts(arena: Arena, options: argparse.Namespace) -> Results:
    """What single parts add to the launch-bound step, and what the sampler costs."""
    ours = [who.DEFAULT, who.NO_SAMPLES, who.NO_LINES, who.TENSORS, who.OPERATORS]
    workload = Workload("eager", figures.PARTS, 2, 2 * options.rounds)
    contestants = [who.UNTRACED, who.FLOOR, who.NSYS, who.TORCH_ALL, *ours]
    times, _ = compete(arena, STEPS, contestants, [workload], options.heats)
    return {"times": times | runs.sleepers(arena)}


def launch_bound(arena: Arena, options: argparse.Namespace) -> Results:
    workloads = [
        Workload("eager", figures.EAGER, 2, 3 * options.rounds),
        Workload("decode-graph", figures.GRAPH_DECODING, 40, 2 * options.rounds),
        Workload("decode", figures.EAGER_DECODING, 2, 2 * options.rounds),
    ]
    contestants = [who.DEFAULT, who.WHOLE_GRAPHS, who.SAMPLE, who.PLANNED]
    times, _ = compete(arena, STEPS, [who.UNTRACED, who.FLOOR, who.NSYS, *contestants], workloads, options.heats)
    return {"times": times}


def production(arena: Arena, options: argparse.Namespace) -> Results:
    """Two percent is less than two processes differ by, so this has three times the heats."""
    workloads = [
        Workload("eager", figures.IN_PRODUCTION[figures.EAGER], 2, 3 * options.rounds),
        Workload("decode-graph", figures.IN_PRODUCTION[figures.GRAPH_DECODING], 40, 2 * options.rounds),
        Workload("decode", figures.IN_PRODUCTION[figures.EAGER_DECODING], 2, 2 * options.rounds),
    ]
    times, _ = compete(arena, STEPS, [who.UNTRACED, who.PRODUCTION], workloads, 3 * options.heats)
    return {"times": times}


def kernel_lines(arena: Arena, options: argparse.Namespace) -> Results:
    kernels = options.seconds // 20 * runs.HEAVY_KERNELS
    lengths = {"Kernel lines": kernels, "Kernel lines, ten times as long": 10 * kernels}
    found = {title: runs.long_run(arena, who.KERNEL_LINES, "heavy", count) for title, count in lengths.items()}
    return {"long runs": found}


def size(arena: Arena, _: argparse.Namespace) -> Results:
    return {"times": runs.sizes(arena)}


def command(arena: Arena, options: argparse.Namespace) -> Results:
    return {"times": runs.whole_commands(arena, max(options.heats // 2, 2))}


def counters(arena: Arena, options: argparse.Namespace) -> Results:
    kernels = options.seconds // 2 * runs.HEAVY_KERNELS
    long_run = runs.long_run(arena, who.COUNTERS, "heavy", kernels)
    times = runs.sampling(arena, options.heats // 2 + 1)
    return {"times": times, "long runs": {"Sampling at 1 ms": long_run}}


def sustained(arena: Arena, options: argparse.Namespace) -> Results:
    long_run = runs.long_run(arena, who.DEFAULT, "sustained", options.seconds)
    return {"long runs": {"Launches from 8 threads": long_run}}


def main() -> None:
    every = (cuda, launch_bound, pytorch, parts, production, size, command, counters, kernel_lines, sustained)
    named = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--built", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="*", choices=named, default=list(named))
    parser.add_argument("--heats", type=int, default=6, help="processes of each contestant")
    parser.add_argument("--rounds", type=int, default=8, help="turns of each process, at least 4")
    parser.add_argument("--seconds", type=int, default=60, help="of the sustained run")
    parser.add_argument("--results", type=Path, help="a JSON file to add to, and report from")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    parser.add_argument("--against", type=Path, help="only compare with the tracer in this folder")
    options = parser.parse_args()
    if options.heats < 2 or options.rounds < 4:
        parser.error("an interval needs at least 2 heats, and a heat at least 4 rounds")
    if options.against:
        with tempfile.TemporaryDirectory() as folder:
            return against(Arena(options.built.resolve(), Path(folder)), options)
    results: Results = {"times": {}, "long runs": {}}
    if options.results and options.results.exists():
        results = json.loads(options.results.read_text())
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            arena = Arena(options.built.resolve(), Path(folder))
            for kind, found in named[name](arena, options).items():
                results[kind] |= found
        if options.results:
            options.results.write_text(json.dumps(results))
    figures.show(results["times"], results["long runs"])
    if options.chart:
        options.chart.write_text(chart.draw(results["times"]))


if __name__ == "__main__":
    main()
