"""Blinks and the exports on an hour of two eyes at 200 Hz, and the overlay at 400x400."""

import shutil
import sys
import timeit

import numpy as np
import zarr

import eyestream
from benchmarks import WORK
from benchmarks.clips import RATE, encoded, looped
from benchmarks.processes import EYESTREAM, timed, track
from benchmarks.scaling import HOUR_STORE, neon_recording
from eyestream_trainer.rendering.videos import Blink

OUTPUT = WORK / "analysis"


def lively_hour(path):
    """Return the tracked hour with 20 blinks a minute and fresh noise: its looped video has too little of both."""
    if not HOUR_STORE.exists():
        track(neon_recording(3600 * RATE), output=HOUR_STORE)
    store, rng = shutil.copytree(HOUR_STORE, path), np.random.default_rng(0)
    time, closure = np.arange(3600 * RATE) / RATE, np.zeros(3600 * RATE)
    for onset in np.arange(1, 3598, 3) + rng.random(1199):
        rows = slice(int(onset * RATE), int((onset + 1) * RATE))
        closure[rows] = Blink(onset, depth=rng.choice([0.5, 1])).closure(time[rows])
    for _, eye in zarr.open_group(store).groups():
        eye["aperture"][:] = (40 * (1 - closure) + rng.normal(0, 0.4, len(time))).clip(0)
        eye["pupil_major"][:] = np.where(
            closure < 0.4, 20 + 3 * np.sin(time / 3) + rng.normal(0, 0.15, len(time)), np.nan
        )
    return store


def main():
    """Time each as a whole process, and blink finding from Python too."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    store, find_blinks = lively_hour(OUTPUT / "hour.zarr"), eyestream.find_blinks
    print(
        "find_blinks: "
        f"{timeit.timeit(lambda: find_blinks(store), number=1):.2f} s for {len(find_blinks(store)):,} events"
    )
    jobs = {"blinks.csv": ["blinks"], "dlc.csv": ["export", "--to", "dlc"]}
    jobs |= {f"out.{to}": ["export", "--to", to] for to in ("csv", "parquet", "pupil", "bids", "nwb")}
    for name, arguments in jobs.items():
        if len(sys.argv) == 1 or name in sys.argv:
            cost = timed(*EYESTREAM, *arguments, store, "-o", OUTPUT / name)
            print(f"{name}: {cost.seconds:.1f} s, {cost.peak_mb:.0f} MB of memory")
    track(looped(encoded("three-blinks.mp4", 400, "h264"), 10_000), output=OUTPUT / "clip.zarr")
    print(
        "overlay: "
        f"{10_000 / timed(*EYESTREAM, 'overlay', OUTPUT / 'clip.zarr', '-o', OUTPUT / 'overlay.mp4').seconds:.0f} "
        "frames a second"
    )


if __name__ == "__main__":
    main()
