"""Kill runs at random moments, and compare every resumed result with the unbroken one."""

import multiprocessing
import shutil
import time

import numpy as np
import typer
import xarray as xr

import eyestream
from benchmarks import WORK
from benchmarks.scaling import neon_recording
from eyestream.pipeline import run
from eyestream.results.store import read_attributes

STORE = WORK / "killed.zarr"


def _track(source, ready):
    run.COMMIT_S = 0.1  # so that many kills land in a write
    eyestream.Tracker().process(np.zeros((8, 8), np.uint8))
    ready.set()
    eyestream.track_many(source, STORE)


def main(kills: int = 100, seed: int = 0):
    """Each result is killed again and again until it is complete. Moments are drawn after Python has started up."""
    source, rng, context = neon_recording(18_000), np.random.default_rng(seed), multiprocessing.get_context("spawn")
    unbroken = eyestream.track(source, WORK / "unbroken.zarr", overwrite=True)
    killed = results = 0
    while killed < kills:
        shutil.rmtree(STORE, ignore_errors=True)
        while not (read_attributes(STORE) or {}).get("complete"):
            process = context.Process(target=_track, args=(source, ready := context.Event()))
            process.start()
            ready.wait()
            time.sleep(rng.uniform(0, 2))
            process.kill()
            process.join()
            assert process.exitcode <= 0
            killed += process.exitcode < 0
        xr.testing.assert_identical(eyestream.open(STORE), unbroken)
        results += 1
    print(f"{killed} kills; all {results} resumed results are identical to the unbroken one")


if __name__ == "__main__":
    typer.run(main)
