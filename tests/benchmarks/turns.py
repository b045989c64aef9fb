"""Keeps a process of each contestant alive, and has them run short stretches of work in turns.

A machine's speed drifts by tens of percent within seconds, which this cancels. Two processes of one
program also differ by a percent or two for good, so there are several heats, each with its own.
"""

import random
import socket
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TextIO

from contestants import FLOOR, Arena, Contestant, Entry

RANDOM = random.Random(0)
PATIENCE_SECONDS = 300

Times = dict[str, dict[str, list[float]]]
"""For each workload and contestant, each heat's mean nanoseconds for one unit of work."""


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    units: int
    """In one turn."""
    rounds: int
    heats: int | None = None
    """Where fewer than all take part."""


class Player:
    def __init__(self, arena: Arena, contestant: Contestant, program: list[object]) -> None:
        self.entry = Entry(arena, contestant)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(self.entry.folder / "socket"))
        self.listener.listen()
        self.listener.settimeout(1)
        self.entry.start(*program, self.entry.folder / "socket")

    def meet(self) -> None:
        for _ in range(PATIENCE_SECONDS):
            try:
                with self.listener.accept()[0] as peer:
                    self.line: TextIO = peer.makefile("rw")
                    self.listener.close()
                    return
            except TimeoutError:
                if self.entry.process.poll() is not None:
                    break
        sys.exit(f"{self.entry.contestant.name} did not start: {self.entry.output()}")

    def play(self, workload: Workload) -> float:
        print(workload.name, workload.units, file=self.line, flush=True)
        answer = self.line.readline() or sys.exit(self.entry.output())
        return int(answer) / workload.units


def check(heat: list[Entry]) -> None:
    """A program that cannot count its own operations must show every tool as many as the floor."""
    floors = [entry.operations() for entry in heat if entry.contestant == FLOOR]
    for entry in heat:
        if entry.contestant.captures != "little":
            entry.check(entry.facts.get("operations") or floors[0])


def compete(
    arena: Arena,
    program: list[object],
    contestants: list[Contestant],
    workloads: list[Workload],
    heats: int,
) -> tuple[Times, list[list[Entry]]]:
    """Also returns each heat's finished processes."""
    field = [[Player(arena, one, program) for one in contestants] for _ in range(heats)]
    players = [player for heat in field for player in heat]
    for player in players:
        player.meet()
    times: Times = {}
    for workload in workloads:
        times[workload.title] = defaultdict(list)
        for heat in field[: workload.heats]:
            sums = dict.fromkeys(heat, 0.0)
            # The first round only warms up.
            for number in range(workload.rounds + 1):
                for player in RANDOM.sample(heat, len(heat)):
                    sums[player] += player.play(workload) * (number > 0)
            for player, total in sums.items():
                times[workload.title][player.entry.contestant.name].append(total / workload.rounds)
    for player in players:
        player.line.close()
    entries = [[player.entry.wait() for player in heat] for heat in field]
    with ThreadPoolExecutor() as pool:
        list(pool.map(check, entries))
    return times, entries
