"""Frames a second at 400x400, from file to closed store, beside PuReST and beside decoding alone."""

import sys
from itertools import product

import typer

from benchmarks.clips import encoded, looped
from benchmarks.processes import store_size, timed, track


def main(frames: int = 60_000, only: str = ""):
    """Time each clip and codec whose name contains `only`."""
    print("| Clip | eyestream | PuReST | Ratio | Decoding alone | Share of it | Peak memory | Stored per frame |")
    for name, codec in product(("core-400-a.avi", "three-blinks.mp4"), ("mjpeg", "h264")):
        if only not in f"{name} {codec}":
            continue
        clip = encoded(name, 400, codec)
        video = looped(clip, frames)
        track(clip)  # numba compiles on a first run
        ours = track(video)
        peer, decoding = (
            timed(sys.executable, "-m", "benchmarks.peers", peer, video) for peer in ("PuReST", "decoding")
        )
        assert int(peer.output) == int(decoding.output) == frames and f"{frames:,} frames" in ours.output
        print(
            f"| {name}, {codec} | {frames / ours.seconds:,.0f} | {frames / peer.seconds:,.0f} | "
            f"{peer.seconds / ours.seconds:.2f} "
            f"| {frames / decoding.seconds:,.0f} | {decoding.seconds / ours.seconds:.0%} "
            f"| {ours.peak_mb:.0f} MB | {store_size()[0] / frames:.0f} B |"
        )


if __name__ == "__main__":
    typer.run(main)
