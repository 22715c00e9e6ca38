"""Long videos of real eyes, made by encoding a short clip once and repeating its packets."""

from fractions import Fraction

import av
import cv2

from benchmarks import DATA, WORK
from eyestream.video.encoding import write_video

RATE = 200
CODECS = {
    "mjpeg": ("mjpeg", "yuvj422p", {"qmin": "3", "qmax": "3"}),
    "h264": ("libx264", "yuv420p", {"crf": "18"}),
}


def encoded(name, size, codec):
    """Return up to 400 frames of one of the evaluation clips, resized to a square."""
    path = WORK / f"{name.partition('.')[0]}-{size}-{codec}.mp4"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        with av.open(DATA / "eval" / "clips" / name) as container:
            frames = [frame.to_ndarray(format="gray") for frame in container.decode(video=0)][:400]
        write_video(
            path, (cv2.resize(f, (size, size), interpolation=cv2.INTER_AREA) for f in frames), RATE, *CODECS[codec]
        )
    return path


def looped(source, count, path=None):
    """Return `source` repeated to `count` frames at 200 Hz."""
    path = path or WORK / f"{source.stem}-{count}.mp4"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(source) as reader, av.open(path, "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        packets = [packet for packet in reader.demux(video=0) if packet.size]
        places = {pts: place for place, pts in enumerate(sorted(packet.pts for packet in packets))}
        delay = max(number - places[packet.pts] for number, packet in enumerate(packets))
        for number in range(count):
            old = packets[number % len(packets)]
            new = av.Packet(bytes(old))
            new.pts, new.dts = number - number % len(packets) + places[old.pts], number - delay
            new.time_base, new.duration, new.is_keyframe, new.stream = Fraction(1, RATE), 1, old.is_keyframe, stream
            writer.mux(new)
    return path
