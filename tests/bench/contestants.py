"""Runs a program under each way of tracing it, and checks that the work was really captured."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import nsys

HERE = Path(__file__).resolve().parent
UNTRACED, FLOOR, CALLBACKS, NSYS, TRACER = "untraced", "floor", "floor+callbacks", "nsys", "tracer"


@dataclass
class Result:
    facts: dict[str, float]
    """What the program printed."""
    ended_ns: int
    resident_mib: list[float]
    """Sampled through the run, if asked for."""
    operations: int = 0
    file_bytes: int = 0
    file_finished_ns: int = 0


@dataclass
class Arena:
    built: Path
    folder: Path
    storm: Path = field(init=False)

    def __post_init__(self) -> None:
        nvcc = shutil.which("nvcc") or sys.exit("nvcc is not on PATH")
        toolkit = Path(nvcc).resolve().parents[1]
        self.storm = self.folder / "storm"
        flags = ["-O2", "-std=c++20", "-arch=native"]
        subprocess.run([nvcc, *flags, HERE / "storm.cu", "-o", self.storm], check=True)
        floor = ["cc", "-O2", "-shared", "-fPIC", str(HERE / "floor.c"), "-lcupti"]
        for root in (toolkit, toolkit / "extras/CUPTI"):
            floor += [f"-I{root}/include", f"-L{root}/lib64", f"-Wl,-rpath,{root}/lib64"]
        subprocess.run([*floor, "-o", self.folder / "floor.so"], check=True)

    def run(self, contestant: str, command: list[str], watch_memory: bool = False) -> Result:
        trace, report = self.folder / "run.pftrace", self.folder / "report"
        environment = dict(os.environ)
        if contestant in (FLOOR, CALLBACKS):
            environment["CUDA_INJECTION64_PATH"] = str(self.folder / "floor.so")
            environment.update({"FLOOR_CALLBACKS": "1"} if contestant == CALLBACKS else {})
        elif contestant == NSYS:
            command = [*nsys.profile(report), *command]
        elif contestant == TRACER:
            trace.unlink(missing_ok=True)
            command = [str(self.built / "tracer"), "run", "-o", str(trace), "--", *command]

        pipe = subprocess.PIPE
        process = subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True)
        resident: list[float] = []
        if watch_memory:
            watched = (process, contestant == TRACER, resident)
            threading.Thread(target=watch, args=watched, daemon=True).start()
        stdout, stderr = process.communicate()
        facts = {
            key: float(value) for key, value in re.findall(r"(\w+)=([\d.]+)$", stdout, re.MULTILINE)
        }
        result = Result(facts, time.time_ns(), resident)
        if process.returncode != 0 or "incomplete" in stderr or "cut short" in stderr:
            sys.exit(f"{contestant} failed on {command}: {stderr}")

        if contestant == NSYS:
            result.operations = sum(map(nsys.counts(report).__getitem__, nsys.TABLES))
            result.file_bytes = report.with_suffix(".nsys-rep").stat().st_size
        elif contestant == TRACER:
            wrote = "".join(re.findall(r"^tracer: wrote .*", stderr, re.MULTILINE))
            result.operations = sum(map(int, re.findall(r"(\d+) (?:kernel|cop|memset)", wrote)))
            result.file_bytes = trace.stat().st_size
            result.file_finished_ns = trace.stat().st_mtime_ns
        else:
            result.operations = int(facts.get("captured", 0))
        if contestant != UNTRACED and result.operations != facts["kernels"]:
            sys.exit(f"{contestant} captured {result.operations} of {facts['kernels']}: {stderr}")
        return result


def watch(process: subprocess.Popen[str], its_child: bool, resident: list[float]) -> None:
    while process.returncode is None:
        time.sleep(0.1)
        try:
            pid = str(process.pid)
            if its_child:
                pid = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        except (OSError, IndexError):
            continue
        resident.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
