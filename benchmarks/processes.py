"""Timing whole processes."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

from benchmarks import WORK

EYESTREAM = [sys.executable, "-m", "eyestream"]
STORE = WORK / "out.zarr"


@dataclass(frozen=True)
class Cost:
    """What a process took, from its start to its exit."""

    seconds: float
    peak_mb: float
    output: str


def timed(*command):
    """Run a command to its end."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command, output)
    return Cost(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, output)


def track(source, *options, output=STORE):
    """Run `eyestream track` from scratch."""
    return timed(*EYESTREAM, "track", source, "-o", output, "--overwrite", *options)


def store_size(store=STORE):
    """Return a store's bytes and its number of files."""
    sizes = [path.stat().st_size for path in store.rglob("*") if path.is_file()]
    return sum(sizes), len(sizes)
