"""Other pupil trackers, at their default settings, and the fastest way that we know to feed them.

`python -m benchmarks.peers NAME VIDEO` runs one over a video on every core, and prints how many frames it read.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import av
import numpy as np
import simplejpeg

NAMES = ("Pupil Labs 2D", "PuRe", "PuReST")
NOTHING = (np.nan, np.nan, np.nan)


def detector(name):
    """Return a function from a grey frame to x, y and major axis. The name 'decoding' does nothing."""
    if name == "decoding":
        return lambda frame: NOTHING
    if name == "Pupil Labs 2D":
        from pupil_detectors import Detector2D

        pupil_labs = Detector2D()

        def detect(frame):
            found = pupil_labs.detect(np.array(frame))
            return (*found["ellipse"]["center"], found["diameter"]) if found["confidence"] > 0 else NOTHING

        return detect

    from cheshm.pupil_detectors import PuRe, PuReST

    find = PuReST.PuReST().detect if name == "PuReST" else PuRe.detect_pupil
    return lambda frame: (*found["ellipse"][0], max(found["ellipse"][1])) if (found := find(frame)) else NOTHING


def run_share(name, path, shares, share):
    """Run a detector on one of `shares` equal stretches of a video, which starts at a keyframe."""
    detect, count = detector(name), 0
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.thread_count = 1
        keys = [entry.timestamp for entry in stream.index_entries if entry.is_keyframe]
        bounds = [keys[len(keys) * i // shares] for i in range(shares)] + [np.inf]
        container.seek(bounds[share], stream=stream)
        for packet in container.demux(stream):
            if packet.size and packet.dts < bounds[share]:
                continue
            ended = not packet.size or packet.dts >= bounds[share + 1]
            if stream.codec_context.name == "mjpeg":
                frames = [] if ended else [simplejpeg.decode_jpeg(packet, "GRAY")[..., 0]]
            else:
                frames = [_luma(frame) for frame in stream.codec_context.decode(None if ended else packet)]
            count += len([detect(frame) for frame in frames])
            if ended:
                return count


def _luma(frame):
    return np.frombuffer(frame.planes[0], np.uint8).reshape(frame.height, -1)[:, : frame.width]


if __name__ == "__main__":
    cores = os.cpu_count()
    with ProcessPoolExecutor(cores) as pool:
        print(sum(pool.map(partial(run_share, sys.argv[1], sys.argv[2], cores), range(cores))))
