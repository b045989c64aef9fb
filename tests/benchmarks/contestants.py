"""The ways of tracing a program, and the check that each really captured its work."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import nsys

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Contestant:
    name: str
    tool: Literal["none", "floor", "nsys", "torch", "tracer"]
    settings: str = ""
    """The floor's words, or variables."""
    captures: Literal["operations", "calls", "little"] = "operations"
    built: Path | None = None
    """The folder of another build of the tracer."""


UNTRACED = Contestant("untraced", "none", captures="little")
FLOOR = Contestant("floor", "floor")
CALLBACKS = Contestant("floor + callbacks", "floor", "driver runtime")
BLIND = Contestant("driver callbacks alone", "floor", "driver blind", "little")
STOPPED = Contestant("floor, stopped", "floor", "stops", "little")
NSYS = Contestant("nsys", "nsys")
TORCH = Contestant("torch.profiler", "torch")
TORCH_ALL = Contestant("torch.profiler with stacks, shapes and memory", "torch", "PROFILE_ALL=1")
LIGHT = Contestant("light,+driver-launches", "tracer", "TRACER_RECORD=light,+driver-launches", "calls")
DEFAULT = Contestant("default", "tracer")
DRIVER = Contestant("+driver-launches", "tracer", "TRACER_RECORD=+driver-launches")
NO_SAMPLES, NO_LINES, TENSORS, OPERATORS = (
    Contestant(part, "tracer", f"TRACER_RECORD={part}")
    for part in ("-host-samples", "-lines", "+tensors", "+operators")
)
FULL = Contestant("full", "tracer", "TRACER_RECORD=full")
BEFORE = Contestant("before a window", "tracer", "TRACER_START=manual", "little")
AFTER = Contestant("after a window", "tracer", "TRACER_RANGE=start-up", "little")
PRODUCTION = Contestant("production", "tracer", "TRACER_RECORD=production", "little")
PLANNED = Contestant("production, with CUPTI", "tracer", "TRACER_RECORD=production TRACER_START=manual", "little")
COUNTERS = Contestant("+counters", "tracer", "TRACER_RECORD=+counters")
WHOLE_GRAPHS = Contestant("-graph-nodes", "tracer", "TRACER_RECORD=-graph-nodes", "little")
SAMPLE = Contestant("a fiftieth of the time", "tracer", "TRACER_EVERY=500ms TRACER_DURATION=10ms", "little")
KERNEL_LINES = Contestant("+kernel-lines", "tracer", "TRACER_RECORD=+kernel-lines")


@dataclass
class Arena:
    """Builds the workloads and the floor into `folder`."""

    built: Path
    folder: Path

    def __post_init__(self) -> None:
        nvcc = shutil.which("nvcc") or sys.exit("nvcc is not on PATH")
        toolkit = Path(nvcc).resolve().parents[1]
        self.workloads, self.floor = self.folder / "workloads", self.folder / "floor.so"
        flags = ["-O2", "-std=c++20", "-arch=native"]
        subprocess.run([nvcc, *flags, HERE / "workloads.cu", "-o", self.workloads], check=True)
        floor = ["cc", "-O2", "-shared", "-fPIC", str(HERE / "floor.c"), "-lcupti"]
        for root in (toolkit, toolkit / "extras/CUPTI"):
            floor += [f"-I{root}/include", f"-L{root}/lib64", f"-Wl,-rpath,{root}/lib64"]
        subprocess.run([*floor, "-o", self.floor], check=True)


@dataclass
class Entry:
    """One process of one contestant."""

    arena: Arena
    contestant: Contestant
    facts: dict[str, int] = field(default_factory=dict)
    """What the program printed."""

    def __post_init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=self.arena.folder))
        names = {"nsys": "run.nsys-rep", "torch": "run.json"}
        self.file = self.folder / names.get(self.contestant.tool, "run.pftrace")

    def start(self, *program: object) -> "Entry":
        command, environment = list(map(str, program)), dict(os.environ)
        environment.update(re.findall(r"(\w+)=(\S+)", self.contestant.settings))
        match self.contestant.tool:
            case "floor":
                environment["CUDA_INJECTION64_PATH"] = str(self.arena.floor)
                environment["FLOOR"] = self.contestant.settings
            case "nsys":
                command = [*nsys.profile(self.file.with_suffix("")), *command]
            case "torch":
                command.append(str(self.file))
            case "tracer":
                command = [*self.tracer("run", "-o", self.file, "--"), *command]
        with (self.folder / "output").open("w") as output:
            self.process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        return self

    def tracer(self, *arguments: object) -> list[str]:
        return list(map(str, [(self.contestant.built or self.arena.built) / "tracer", *arguments]))

    def output(self) -> str:
        return (self.folder / "output").read_text()

    def wait(self) -> "Entry":
        status, output = self.process.wait(), self.output()
        if status != 0 or re.search("incomplete|cut short|tracing (is off|goes on)", output):
            sys.exit(f"{self.contestant.name} failed: {output}")
        self.facts = {key: int(n) for key, n in re.findall(r"(\w+)=(\d+)$", output, re.MULTILINE)}
        return self

    def summary(self) -> dict[str, Any]:
        command = self.tracer("summary", "--format", "json", self.file)
        summary: dict[str, Any] = json.loads(subprocess.check_output(command))
        return summary

    def operations(self) -> int:
        """How many kernels, copies and memsets the tool captured."""
        match self.contestant.tool:
            case "nsys":
                return sum(map(nsys.counts(self.file.with_suffix("")).__getitem__, nsys.TABLES))
            case "torch":
                kinds = r'"cat": ?"(kernel|gpu_memcpy|gpu_memset)"'
                return len(re.findall(kinds, self.file.read_text()))
            case "tracer":
                wrote = "".join(re.findall(r"^tracer: wrote .*", self.output(), re.MULTILINE))
                return sum(map(int, re.findall(r"(\d+) (?:kernel|cop|memset)", wrote)))
        return self.facts["captured"]

    def check(self, operations: int) -> None:
        """`operations` is how many the program ran."""
        name, captures = self.contestant.name, self.contestant.captures
        pairs = [(self.operations(), operations)] if captures == "operations" else []
        has_more = captures == "calls" or self.facts.get("ranges") or self.facts.get("allocations")
        if self.contestant.tool == "tracer" and captures != "little" and has_more:
            summary = self.summary()
            calls = {row["name"]: row["count"] for row in summary["calls"]}
            launched = summary["totals"]["launch_calls"] + summary["totals"]["copy_calls"]
            launched += sum(count for call, count in calls.items() if "Memset" in call)
            ranges = {row["name"]: row["host_time"]["count"] for row in summary["ranges"]}
            pairs += [
                (launched, self.facts.get("launch_calls", operations)),
                (ranges.get("layer", 0), self.facts.get("ranges", 0)),
                (calls.get("cudaFree", 0), self.facts.get("allocations", calls.get("cudaFree", 0))),
            ]
        if any(captured != ran for captured, ran in pairs):
            sys.exit(f"{name} did not capture all that ran: {pairs}")
