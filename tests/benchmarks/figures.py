"""The benchmark's figures as Markdown, and each target's verdict."""

import math
from collections.abc import Callable
from operator import itemgetter
from statistics import NormalDist, fmean, stdev

from runs import COMMAND, HEAVY, REPORT, SAMPLER, SIZE
from turns import Times

STORM_1, STORM_8 = "Launch, 1 thread", "Launch, 8 threads"
EAGER, LARGE = "Eager PyTorch step", "GPU-bound PyTorch step"
PARTS, LEVELS = "Eager step, by part", "Eager step, by level"
CHURN, RANGES = "Allocation and free", "Launch in ten NVTX ranges"
GRAPH_DECODING, EAGER_DECODING = "Decoding with a graph", "Eager decoding"
IN_PRODUCTION = {title: f"{title}, in production" for title in (EAGER, GRAPH_DECODING, EAGER_DECODING)}
TORCH_ALL = "torch.profiler with stacks, shapes and memory"
Heat = dict[str, float]


def over(name: str, base: str) -> Callable[[Heat], float]:
    return lambda heat: heat[name] / heat[base]


def added(name: str, rival: str) -> Callable[[Heat], float]:
    return lambda heat: (heat[name] - heat["untraced"]) / (heat[rival] - heat["untraced"])


def sampler_points(heat: Heat) -> float:
    return 100 * (heat["default"] - heat["-host-samples"]) / heat["untraced"]


# A workload, what is measured of it, how, and the most that that may be.
TARGETS: list[tuple[str, str, Callable[[Heat], float], float]] = [
    (STORM_1, "default / floor", over("default", "floor"), 1.03),
    (STORM_8, "default / floor", over("default", "floor"), 1.03),
    (STORM_1, "default / floor + callbacks", over("default", "floor + callbacks"), 1.05),
    (STORM_8, "default / floor + callbacks", over("default", "floor + callbacks"), 1.05),
    (STORM_1, "default's added time / nsys's", added("default", "nsys"), 0.85),
    (CHURN, "default / untraced", over("default", "untraced"), 1.33),
    (CHURN, "production / untraced", over("production", "untraced"), 1.33),
    (RANGES, "default / untraced", over("default", "untraced"), 1.7),
    (RANGES, "before a window / untraced", over("before a window", "untraced"), 1.1),
    (EAGER, "default's added time / nsys's", added("default", "nsys"), 0.333),
    (PARTS, "default's added time / nsys's", added("default", "nsys"), 0.333),
    (PARTS, "+tensors' added time / nsys's", added("+tensors", "nsys"), 0.333),
    (PARTS, "+operators' added time / torch.profiler's", added("+operators", TORCH_ALL), 0.5),
    (PARTS, "points that host samples add", sampler_points, 1),
    (SAMPLER, "% of a core", itemgetter("% of a core"), 3),
    (SAMPLER, "KB a second", itemgetter("KB a second"), 20),
    (LARGE, "default / untraced", over("default", "untraced"), 1.01),
    (LEVELS, "light,+driver-launches / untraced", over("light,+driver-launches", "untraced"), 1.02),
    (LEVELS, "before a window / untraced", over("before a window", "untraced"), 1.02),
    (LEVELS, "after a window / untraced", over("after a window", "untraced"), 1.02),
    (GRAPH_DECODING, "default's added time / nsys's", added("default", "nsys"), 1),
    (GRAPH_DECODING, "a fiftieth of the time / untraced", over("a fiftieth of the time", "untraced"), 1.1),
    *((title, "production / untraced", over("production", "untraced"), 1.02) for title in IN_PRODUCTION.values()),
    (HEAVY, "+kernel-lines / default", over("+kernel-lines", "default"), 1.03),
    (COMMAND, "default / nsys", over("default", "nsys"), 0.25),
    (SIZE, "default / nsys", over("default", "nsys"), 0.333),
    (REPORT, "`summary` / nsys's export and query", over("default", "nsys"), 0.1),
    (HEAVY, "sampling at 1 ms / default", over("+counters", "default"), 1.02),
    (HEAVY, "sampling at 1 ms / untraced", over("+counters", "untraced"), 1.02),
]


def student(freedom: int) -> float:
    """The 97.5 % point of Student's t: exact for 1 and 2, and then by its series."""
    z = NormalDist().inv_cdf(0.975)
    terms = [z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96]
    terms.append((3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    series = sum(term / freedom**power for power, term in enumerate(terms))
    return {1: 12.706, 2: 4.303}.get(freedom, series)


def estimate(times: dict[str, list[float]], figure: Callable[[Heat], float]) -> tuple[float, float]:
    """The mean over the heats, and half its 95 % interval."""
    heats = zip(*times.values(), strict=True)
    values = [figure(dict(zip(times, heat, strict=True))) for heat in heats]
    return fmean(values), student(len(values) - 1) * stdev(values) / math.sqrt(len(values))


def table(headings: list[str], rows: list[list[str]]) -> None:
    if rows:
        print()
        for cells in [headings, ["---"] * len(headings), *rows]:
            print("| " + " | ".join(cells) + " |")


def duration(nanoseconds: float) -> str:
    power = min(int(math.log10(nanoseconds)) // 3, 3)
    return f"{nanoseconds / 1000**power:.3g} {['ns', 'µs', 'ms', 's'][power]}"


def cell(times: dict[str, list[float]], name: str) -> str:
    if name not in times:
        return ""
    if name == "untraced":
        return duration(fmean(times[name]))
    ratio, margin = estimate(times, over(name, "untraced"))
    return f"{100 * (ratio - 1):+.1f} ± {100 * margin:.1f}"


def interval(mean: float, margin: float) -> str:
    return f"{mean:.3f} ({mean - margin:.3f}–{mean + margin:.3f})"


def show_ratios(times: Times, name: str, base: str) -> None:
    rows = [[title, interval(*estimate(times[title], over(name, base)))] for title in times]
    table(["", f"{name} / {base}"], rows)


def show(times: Times, long_runs: dict[str, dict[str, float]]) -> None:
    turns = [title for title in times if title not in (SIZE, COMMAND, REPORT, SAMPLER)]
    turns.sort(key=lambda title: title == HEAVY)
    names = dict.fromkeys(name for title in turns for name in times[title])
    rows = [[name, *(cell(times[title], name) for title in turns)] for name in names]
    table(["% added", *turns], rows)

    rows = []
    for title in (title for title in (SIZE, COMMAND, REPORT) if title in times):
        form = "{:.1f}".format if title == SIZE else duration
        rows += [[title, name, form(fmean(values))] for name, values in times[title].items()]
    table(["", "Contestant", "Mean"], rows)

    rows = []
    for title, what, figure, limit in (target for target in TARGETS if target[0] in times):
        mean, margin = estimate(times[title], figure)
        low, high = mean - margin, mean + margin
        verdict = "met" if high <= limit else "**missed**" if low > limit else "unresolved"
        rows.append([title, what, str(limit), interval(mean, margin), verdict])
    table(["Target", "Ratio", "At most", "Measured", ""], rows)

    rows = [[title, *(f"{n:,.0f}" for n in run.values())] for title, run in long_runs.items()]
    table(["Nothing lost", *next(iter(long_runs.values()), {})], rows)
