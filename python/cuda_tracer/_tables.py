"""A trace as Arrow tables, through `tracer export --format parquet`."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow


class TraceError(Exception):
    """A trace could not be read. The message says why."""


def _command() -> str:
    """The one that was installed with this module, whose environment need not be on PATH."""
    for prefix in Path(__file__).absolute().parents:
        if (prefix / "libexec/cuda-tracer").is_dir() and (prefix / "bin/tracer").is_file():
            return str(prefix / "bin/tracer")
    on_path = shutil.which("tracer")
    if on_path is None:
        raise FileNotFoundError("there is no `tracer` command; install cuda-tracer again")
    return on_path


def tables(
    trace: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], *more: str | os.PathLike[str]
) -> dict[str, pyarrow.Table]:
    """Reads traces, or folders of them, into memory. The keys are the names of the tables.

    It takes several paths, or a list of them. It warns if a trace was cut short, or lost something.
    """
    try:
        import pyarrow.dataset
    except ImportError as error:
        raise ImportError("cuda_tracer.tables needs pyarrow: pip install pyarrow") from error

    traces = [trace, *more] if isinstance(trace, (str, bytes, os.PathLike)) else [*trace, *more]
    by_rank = pyarrow.dataset.partitioning(pyarrow.schema([("rank", "int64")]), flavor="hive")
    with tempfile.TemporaryDirectory(prefix="tracer-tables") as folder:
        export = [_command(), "export", "--format", "parquet", "-o", folder, "--", *traces]
        ran = subprocess.run(export, capture_output=True, errors="replace", check=False)
        said = [line.replace("tracer: ", "", 1) for line in ran.stderr.splitlines()]
        if ran.returncode != 0:
            raise TraceError("\n".join(said) or f"tracer ended with status {ran.returncode}")
        found = {
            table.name: pyarrow.dataset.dataset(table, partitioning=by_rank).to_table()
            for table in sorted(Path(folder).iterdir())
        }

    doubts = [line for line in said if not line.startswith("wrote ")]
    if doubts:
        warnings.warn("\n".join(doubts), stacklevel=2)
    return found
