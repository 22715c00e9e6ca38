"""An int8 file calibrated on a user's own video, and the check that it is worth having."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.geometry.eyelids import MIN_LID_LIKELIHOOD
from eyestream.inference.openvino_engine import OpenVinoEngine
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.progress import OnStep, counted
from eyestream_selection.streams import find_streams
from eyestream_trainer.quantization import to_int8

MAX_DEVIATION_PX = 0.5  # the median, over the keypoints that the float model is sure of
MAX_LIKELIHOOD_CHANGE = 0.05  # likewise
_FRAMES = 32  # half to calibrate on, and half to check on


@dataclass(frozen=True)
class Calibration:
    """The int8 file against the float file, on frames that it was not calibrated on."""

    speed_up: float
    median_px: float
    p95_px: float


def calibration_frames(inputs: Sequence[PathLike]) -> list[Array]:
    """Return RGB pictures of each eye from all over the recordings, in their commonest size."""
    streams = find_streams(inputs, Settings(), framer=None)
    frames = [
        sample.picture.copy()
        for stream in streams[:: len(streams) // _FRAMES + 1]
        for sample in stream.sample(-(-_FRAMES // len(streams)), colour=True)
    ]
    [(shape, count)] = Counter(frame.shape for frame in frames).most_common(1)
    if count < 2:
        raise EyestreamError(f"{inputs[0]}: --int8 needs at least two frames of one size")
    return [frame for frame in frames if frame.shape == shape]


def calibrate(content: bytes, frames: list[Array], on_step: OnStep | None) -> tuple[bytes, Calibration]:
    """Return a float model's int8 file, unless it strays beyond the bounds."""
    if on_step:
        on_step("calibrating", 0, 1)
    int8_content = to_int8(content, frames[::2])
    (exact, exact_s), (rounded, rounded_s) = (_run(c, frames[1::2], on_step) for c in (content, int8_content))
    if not (sure := exact[..., 2] >= MIN_LID_LIKELIHOOD).any():
        raise EyestreamError("the model finds no keypoint in the --int8 video, so an int8 file cannot be checked on it")
    deviation = np.linalg.norm(rounded[..., :2] - exact[..., :2], axis=2)[sure]
    change = np.median(abs(rounded[..., 2] - exact[..., 2])[sure])
    if not (np.median(deviation) <= MAX_DEVIATION_PX and change <= MAX_LIKELIHOOD_CHANGE):
        raise EyestreamError(
            f"as int8, keypoints move by {np.median(deviation):.2f} px and likelihoods by {change:.2f} (median), "
            f"beyond the bounds of {MAX_DEVIATION_PX} px and {MAX_LIKELIHOOD_CHANGE}; "
            "convert without --int8, or use distill"
        )
    return int8_content, Calibration(exact_s / rounded_s, *np.quantile(deviation, [0.5, 0.95]).tolist())


def _run(content: bytes, frames: list[Array], on_step: OnStep | None) -> tuple[Array, float]:
    """Return the keypoints, and the median seconds that a frame takes on one core."""
    engine, found, seconds = OpenVinoEngine(content, "", 1), [], []
    engine.infer(frames[0][None], 1)
    for frame in counted(frames, len(frames), "comparing", on_step):
        started = time.perf_counter()
        found.append(engine.infer(frame[None], 1)[0])
        seconds.append(time.perf_counter() - started)
    return np.concatenate(found), float(np.median(seconds))
