"""Long videos of real eyes, made by encoding a short clip once and repeating its packets."""

import av
import cv2

from benchmarks import DATA, WORK
from eyestream.video.encoding import repeat_video, write_video

RATE = 200
CODECS = {
    "mjpeg": ("mjpeg", "yuvj422p", {"qmin": "3", "qmax": "3"}),
    "h264": ("libx264", "yuv420p", {"crf": "18"}),
    "hevc": ("libx265", "yuv420p", {"crf": "20", "x265-params": "log-level=none"}),
    "ffv1": ("ffv1", "gray", {"g": "1"}),
}


def encoded(name, size, codec):
    """Return up to 400 frames of one of the evaluation clips, resized to a square or to (width, height)."""
    shape, side = (size, size[1]) if isinstance(size, tuple) else ((size, size), size)
    path = WORK / f"{name.partition('.')[0]}-{side}-{codec}.{'mkv' if codec == 'ffv1' else 'mp4'}"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        with av.open(DATA / "eval" / "clips" / name) as container:
            frames = [frame.to_ndarray(format="gray") for frame in container.decode(video=0)][:400]
        write_video(path, (cv2.resize(f, shape, interpolation=cv2.INTER_AREA) for f in frames), RATE, *CODECS[codec])
    return path


def looped(source, count, path=None):
    """Return `source` repeated to `count` frames at 200 Hz."""
    path = path or WORK / f"{source.stem}-{count}{source.suffix}"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    repeat_video(source, path, count, RATE)
    return path
