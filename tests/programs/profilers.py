"""Runs kernels before, inside and after another profiler, twice, and prints what that one saw.

Usage: profilers.py torch|torch-first|jax|proton
"""

import gzip
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any


def report(round_: int, names: list[str]) -> None:
    print(f"saw_{round_}={sorted(Counter(name[:60] for name in names).items())}")


def with_torch(first: bool) -> None:
    import torch

    def work(count: int) -> None:
        values = torch.ones(1024).cuda()
        for _ in range(count):
            values += 1
        torch.cuda._sleep(2_000_000)
        values.sum().item()

    if not first:
        work(3)
    for round_ in range(2):
        with torch.profiler.profile() as profile:
            work(5 + round_)
        work(3)
        with tempfile.NamedTemporaryFile(suffix=".json") as file:
            profile.export_chrome_trace(file.name)
            trace = json.loads(Path(file.name).read_text())
        events = trace["traceEvents"]
        gpu = [event for event in events if event.get("cat") in ("kernel", "gpu_memcpy")]
        report(round_, [event["name"] for event in gpu])
        threads = {event["tid"] for event in events if event.get("cat") in ("cpu_op", "cuda_runtime")}
        linked = sum("External id" in event["args"] for event in gpu)
        print(f"saw_links_{round_}={linked} on {len(threads)} threads")
        for event in (event for event in gpu if "spin_kernel" in event["name"]):
            print(f"start_{round_}={trace['baseTimeNanoseconds'] + round(event['ts'] * 1000)}")
            print(f"duration_{round_}={round(event['dur'] * 1000)}")


def with_jax() -> None:
    import jax

    step, values = jax.jit(lambda x: jax.numpy.sin(x) + 1), jax.numpy.ones(1024)
    step(values).block_until_ready()
    for round_ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder):
                for _ in range(5 + round_):
                    step(values).block_until_ready()
            file = next(Path(folder).rglob("*.trace.json.gz"))
            events = json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]
        report(round_, [one["name"] for one in events if "kernel_details" in one.get("args", {})])
        step(values).block_until_ready()


def with_proton() -> None:
    import torch
    import triton.profiler as proton
    from triton_kernel import double

    def kernels(node: Any) -> list[str]:
        own = [node["frame"]["name"]] * node["metrics"].get("count", 0)
        return own + [name for child in node["children"] for name in kernels(child)]

    values = torch.ones(128).cuda()
    double[(1,)](values)
    for round_ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            proton.start(f"{folder}/profile")
            for _ in range(5 + round_):
                double[(1,)](values)
            torch.cuda.synchronize()
            proton.finalize()
            report(round_, kernels(json.loads(Path(folder, "profile.hatchet").read_text())[0]))
        double[(1,)](values)
    torch.cuda.synchronize()


if __name__ == "__main__":
    if sys.argv[1].startswith("torch"):
        with_torch(first=sys.argv[1] == "torch-first")
    else:
        {"jax": with_jax, "proton": with_proton}[sys.argv[1]]()
