"""A Python program that has loaded its packages and waits. Loading takes longer than the run that is timed."""

import fcntl
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


class Turn:
    def __init__(self, words: list[object], imports: str, ranks: int = 1) -> None:
        self.file, self.ranks = tempfile.NamedTemporaryFile(), ranks  # noqa: SIM115
        fcntl.flock(self.file, fcntl.LOCK_EX)
        waiting = {"TURN": self.file.name, "TURN_IMPORTS": imports}
        waiting["PYTHONPATH"] = str(Path(__file__).with_name("waiting"))
        self.process = subprocess.Popen(
            list(map(str, words)), env=os.environ | waiting, stdout=subprocess.PIPE, text=True
        )

    def wait_until_loaded(self) -> None:
        while Path(self.file.name).stat().st_size < self.ranks and self.process.poll() is None:
            time.sleep(0.05)

    def take(self) -> str:
        """Runs the program, and returns what it printed."""
        fcntl.flock(self.file, fcntl.LOCK_UN)
        output = self.process.communicate()[0]
        if self.process.returncode:
            sys.exit(f"{self.process.args!r} failed")
        return output
