"""Timing whole processes."""

import subprocess
import sys
from dataclasses import dataclass

from benchmarks import WORK

EYESTREAM = [sys.executable, "-m", "eyestream"]
STORE = WORK / "out.zarr"
# A small process in between, because a child's peak memory starts at its parent's.
_STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    """What a process took, from its start to its exit."""

    seconds: float
    peak_mb: float
    output: str


def timed(*command):
    """Run a command to its end."""
    run = subprocess.run(
        [sys.executable, "-c", _STOPWATCH, *map(str, command)], stdout=subprocess.PIPE, text=True, check=True
    )
    output, _, figures = run.stdout.rstrip().rpartition("\n")
    seconds, peak_kib = map(float, figures.split())
    return Cost(seconds, peak_kib * 1024 / 1e6, output)


def track(source, *options, output=STORE):
    """Run `eyestream track` from scratch."""
    return timed(*EYESTREAM, "track", source, "-o", output, "--overwrite", *options)


def store_size(store=STORE):
    """Return a store's bytes and its number of files."""
    sizes = [path.stat().st_size for path in store.rglob("*") if path.is_file()]
    return sum(sizes), len(sizes)
