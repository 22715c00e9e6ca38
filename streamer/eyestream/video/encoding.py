"""Writing frames to a video file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from eyestream.compiled import Array


def write_video(
    path: Path,
    frames: Iterable[Array],
    rate: float,
    codec: str = "libx264",
    pixel_format: str = "yuv420p",
    options: dict[str, str] | None = None,
    comment: str = "",
) -> None:
    """Encode grey or RGB frames, of 8 or 16 bits, at a constant rate. The file's ending picks the container."""
    with av.open(path.absolute(), "w") as container:
        stream: Any = container.add_stream(codec, Fraction(rate).limit_denominator(1001), options or {})
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.thread_type = pixel_format, "AUTO"
        if comment:
            container.metadata["comment"] = comment
        for number, pixels in enumerate(frames):
            if number == 0:
                encoder.height, encoder.width = pixels.shape[:2]
            layout = "rgb24" if pixels.ndim == 3 else "gray" if pixels.itemsize == 1 else "gray16le"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format=layout)))
        container.mux(stream.encode())


def repeat_video(source: Path, path: Path, count: int, rate: int) -> None:
    """Write `count` frames at a constant rate by repeating a short video's packets, which needs no encoding."""
    with av.open(source) as reader, av.open(path, "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        packets: list[Any] = [packet for packet in reader.demux(video=0) if packet.size]
        places = {pts: place for place, pts in enumerate(sorted(packet.pts for packet in packets))}
        delay = max(number - places[packet.pts] for number, packet in enumerate(packets))
        for number in range(count):
            old = packets[number % len(packets)]
            new = av.Packet(bytes(old))
            new.pts, new.dts = number - number % len(packets) + places[old.pts], number - delay
            new.time_base, new.duration, new.is_keyframe, new.stream = Fraction(1, rate), 1, old.is_keyframe, stream
            writer.mux(new)
