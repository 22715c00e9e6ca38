"""`eyestream distill`: the compact network learns a slow model's answers on unlabelled video."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import pandas as pd

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.geometry.eyelids import MIN_LID_LIKELIHOOD
from eyestream.inference.roles import Roles
from eyestream.pipeline.measuring import to_grey
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.progress import OnStep, counted
from eyestream_selection.streams import Stream, find_streams, share_out
from eyestream_selection.viewing import Viewer
from eyestream_trainer.compact.fine_tuning import Tuning, fine_tune, starting_network, tuned_files
from eyestream_trainer.compact.lessons import Lessons
from eyestream_trainer.evaluation import compare
from eyestream_trainer.loop import Schedule, fingerprint
from eyestream_trainer.model_files import model_target, save_model

FRAMES, STEPS = 600, 3000
_TUNING = Tuning(learning_rate=6e-4, lessons_per_batch=28, rehearsed_per_batch=4, rehearsal_weight=0.2, reach=1.0)
_RUN, _KEPT_OUT_EVERY = 10, 6  # whole runs of samples are kept out, since neighbours look alike
_FEWEST_ANSWERS = 10
_BATCH = 12


@dataclass(frozen=True)
class Distillation:
    """How the student agrees with its teacher on frames that it was not taught."""

    taught: int
    kept_out: pd.DataFrame  # each frame's errors, as `evaluate` gives them


def distill(
    teacher: PathLike | Sequence[PathLike],
    inputs: Sequence[PathLike],
    output: PathLike,
    *,
    frames: int = FRAMES,
    steps: int = STEPS,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    on_step: OnStep | None = None,
) -> Distillation:
    """Write a compact model with the keypoints of `teacher`, taught by its confident answers on `frames` samples.

    `teacher` is a model file, or a pupil model and a lid model. The same call resumes stopped training.
    """
    target = model_target(output, overwrite)
    if frames < _RUN * _KEPT_OUT_EVERY or steps < 1:
        raise EyestreamError(f"--frames must be at least {_RUN * _KEPT_OUT_EVERY}, and --steps at least 1")
    slow, student = Viewer(Settings(model=teacher, device=device)), Viewer(Settings(device="cpu"))
    roles, streams = slow.measurer.roles, find_streams(inputs, student.settings, student.framer)
    answers = _answers(slow, streams, share_out(streams, frames))
    taught, kept_out = [], []
    for number, (stream, picture, points) in enumerate(counted(answers, frames, "asking the teacher", on_step)):
        if number // _RUN % _KEPT_OUT_EVERY == _KEPT_OUT_EVERY // 2:
            kept_out.append((stream, picture, points))
        elif np.isfinite(points).any():
            taught.append(Lessons.of([(picture, points, stream.view)]))
    if len(taught) < _FEWEST_ANSWERS or not any(np.isfinite(points).any() for *_, points in kept_out):
        raise EyestreamError(
            f"{teacher}: it is sure of only {len(taught)} of the sampled frames, too few to learn from"
        )

    lessons = Lessons.join(taught)
    network = starting_network(student.measurer.models[0], roles, lessons, teacher)
    checkpoint = target.with_suffix(
        f".checkpoint-{fingerprint(roles, steps, seed, lessons.pictures, lessons.points)}.pt"
    )
    fine_tune(network, lessons, roles, _TUNING, Schedule(steps, seed, checkpoint, on_step))
    refine = all(model.contract.refine_pupil for model in slow.measurer.models)  # as the teacher measures
    save_model(target, *tuned_files(network, roles, lessons, refine))
    checkpoint.unlink(missing_ok=True)
    return Distillation(len(lessons), _agreement(target, kept_out, roles))


def _answers(teacher: Viewer, streams: list[Stream], counts: list[int]) -> Iterator[tuple[Stream, Array, Array]]:
    """Yield sampled pictures with the teacher's points; NaN where it doubts them, or the part that they trace."""
    roles = teacher.measurer.roles
    for stream, count in zip(streams, counts, strict=True):
        samples = stream.sample(count, teacher.measurer.colour)
        while pictures := [sample.picture for sample in islice(samples, _BATCH)]:
            records = teacher.measure(pictures, teacher.own_view(stream.view))
            sure = records["likelihood"] >= MIN_LID_LIKELIHOOD
            sure[:, roles.indices(roles.pupil)] &= np.isfinite(records["pupil_x"])[:, None]
            for picture, points in zip(pictures, np.where(sure[..., None], records["keypoints"], np.nan), strict=True):
                yield stream, to_grey(picture), points


def _agreement(model: Path, kept_out: list[tuple[Stream, Array, Array]], roles: Roles) -> pd.DataFrame:
    """Run the written file, through the views that it chooses itself."""
    student, errors = Viewer(Settings(model=model, device="cpu")), []
    for _, group in groupby(kept_out, lambda answer: id(answer[0])):
        _, pictures, points = zip(*group, strict=True)
        records = student.measure(pictures, student.view(pictures, np.array(points)))
        errors.append(compare(records, student.measurer.roles, np.array(points), roles))
    return pd.concat(errors, ignore_index=True)
