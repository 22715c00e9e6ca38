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
