"""A batch of eye pictures through the models and the fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice

import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.engine import start_engine
from eyestream.inference.model import Model
from eyestream.inference.roles import Roles
from eyestream.pipeline.fitting import fit_keypoints
from eyestream.pipeline.framing import Framer
from eyestream.results.layout import Status, blank_rows
from eyestream.video.crops import Crops
from eyestream.video.view import Box, View, model_input, to_crop_pixels
from eyestream.video.zoom import EYE_PUPILS, MARGINS, SMALL_EYE, crop_round

_BATCH_BYTES = 12 * 2**20  # of full-resolution pixels
_LUMA = np.array([77, 150, 29], np.uint16)  # ITU-R BT.601, in 256ths


@dataclass(frozen=True)
class Batch:
    """Pictures of one eye, at full resolution and as each model takes them."""

    box: Box
    view: View
    crops: Crops
    inputs: list[Array]


def model_roles(models: list[Model]) -> Roles:
    """Return the roles of the models' keypoints, one model after the other."""
    return join_roles([model.name for model in models], [model.contract.roles for model in models])


def join_roles(sources: list[str], roles: list[Roles]) -> Roles:
    """Put the keypoints of a pupil model and a lid model together."""
    if not roles or sum(bool(r.pupil) for r in roles) > 1 or sum(bool(r.upper or r.lower) for r in roles) > 1:
        raise EyestreamError("give one model, or two of which one finds only the pupil and the other only the lids")
    try:
        return Roles(
            *(
                sum(group, ())
                for group in zip(*((r.keypoints, r.corners, r.upper, r.lower, r.pupil) for r in roles), strict=True)
            )
        )
    except ValueError as error:
        raise EyestreamError(f"{' and '.join(sources)} cannot run together: {error}") from error


def to_grey(pictures: Array) -> Array:
    """Return (..., 1) luma of grey or RGB bytes."""
    return pictures if pictures.shape[-1] == 1 else ((pictures @ _LUMA + 128) >> 8).astype(np.uint8)[..., None]


def _grey_crops(crops: Crops) -> Crops:
    return crops if crops.shape[-1] == 1 else Crops(map(to_grey, crops.pictures))


class Measurer:
    """The models, loaded on a device. Several threads may use it at once."""

    def __init__(self, models: list[Model], device: str, threads: int) -> None:
        self.models, self.roles = models, model_roles(models)
        self.engines = [start_engine(model, device, threads) for model in models]
        self.colour = any(model.contract.channels == 3 for model in models)
        self.device = self.engines[0].device
        self.description = {
            "engine": self.engines[0].name,
            "device": self.device,
            "precision": " and ".join(dict.fromkeys(engine.precision for engine in self.engines)),
        }

    @cached_property
    def framer(self) -> Framer | None:
        """A framer, if there is one model and it can choose its view. It runs on the CPU on any device."""
        model, *others = self.models
        if others or "sighting" not in model.outputs or not model.contract.input_size:
            return None
        return Framer(model, self.engines[0] if self.device == "cpu" else start_engine(model, "cpu", 1))

    def batch_size(self, box: Box) -> int:
        """Return how many crops of this size make a batch."""
        sizes = (model.contract.input_size or box[2:] for model in self.models)
        best = min(
            engine.batch_size(width * height) for engine, (width, height) in zip(self.engines, sizes, strict=True)
        )
        limit = _BATCH_BYTES * (1 if self.device == "cpu" else 4) // (box.width * box.height)
        # A power of two, so that an engine compiles few shapes and pads no full batch.
        return min(best, 1 << max(limit.bit_length() - 1, 0))

    def warm_engines(self) -> None:
        """Compile the models of a fixed size now. That needs no GIL, so it can go on while a video is indexed."""
        for engine, contract in zip(self.engines, (model.contract for model in self.models), strict=True):
            if contract.input_size:
                width, height = contract.input_size
                engine.infer(
                    np.zeros((1, height, width, contract.channels), np.uint8), engine.batch_size(width * height)
                )

    def warm_fits(self) -> None:
        """Compile the fits now, or load them from numba's cache. Only the main thread can be interrupted in that."""
        box = Box(0, 0, 8, 8)
        batch = self.prepare(Crops(np.zeros((1, 8, 8, 3 if self.colour else 1), np.uint8)), box, View())
        self.fit(batch, np.zeros((1, len(self.roles.keypoints), 3), np.float32))

    def measure(self, frames: Sequence[Array], view: View) -> Array:
        """Return the records of (height, width, channel) frames that are in memory, grey or RGB, of any sizes."""
        records = [blank_rows(0, self.roles.keypoints, Status.NOT_PROCESSED)]
        for (height, width, channels), alike in groupby(frames, lambda frame: frame.shape):
            box = view.box(width, height)
            while cut := [box.cut(frame) for frame in islice(alike, self.batch_size(box))]:
                crops = Crops(np.repeat(cut, 3 // channels, 3) if self.colour else map(to_grey, cut))
                batch = self.prepare(crops, box, view)
                records.append(self.fit(batch, self.infer(batch, alone=len(frames) == 1)))
        return np.concatenate(records, dtype=records[0].dtype)

    def prepare(self, crops: Crops, box: Box, view: View, studio_range: bool = False) -> Batch:
        """Turn and resize crops for each model."""
        inputs = [
            model_input(
                crops if contract.channels == 3 else _grey_crops(crops),
                view.rotation,
                contract.input_size,
                studio_range,
            )
            for contract in (model.contract for model in self.models)
        ]
        return Batch(box, view, crops, inputs)

    def infer(self, batch: Batch, alone: bool = False) -> Array:
        """Return (frame, keypoint, 3) x, y and likelihood, in the crops' pixels.

        Short batches are padded, because kernels for another size round differently, and a resumed result
        must equal an unbroken one. `alone` runs a live camera's frame without that wait.
        """
        found, size = [], 1 if alone else self.batch_size(batch.box)
        for engine, frames in zip(self.engines, batch.inputs, strict=True):
            found.append(engine.infer(frames, size)[0].astype(np.float32, copy=False))
            to_crop_pixels(found[-1], batch.view.rotation, frames.shape, batch.crops.shape)
        return np.concatenate(found, 1)

    def fit(self, batch: Batch, keypoints: Array) -> Array:
        """Return the result's records, in the stored frame's pixels."""
        records = self._fit(batch, keypoints)
        for row in range(len(records) if batch.view.zoom_each else 0):
            records[row] = self._look_closer(batch, row, records[row])
        return records

    def _look_closer(self, batch: Batch, row: int, record: Array) -> Array:
        """Measure a still again round its eye, if that is small, and keep the answer if there is one."""
        assert self.framer
        still, rotation = batch.crops.pictures[row], batch.view.rotation
        view, *_ = self.framer.choose([still], batch.box, [rotation], None, search=True)
        if view.crop == batch.box:  # the search finds only open eyes, so go by where the lids seemed to be
            outline = (*self.roles.corners, *self.roles.upper, *self.roles.lower)
            points = record["keypoints"][self.roles.indices(outline or self.roles.pupil)]
            width = np.linalg.norm(points[:, None] - points, axis=2).max() * (1 if outline else EYE_PUPILS)
            if not width < SMALL_EYE * max(batch.box[2:]):
                return record
            view = View(crop_round(np.array([[*points.mean(0), width]]), batch.box, MARGINS[0]), rotation)
        [closer] = self.measure([still], view)
        return closer if closer["status"] == Status.TRACKED else record

    def _fit(self, batch: Batch, keypoints: Array) -> Array:
        for model, frames in zip(self.models, batch.inputs, strict=True):
            if model.contract.refine_pupil and model.contract.roles.pupil:
                zoom = (batch.box.width * batch.box.height / (frames.shape[1] * frames.shape[2])) ** 0.5
                return fit_keypoints(keypoints, self.roles, _grey_crops(batch.crops), zoom, batch.box[:2])
        return fit_keypoints(keypoints, self.roles, origin=batch.box[:2])
