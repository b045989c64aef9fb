"""Prints what `tracer explain` predicts for each stored program, beside what its changes really gained."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

from record import record, run
from suite import LOOPS, LOOPS_ASIDE, PAIRS, faults

STORED = Path(__file__).resolve().parents[2] / "data/traces/pairs"
# The fault of faults.py that each rule, or else each function, stands for.
FAULTS = {
    "fp32-matmul": "fp32",
    "unaligned-matmul": "odd",
    "starved-input": "loader",
    "frequent-syncs": "norms",
    "pageable-input": "pageable",
    "log": "log",
}


def table(headings: str, rows: list[list[str]]) -> None:
    for cells in [headings.split(", "), ["---"] * len(rows[0]), *rows]:
        print("| " + " | ".join(cells) + " |")
    print()


def ms(nanoseconds: float) -> str:
    return f"{nanoseconds / 1e6:.3g}"


def spread(what: str, errors: list[float]) -> None:
    sizes = [100 * abs(error) for error in errors]
    print(f"{what}: {statistics.median(sizes):.1f} % at the median, and {max(sizes):.1f} % at worst.")


class Results:
    def __init__(self, tracer: Path, folder: Path) -> None:
        self.tracer, self.folder = tracer, folder
        self.untraced = json.loads((folder / "untraced.json").read_text())
        self.replay_errors: list[float] = []

    def step_ns(self, name: str, side: str) -> float:
        return float(statistics.median(self.untraced[name][side]))

    def explain(self, name: str, flags: str = "") -> Any:
        trace = self.folder / f"{name}.pftrace"
        report = json.loads(run(self.tracer, "explain", trace, "--format", "json", *flags.split()))
        self.replay_errors.append(report["replayed_ns"] / report["measured_ns"] - 1)
        return report

    def show_pairs(self, with_aside: bool) -> None:
        rows, errors, aside = [], [], []
        for pair in (pair for pair in PAIRS if with_aside or not pair.is_aside):
            before, after = (self.step_ns(pair.name, side) for side in ("before", "after"))
            report = self.explain(pair.name, pair.question)
            traced, predicted = (report["step"][f"{what}_ns"] for what in ("measured", "predicted"))
            if pair.turns > 1:
                # What the outer loop adds is in the slow turns, and is taken to stay.
                added = report["steps"]["mean_with_slow_ns"] - traced
                traced, predicted = ((one + added) * pair.turns for one in (traced, predicted))
            errors.append(predicted / after - 1)
            aside += errors[-1:] * pair.is_aside
            figures = [ms(traced), ms(before), ms(after), ms(predicted), f"{100 * errors[-1]:+.1f} %"]
            rows.append([pair.runs_with, pair.change + " (†)" * pair.is_aside, *figures])
        table("Program, Change, Traced, Before, After, Predicted, Off by", rows)
        spread("All pairs", errors)
        if aside:
            spread("Those kept aside (†)", aside)

    def show_advice(self, with_aside: bool) -> None:
        rows, right = [], 0
        for number, loop in enumerate(LOOPS):
            if loop in LOOPS_ASIDE and not with_aside:
                continue
            gains = {one: self.step_ns(loop, "none") - self.step_ns(loop, one) for one in faults(loop)}
            best = max(gains, key=gains.__getitem__)
            first = self.explain(f"faults-{number}")["advice"][0]
            named = first["rule"] or first["place"].split()[0]
            advised = FAULTS.get(named, named)
            right += advised == best
            saves = " to ".join(dict.fromkeys(ms(first[f"saves_{end}_ns"]) for end in ("least", "most")))
            really = ", ".join(f"`{one}` {ms(gains[one])}" for one in sorted(gains, key=lambda one: -gains[one]))
            step = ms(self.step_ns(loop, "none")) + " (†)" * (loop in LOOPS_ASIDE)
            rows.append([step, really, f"`{advised}` {saves}"])
        print()
        table("Step, What each change saved, First advice", rows)
        print(f"The first advice is the best change in {right} of {len(rows)}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-explain", description=__doc__)
    parser.add_argument("tracer", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path, nargs="?", default=STORED, help="in place of the stored one")
    parser.add_argument("--record", action="store_true", help="first fill the folder, on a GPU")
    parser.add_argument("--tuning", action="store_true", help="leave out what is kept aside")
    options = parser.parse_args()
    if options.record:
        record(options.tracer, options.folder)
    results = Results(options.tracer, options.folder)
    results.show_pairs(not options.tuning)
    results.show_advice(not options.tuning)
    spread("The unchanged replay", results.replay_errors)


if __name__ == "__main__":
    main()
