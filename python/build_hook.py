"""Builds the wheel's native files with Cargo.

The command is installed as a script, so that it starts without Python. It finds the other files
from its own path. With WHEEL_GLIBC set, as by scripts/build-wheel, Zig links for that glibc.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGES = ["tracer", "tracer-injector", "tracer-samples", "tracer-replay"]
INSTALLED = "libexec/cuda-tracer"


def build(root: str, glibc: str | None) -> list[Path]:
    """Returns the programs and the library."""
    command = ["cargo", "build"]
    if glibc:
        command = ["cargo", "zigbuild", f"--target={platform.machine()}-unknown-linux-gnu.{glibc}"]
    command += ["--locked", "--release", "--message-format=json-render-diagnostics"]
    command += [f"--package={package}" for package in PACKAGES]
    ran = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True, check=False)
    if ran.returncode != 0:
        raise SystemExit("cuda-tracer: Cargo failed, and has said why above")
    messages = [json.loads(line) for line in ran.stdout.splitlines() if line.startswith("{")]
    artifacts = [message for message in messages if message["reason"] == "compiler-artifact"]
    return [
        Path(artifact["filenames"][0])
        for artifact in artifacts
        if artifact["target"]["kind"] in (["bin"], ["cdylib"])
    ]


class CargoHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if platform.system() != "Linux":
            raise SystemExit("cuda-tracer runs only on Linux")
        for tool, source in [("cargo", "Rust (https://rustup.rs)"), ("strip", "binutils")]:
            if not shutil.which(tool):
                raise SystemExit(f"cuda-tracer: building needs {source}; a wheel needs nothing")
        glibc = os.environ.get("WHEEL_GLIBC")
        system = f"manylinux_{glibc.replace('.', '_')}" if glibc else "linux"
        build_data.update(pure_python=False, tag=f"py3-none-{system}_{platform.machine()}")

        self.stripped = tempfile.TemporaryDirectory()
        for file in build(self.root, glibc):
            copy = os.path.join(self.stripped.name, file.name)
            subprocess.run(["strip", "-o", copy, str(file)], check=True)
            if file.name == "tracer":
                build_data["shared_scripts"][copy] = file.name
            else:
                build_data["shared_data"][copy] = f"{INSTALLED}/{file.name}"
        build_data["shared_data"]["injector/include/tracer.h"] = f"{INSTALLED}/tracer.h"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stripped.cleanup()
