"""Choosing a view from a sample of frames: where the eye is, and which way up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from eyestream.compiled import Array
from eyestream.inference.engine import Engine
from eyestream.inference.model import Model
from eyestream.video.view import Box, View, model_input, to_crop_pixels
from eyestream.video.zoom import MARGINS, SMALL_EYE, SMALLEST_WINDOW, crop_round, inside_bars

_SURE = 0.45  # a sighting's score from which it counts as an eye
_MAX_SQUEEZE = 1.55  # the model was not shown frames much further from square than this
_MAX_SEARCHED_ASPECT = 5  # a thinner strip would need thousands of windows
_CLEARLY_BETTER = 0.1  # the gain in score for which the tighter margin is taken
_WINDOW_LEVELS = 3  # each half the size of the last
_SEARCHED_FRAMES = 8
_USUAL_BONUS = 1.0  # log odds: decides for eyes that look alike both ways up, as a mouse's does
_SCORE_VOTE = 4.0  # log odds per unit of score: the model is surer of an upright eye


@dataclass(frozen=True)
class _Sightings:
    """What the model saw in each of some boxes."""

    score: Array  # high only for an open eye with a pupil, which little else resembles
    centre: Array  # (..., 2) frame pixels
    width: Array
    upright: Array  # log odds


class Framer:
    """Looks for the eye with a model that has a `sighting` output."""

    def __init__(self, model: Model, engine: Engine) -> None:
        self._model, self._engine = model, engine

    def choose(
        self, frames: Sequence[Array], region: Box, rotations: Sequence[int], usual: int | None, search: bool
    ) -> list[View]:
        """Return a view of each eye in `region` of the frames, from left to right; at least one.

        The crop stays `region` unless `search` is set and finds padding, a small eye, or two.
        """
        region = inside_bars(frames, region) if search else region
        rotation, whole = self._best_rotation(frames, region, rotations, usual)
        seen = whole.score > _SURE
        large = seen.mean() > 0.4 and np.median(whole.width[seen]) > SMALL_EYE * max(region[2:])
        aspect = max(region[2:]) / min(region[2:])
        if not search or (large and aspect < _MAX_SQUEEZE) or aspect > _MAX_SEARCHED_ASPECT:
            return [View(region, rotation)]
        views = []
        eyes = self._search(frames, region, rotations)
        for sightings, bounds in eyes:
            view, score = None, (_SURE if len(eyes) > 1 else whole.score.mean() - 0.05)
            for crop in (crop_round(sightings, bounds, margin) for margin in MARGINS):
                turn, zoomed = self._best_rotation(frames, crop, rotations, usual)
                if zoomed.score.mean() > score:
                    view, score = View(crop, turn), zoomed.score.mean() + _CLEARLY_BETTER
            views += [view] if view else []
        return sorted(views, key=lambda view: view.crop or region) or [View(region, rotation)]

    def _best_rotation(
        self, frames: Sequence[Array], box: Box, rotations: Sequence[int], usual: int | None
    ) -> tuple[int, _Sightings]:
        turned = dict(zip(rotations, self._look(frames, [box], rotations), strict=True))
        evidence = (
            np.max([sightings.score for sightings in turned.values()], 0) + 0.01
        )  # blinks and black frames say little
        votes = {
            r: np.average(s.upright + _SCORE_VOTE * s.score, weights=evidence) + _USUAL_BONUS * (r == usual)
            for r, s in turned.items()
        }
        best = (
            max(votes, key=lambda rotation: votes[rotation])
            if evidence.max() > _SURE / 2 or usual not in turned
            else usual
        )
        return best, turned[best]

    def _search(self, frames: Sequence[Array], region: Box, rotations: Sequence[int]) -> list[tuple[Array, Box]]:
        """Slide windows over the frames, and return the sightings of up to two eyes, each with its part of `region`."""
        frames = [frames[i] for i in np.unique(np.linspace(0, len(frames) - 1, _SEARCHED_FRAMES).round().astype(int))]
        looks = [self._look(frames, _windows(region), [rotation])[0] for rotation in rotations]  # saves memory
        score, centre, width = (
            np.concatenate([getattr(look, name) for look in looks], 1) for name in ("score", "centre", "width")
        )
        # A real eye is seen at the same place from several windows, and a lookalike seldom is.
        near = np.linalg.norm(centre[:, :, None] - centre[:, None], axis=3) < width[..., None] / 4
        support = score * np.minimum((near * score[:, None]).sum(2), 3)
        first = _strongest(support, score, centre, width)
        apart = np.linalg.norm(centre - first[:, None, :2], axis=2) > 1.2 * first[:, 2:3]
        second = _strongest(support * apart * (abs(np.log(width / first[:, 2:3])) < 0.4), score, centre, width)
        if np.isfinite(second[:, 0]).mean() > 0.6 and np.nanmedian(second[:, 3]) > 0.7 * np.nanmedian(first[:, 3]):
            pairs = np.stack([first, second], 1)[np.isfinite(second[:, 0])]
            axis = int(np.median(abs(pairs[:, 0, :2] - pairs[:, 1, :2]), 0).argmax())
            pairs = np.take_along_axis(pairs, pairs[..., axis].argsort(1)[..., None], 1)
            halves = _split(region, axis, round(pairs[..., axis].mean()))
            if all(min(half[2:]) > 0 for half in halves):
                return [(pairs[:, side], half) for side, half in enumerate(halves)]
        first = first[np.isfinite(first[:, 0])]
        return [(first, region)] if len(first) >= len(frames) / 4 else []

    def _look(self, frames: Sequence[Array], boxes: Sequence[Box], rotations: Sequence[int]) -> list[_Sightings]:
        """Run the model on every box of every frame, and return each rotation's (frame, box) results."""
        size, views = self._model.contract.input_size, product(rotations, frames, boxes)
        inputs = np.concatenate([model_input(box.cut(frame)[None], rotation, size) for rotation, frame, box in views])
        outputs = self._engine.infer(inputs, self._engine.batch_size(inputs[0].size))
        seen = outputs[self._model.outputs.index("sighting")].reshape(len(rotations), len(frames), len(boxes), 3, 2)
        return [_in_frame(*turned, boxes, inputs.shape) for turned in zip(seen, rotations, strict=True)]


def _in_frame(seen: Array, rotation: int, boxes: Sequence[Box], input_shape: tuple[int, ...]) -> _Sightings:
    """Turn the model's (frame, box, 3, 2) `sighting` output into the frame's pixels."""
    ends, score, upright = seen[:, :, :2], seen[:, :, 2, 0], seen[:, :, 2, 1].clip(0.001, 0.999)
    for i, box in enumerate(boxes):
        to_crop_pixels(ends[:, i], rotation, input_shape, (0, box.height, box.width))
        ends[:, i] += box[:2]
    return _Sightings(
        score=score,
        centre=ends.mean(2),
        width=np.linalg.norm(ends[:, :, 1] - ends[:, :, 0], axis=2) + 1e-3,
        upright=np.log(upright / (1 - upright)),
    )


def _windows(region: Box) -> list[Box]:
    """Return squares of several sizes that overlap by half, laid out alike whichever way the frame is turned."""
    sides = [min(region[2:]) >> level for level in range(_WINDOW_LEVELS)]

    def starts(origin: int, length: int, side: int) -> Iterable[int]:
        return (
            np.linspace(origin, origin + length - side, -(-2 * (length - side) // side) + 1)
            .round()
            .astype(int)
            .tolist()
        )

    return [
        Box(x, y, side, side)
        for side in [sides[0], *(side for side in sides[1:] if side >= SMALLEST_WINDOW)]
        for x, y in product(starts(region.x, region.width, side), starts(region.y, region.height, side))
    ]


def _strongest(support: Array, score: Array, centre: Array, width: Array) -> Array:
    """Return each frame's best sighting as x, y, width and support; NaN where there is none to believe."""
    # The window that does best over all frames is believed unless another is clearly better in one of them.
    steadiest = (score * (support > 0)).mean(0).argmax()
    frames, best = np.arange(len(support)), support.argmax(1)
    best[(support[:, steadiest] > 0) & (score[:, steadiest] > 0.7 * score[frames, best])] = steadiest
    sightings = np.column_stack([centre[frames, best], width[frames, best], support[frames, best]])
    sightings[(score[frames, best] < _SURE) | (sightings[:, 3] < _SURE**2)] = np.nan
    return sightings


def _split(region: Box, axis: int, at: int) -> list[Box]:
    x, y, width, height = region
    if axis == 0:
        return [Box(x, y, at - x, height), Box(at, y, x + width - at, height)]
    return [Box(x, y, width, at - y), Box(x, at, width, y + height - at)]
