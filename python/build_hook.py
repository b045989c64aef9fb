"""Builds the wheel's native files with Cargo.

The command is installed as a script, so that it starts without Python. It finds the other files
from its own path. With WHEEL_GLIBC set, as by scripts/build-wheel, Zig links for that glibc,
and for the architecture in WHEEL_MACHINE if that is set too.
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
MACHINE = os.environ.get("WHEEL_MACHINE") or platform.machine()
STRIP = "strip" if platform.machine() == MACHINE else f"{MACHINE}-linux-gnu-strip"
INSTALLED = "libexec/cuda-tracer"
LICENCE_FILES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE")
STANDARD_LIBRARY = """The programs and the library in this wheel are built with the software below.

==== The Rust standard library: MIT OR Apache-2.0 ====

Copyright The Rust Project Contributors. LICENSE-APACHE, beside this file, has the terms."""


def build(root: str, glibc: str | None) -> list[dict[str, Any]]:
    """Returns Cargo's message about each crate."""
    command = ["cargo", "build"]
    if glibc:
        command = ["cargo", "zigbuild", f"--target={MACHINE}-unknown-linux-gnu.{glibc}"]
    command += ["--locked", "--release", "--message-format=json-render-diagnostics"]
    command += [f"--package={package}" for package in PACKAGES]
    ran = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True, check=False)
    if ran.returncode != 0:
        raise SystemExit("cuda-tracer: Cargo failed, and has said why above")
    messages = [json.loads(line) for line in ran.stdout.splitlines() if line.startswith("{")]
    return [message for message in messages if message["reason"] == "compiler-artifact"]


def notices(root: str, artifacts: list[dict[str, Any]]) -> str:
    """The licence of each crate that was built, and of the C code that it bundles."""
    command = ["cargo", "metadata", "--locked", "--format-version=1", "--filter-platform"]
    command.append(f"{MACHINE}-unknown-linux-gnu")
    crates = json.loads(subprocess.check_output(command, cwd=root))["packages"]
    built = {artifact["package_id"] for artifact in artifacts}
    parts = [STANDARD_LIBRARY]
    for crate in sorted(crates, key=lambda crate: crate["id"]):
        if crate["id"] in built and crate["source"]:
            parts.append(f"==== {crate['name']} {crate['version']}: {crate['license']} ====")
            folder = Path(crate["manifest_path"]).parent
            for file in sorted(folder.rglob("*")):
                if file.is_file() and file.name.upper().startswith(LICENCE_FILES):
                    text = file.read_text(encoding="utf-8", errors="replace")
                    parts.append(f"-- {file.relative_to(folder)} --\n\n{text}")
    return "\n\n".join(parts)


class CargoHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if platform.system() != "Linux":
            raise SystemExit("cuda-tracer runs only on Linux")
        for tool, source in [("cargo", "Rust (https://rustup.rs)"), (STRIP, "binutils")]:
            if not shutil.which(tool):
                raise SystemExit(f"cuda-tracer: building needs {source}; a wheel needs nothing")
        glibc = os.environ.get("WHEEL_GLIBC")
        if platform.machine() != MACHINE and not glibc:
            raise SystemExit("cuda-tracer: only scripts/build-wheel can build for WHEEL_MACHINE")
        system = f"manylinux_{glibc.replace('.', '_')}" if glibc else "linux"
        build_data.update(pure_python=False, tag=f"py3-none-{system}_{MACHINE}")

        self.stripped = tempfile.TemporaryDirectory()
        artifacts = build(self.root, glibc)
        for artifact in artifacts:
            if artifact["target"]["kind"] not in (["bin"], ["cdylib"]):
                continue
            file = Path(artifact["filenames"][0])
            copy = os.path.join(self.stripped.name, file.name)
            subprocess.run([STRIP, "-o", copy, str(file)], check=True)
            if file.name == "tracer":
                build_data["shared_scripts"][copy] = file.name
            else:
                build_data["shared_data"][copy] = f"{INSTALLED}/{file.name}"
        build_data["shared_data"]["injector/include/tracer.h"] = f"{INSTALLED}/tracer.h"
        file = Path(self.stripped.name, "THIRD-PARTY-NOTICES")
        file.write_text(notices(self.root, artifacts), encoding="utf-8")
        licences = f"cuda_tracer-{self.metadata.version}.dist-info/licenses"
        build_data["force_include"][str(file)] = f"{licences}/{file.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stripped.cleanup()
