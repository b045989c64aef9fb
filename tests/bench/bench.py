"""Measures what tracing costs, and prints Markdown tables.

Contestants take turns in a new order each round, and are compared within rounds. An interval is
the 95 % bootstrap interval of the median.
"""

import argparse
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

from contestants import CALLBACKS, FLOOR, NSYS, TRACER, UNTRACED, Arena, Result

Rounds = list[dict[str, Result]]
RANDOM = random.Random(0)
LAUNCHES = 60_000
LONG_RUN_KERNELS = 5_000_000


def interval(values: list[float]) -> tuple[float, float]:
    medians = sorted(median(RANDOM.choices(values, k=len(values))) for _ in range(2000))
    return medians[50], medians[-51]


def judged(ratios: list[float], limit: float) -> str:
    low, high = interval(ratios)
    verdict = "met" if high <= limit else "missed" if low > limit else "unresolved"
    return f"{median(ratios):.3f} ({low:.3f}–{high:.3f}), {verdict}"


def against_nsys(ratios: list[float]) -> str:
    low, high = interval(ratios)
    return f"{median(ratios):.3f} ({low:.3f}–{high:.3f}), {'missed' if low > 1 else 'met'}"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def compete(arena: Arena, command: list[str], names: list[str], rounds: int, nsys: int) -> Rounds:
    """nsys takes several seconds a run, so it takes part in only the first `nsys` rounds."""
    results = []
    for number in range(rounds):
        playing = [name for name in names if name != NSYS or number < nsys]
        results.append({n: arena.run(n, command) for n in RANDOM.sample(playing, len(playing))})
    return results


def ratios(rounds: Rounds, fact: str, name: str, base: str) -> list[float]:
    both = [one for one in rounds if name in one and base in one]
    return [one[name].facts[fact] / one[base].facts[fact] for one in both]


def middle(rounds: Rounds, name: str, value: Callable[[Result], float], form: str) -> str:
    values = [value(one[name]) for one in rounds if name in one]
    return format(median(values), form) if values else "–"


def bytes_per_operation(rounds: Rounds, name: str) -> str:
    return middle(rounds, name, lambda result: result.file_bytes / result.operations, ".1f")


def storm_command(arena: Arena, api: str, threads: int, launches: int) -> list[str]:
    count, each = str(threads), str(launches // threads)
    if api == "runtime":
        return [str(arena.storm), count, each]
    return [str(arena.built / "tracer-samples"), "storm", "--threads", count, "--launches", each]


def launch_storms(arena: Arena, options: argparse.Namespace) -> None:
    names, fact = [UNTRACED, FLOOR, CALLBACKS, NSYS, TRACER], "ns_per_launch"
    heading("µs a launch", *names, "tracer / floor+callbacks (≤ 1.05)", "tracer / nsys (≤ 1)")
    storms = {}
    for api in options.api:
        for threads in options.threads:
            title = f"{api} API, {threads} thread{'s' * (threads > 1)}"
            command = storm_command(arena, api, threads, LAUNCHES * (2 if threads > 1 else 1))
            rounds = storms[title] = compete(arena, command, names, options.rounds, options.nsys)
            times = [middle(rounds, name, lambda r: r.facts[fact] / 1000, ".2f") for name in names]
            to_floor = judged(ratios(rounds, fact, TRACER, CALLBACKS), 1.05)
            to_nsys = against_nsys(ratios(rounds, fact, TRACER, NSYS)) if options.nsys else "–"
            row(title, *times, to_floor, to_nsys)

    def ms_after_exit(rounds: Rounds, name: str, moment: Callable[[Result], int]) -> str:
        waits = [moment(one[name]) - one[name].facts["exit_unix_ns"] for one in rounds]
        return f"{median(waits) / 1e6:.0f} (worst {max(waits) / 1e6:.0f})"

    sizes = ["Bytes an operation (≤ 30)", "nsys's"]
    waits = ["ms from exit to a finished file (≤ 300)", "to the end of `tracer run`", "untraced"]
    heading("", *sizes, *waits)
    for title, rounds in storms.items():
        row(
            title,
            bytes_per_operation(rounds, TRACER),
            bytes_per_operation(rounds, NSYS),
            ms_after_exit(rounds, TRACER, lambda result: result.file_finished_ns),
            ms_after_exit(rounds, TRACER, lambda result: result.ended_ns),
            ms_after_exit(rounds, UNTRACED, lambda result: result.ended_ns),
        )


def memory(arena: Arena, _: argparse.Namespace) -> None:
    heading("Peak MiB, 5 million kernels", "second quarter of the run", "last quarter", "whole run")
    peaks = {}
    for name in (FLOOR, TRACER):
        command = storm_command(arena, "runtime", 8, LONG_RUN_KERNELS)
        samples = arena.run(name, command, watch_memory=True).resident_mib
        quarter, peaks[name] = len(samples) // 4, max(samples)
        stretches = [samples[quarter : 2 * quarter], samples[3 * quarter :], samples]
        row(name, *(f"{max(stretch):.0f}" for stretch in stretches))
    row("difference (≤ 100)", "", "", f"{peaks[TRACER] - peaks[FLOOR]:.0f}")


def main() -> None:
    parts = {"storms": launch_storms, "memory": memory}
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--built", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--api", nargs="+", choices=["runtime", "driver"], default=["runtime"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--nsys", type=int, default=7, help="in how many rounds nsys takes part")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arena = Arena(options.built.resolve(), Path(folder))
        for name in options.only:
            parts[name](arena, options)


if __name__ == "__main__":
    main()
