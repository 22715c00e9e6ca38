"""What a user can set for a run."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba

from eyestream.errors import EyestreamError
from eyestream.inference.model import DEFAULT_MODEL
from eyestream.video.view import ROTATIONS

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `track`, named as on the command line.

    Attributes
    ----------
    model
        A bundled model's name or an ONNX file, or a pair: one for the pupil and one for the lids.
    device
        auto, cpu, cuda, cuda:N or tensorrt.
    crop
        x, y, width and height in the stored frame's pixels. Found from the frames if None.
    rotate
        Degrees clockwise that turn the eye upright, or "auto".
    timestamps, fps
        A file of one time per frame, or a constant rate, to use in place of the recording's own clock.
    start, end
        Seconds since the recording's start: track only from `start` up to `end`.
    mm_per_pixel
        A scale to record for the analyses and exports. Positions stay in pixels.
    threads
        How many cores to use; all if None.
    scheduler
        The address of a Dask scheduler whose workers should do the work.
    overwrite
        Replace a result that is already there.
    """

    model: PathLike | Sequence[PathLike] = DEFAULT_MODEL
    device: str = "auto"
    crop: tuple[int, int, int, int] | None = None
    rotate: int | str = "auto"
    timestamps: PathLike | None = None
    fps: float | None = None
    start: float | None = None
    end: float | None = None
    mm_per_pixel: float | None = None
    threads: int | None = None
    scheduler: str | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        for name in ("fps", "mm_per_pixel", "threads"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise EyestreamError(f"--{name.replace('_', '-')} must be above 0, not {value}")
        if str(self.rotate) not in ("auto", *map(str, ROTATIONS)):
            raise EyestreamError(f"--rotate must be auto, 0, 90, 180 or 270, not {self.rotate}")
        if self.crop is not None and (len(self.crop) != 4 or any(value != int(value) for value in self.crop)):
            raise EyestreamError(f"--crop takes 4 whole numbers, X,Y,W,H, not {self.crop}")
        if self.timestamps and self.fps:
            raise EyestreamError("give --timestamps or --fps, not both")
        if self.start is not None and self.end is not None and not self.start < self.end:
            raise EyestreamError(f"--end {self.end:g} must be later than --start {self.start:g}")

    @property
    def model_names(self) -> tuple[str, ...]:
        """The models, however they were given."""
        return tuple(map(str, [self.model] if isinstance(self.model, str | os.PathLike) else self.model))

    @property
    def cores(self) -> int:
        """How many cores to use."""
        return int(self.threads or numba.config.NUMBA_DEFAULT_NUM_THREADS)  # type: ignore[attr-defined]

    @property
    def rotation(self) -> int | None:
        """The rotation, unless it is to be found."""
        return None if self.rotate == "auto" else int(self.rotate)

    def recorded(self) -> dict[str, Any]:
        """Return the settings that shape a result, as its attributes hold them."""
        numbers = {name: getattr(self, name) for name in ("fps", "start", "end", "mm_per_pixel")}
        return {
            "crop": self.crop and [int(value) for value in self.crop],
            "rotate": "auto" if self.rotation is None else self.rotation,
            **{name: None if value is None else float(value) for name, value in numbers.items()},
        }
