"""Start-up, latency, memory against length, many short clips, and small frames."""

import os
import shutil
import sys
import timeit

import numpy as np
from numpy.polynomial import polynomial
from skimage.measure import EllipseModel

import eyestream
from benchmarks import DATA, WORK
from benchmarks.clips import RATE, encoded, looped
from benchmarks.processes import EYESTREAM, store_size, timed, track
from eyestream.geometry.ellipse import fit_pupils
from eyestream.geometry.eyelids import fit_lids
from eyestream.inference.model import load_model
from eyestream.pipeline.fitting import role_indices
from eyestream.video.index import index_video

HOUR_STORE = WORK / "neon-hour.zarr"
NEON = "Neon Sensor Module v1 ps1"


def neon_recording(frames):
    """Return a Neon folder in which the real recording's second part repeats."""
    folder = WORK / f"neon-{frames}"
    looped(DATA / "train" / "neon" / "Neon Sensor Module v1 ps2.mp4", frames, folder / f"{NEON}.mp4")
    (1_728_546_105_870_000_000 + np.arange(frames) * 10**9 // RATE).tofile(folder / f"{NEON}.time")
    return folder


def latency():
    """Print the time of the fits, of one live frame, of --help and of a short clip."""
    clip = encoded("three-blinks.mp4", 400, "h264")
    frames = np.array([picture.pixels[..., 0] for picture in index_video(clip)[0].span(0, 284).decode(colour=False)])
    tracker, (pupil, *lids) = eyestream.Tracker(), role_indices(load_model().contract.roles)
    found = tracker.process(frames)
    keypoints = np.dstack([found.keypoints, found.likelihood])[found.pupil_x.notnull()]

    def with_libraries():
        for points in keypoints.astype(float):
            EllipseModel.from_estimate(points[pupil, :2])
            for lid in lids[:2]:
                polynomial.polyfit(*points[lid, :2].T, 4, w=points[lid, 2])

    for name, fit in (
        ("ours", lambda: (fit_pupils(keypoints, pupil), fit_lids(keypoints, *lids))),
        ("numpy and scikit-image", with_libraries),
    ):
        print(
            f"The two fits, {name}: "
            f"{np.median(timeit.repeat(fit, number=1, repeat=7)) / len(keypoints) * 1e6:.1f} us a frame"
        )
    calls = [timeit.timeit(lambda frame=frame: tracker.process(frame), number=1) * 1e3 for frame in frames]
    print(
        f"Tracker, one 400x400 frame: median {np.median(calls):.2f} ms, "
        f"99th percentile {np.percentile(calls, 99):.2f} ms"
    )
    print(f"eyestream --help: {np.median([timed(*EYESTREAM, '--help').seconds for _ in range(5)]):.2f} s")
    for name, video in (
        ("300 frames at 400x400", looped(clip, 300)),
        ("three-blinks.mp4 as it is", DATA / "eval" / "clips" / "three-blinks.mp4"),
    ):
        print(f"{name}: {np.median([track(video).seconds for _ in range(3)]):.2f} s")


def short_clips():
    """Print the rate over 200 ten-second clips beside that of one long video."""
    clip, folder = encoded("core-192-overexposed.avi", 192, "mjpeg"), WORK / "clips"
    for path in (folder, WORK / "clip-results"):
        shutil.rmtree(path, ignore_errors=True)
    folder.mkdir()
    for number in range(200):
        os.link(looped(clip, 10 * RATE), folder / f"{number}.mp4")
    long, short = (
        120_000 / track(looped(clip, 120_000)).seconds,
        200 * 10 * RATE / track(folder, output=WORK / "clip-results").seconds,
    )
    print(f"192x192 MJPEG: {long:,.0f} a second in one video, {short:,.0f} in 200 clips ({short / long:.0%})")


def tenfold():
    """Print the rate and memory at 400x400 for 60,000 frames and for ten times as many."""
    for frames in (60_000, 600_000):
        cost = track(looped(encoded("three-blinks.mp4", 400, "h264"), frames))
        print(f"400x400 H.264, {frames:,} frames: {frames / cost.seconds:,.0f} a second, {cost.peak_mb:.0f} MB")


def length():
    """Print the rate, memory and store of Neon recordings of a minute and an hour."""
    for minutes in (1, 60):
        frames = minutes * 60 * RATE
        cost, (size, files) = track(neon_recording(frames), output=HOUR_STORE), store_size(HOUR_STORE)
        print(
            f"Neon, {minutes} min: {2 * frames / cost.seconds:,.0f} eye images a second, {cost.peak_mb:.0f} MB, "
            f"{files:,} files, {size / 2 / frames:.0f} B a row"
        )
    opening = (
        f"from eyestream import open; import timeit; print(timeit.timeit(lambda: open({str(HOUR_STORE)!r}), number=1))"
    )
    print(f"eyestream.open on the hour, after imports: {float(timed(sys.executable, '-c', opening).output):.2f} s")


if __name__ == "__main__":
    for measure in (latency, short_clips, tenfold, length):
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            measure()
