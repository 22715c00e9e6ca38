"""Kill runs at random moments, and compare every resumed result with the unbroken one."""

import shutil
import subprocess
import sys
import time

import numpy as np
import typer
import xarray as xr

import eyestream
from benchmarks import WORK
from benchmarks.clips import encoded, looped
from eyestream.results.store import read_attributes

STORE = WORK / "killed.zarr"
# Commits often, so that many kills land in a write, and says when it has started up.
_RUN = """
import sys
from eyestream.pipeline import api, run
run.COMMIT_S = 0.1
print(flush=True)
api.track_many(*sys.argv[1:])
"""


def main(kills: int = 100, seed: int = 0):
    """Kill each result's runs again and again, at a moment within an unbroken run's length, until it is complete."""
    source, rng = looped(encoded("core-192-overexposed.avi", 192, "h264"), 11_000), np.random.default_rng(seed)
    started = time.perf_counter()
    unbroken = eyestream.track(source, WORK / "unbroken.zarr", overwrite=True)
    length, killed, results = time.perf_counter() - started, 0, 0
    while killed < kills:
        shutil.rmtree(STORE, ignore_errors=True)
        while not (read_attributes(STORE) or {}).get("complete"):
            with subprocess.Popen([sys.executable, "-c", _RUN, source, STORE], stdout=subprocess.PIPE) as process:
                process.stdout.readline()
                try:
                    assert process.wait(rng.uniform(0, 0.7 * length)) == 0
                except subprocess.TimeoutExpired:
                    process.kill()
                    killed += 1
        xr.testing.assert_identical(eyestream.open(STORE), unbroken)
        results += 1
    print(f"{killed} kills; all {results} resumed results are identical to the unbroken one")


if __name__ == "__main__":
    typer.run(main)
