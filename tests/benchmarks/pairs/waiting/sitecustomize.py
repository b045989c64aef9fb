"""Lets many Python programs load their packages at once, and then run one at a time. See `turn.py`."""

import fcntl
import importlib
import os
import sys

if "TURN" in os.environ and "torch.distributed.run" not in sys.orig_argv:
    for package in os.environ["TURN_IMPORTS"].split():
        importlib.import_module(package)
    with open(os.environ.pop("TURN"), "ab", buffering=0) as turn:
        turn.write(b".")
        fcntl.flock(turn, fcntl.LOCK_SH)
