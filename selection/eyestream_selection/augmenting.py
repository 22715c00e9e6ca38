"""`eyestream augment`: perturbed copies of labelled frames, chosen to resemble a new camera's."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from pathlib import Path

import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.model import DEFAULT_MODEL
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.progress import OnStep, counted
from eyestream.video.images import IMAGE_SUFFIXES
from eyestream.video.view import View
from eyestream_selection.choosing import AUGMENTATION_METHODS, check_method, choose_augmentations
from eyestream_selection.features import DEFAULT_FEATURES, Features
from eyestream_selection.perturbations import KINDS, STRENGTHS, perturb
from eyestream_selection.project import AUGMENTED, Labels, Project, read_picture, write_picture
from eyestream_selection.streams import find_streams, share_out
from eyestream_selection.survey import survey
from eyestream_selection.viewing import Viewer, on_every_core, points_through, seen_through

FOLDER = "chosen"
_VARIANTS = list(product(KINDS, STRENGTHS))
_SCENES, _SCENE_SIZE = 64, (160, 120)


@dataclass(frozen=True)
class _Original:
    """A labelled frame, to be perturbed within the model's view of it."""

    image: Path
    points: Array
    view: View
    seed: tuple[int, int]

    def variants(self, numbers: Sequence[int], scenes: Sequence[Array]) -> list[tuple[Array, Array]]:
        """Return pictures and their points. A variant is the same whenever it is made."""
        picture = read_picture(self.image)
        crop, points = (
            seen_through(picture, self.view, None)[..., 0],
            points_through(self.points, picture, self.view, None),
        )
        return [perturb(crop, points, *_VARIANTS[n], np.random.default_rng([*self.seed, n]), scenes) for n in numbers]


def augment(
    project: PathLike,
    target: Sequence[PathLike],
    n: int | None = None,
    *,
    method: str = "guided",
    model: PathLike = DEFAULT_MODEL,
    features: str = DEFAULT_FEATURES,
    scenes: Sequence[PathLike] = (),
    seed: int = 0,
    on_step: OnStep | None = None,
) -> list[Path]:
    """Put `n` augmentations into the project's `augmented-data`, in place of earlier ones, and return their files.

    Parameters
    ----------
    target
        Recordings of the camera that the model should learn.
    n
        By default, as many as there are labelled frames.
    scenes
        Scene videos or pictures to reflect in the eye; without any, scenes are made up.
    """
    check_method(method, AUGMENTATION_METHODS)
    opened, viewer = Project.open(project), Viewer(Settings(model=model)).quick
    originals = _originals(opened.required_labels(), viewer, seed)
    n, most = len(originals) if n is None else n, len(originals) * len(_VARIANTS)
    if not 1 <= n <= most:
        raise EyestreamError(
            f"-n must be from 1 to {most:,}, the augmentations of {len(originals)} labelled frames, not {n}"
        )
    describer, reflected = Features(features, viewer, opened.path), _read_scenes(scenes)
    new = survey(find_streams(target, viewer.settings, viewer.framer), viewer, describer, 0, on_step).vectors
    old, candidates = np.empty((len(originals), new.shape[1]), np.float32), np.empty((most, new.shape[1]), np.float16)
    for row, original in enumerate(counted(originals, len(originals), "perturbing", on_step)):
        shares = on_every_core(
            partial(original.variants, scenes=reflected), range(len(_VARIANTS)), viewer.settings.cores
        )
        pictures = [picture[..., None] for share in shares for picture, _ in share]
        candidates[row * len(_VARIANTS) : (row + 1) * len(_VARIANTS)] = describer.of(pictures, View())
        old[row] = describer.of([read_picture(original.image)], original.view)[0]
    kinds = np.tile([KINDS.index(kind) for kind, _ in _VARIANTS], len(originals))
    chosen = np.sort(choose_augmentations(method, old, new, candidates, kinds, n, seed))
    return _replace_augmentations(
        opened, [(originals[i // len(_VARIANTS)], i % len(_VARIANTS)) for i in chosen], reflected
    )


def _originals(labels: list[Labels], viewer: Viewer, seed: int) -> list[_Original]:
    originals: list[_Original] = []
    for folder in labels:
        view = viewer.view(folder.pictures(), folder.points)
        for image, points in zip(folder.images, folder.points, strict=True):
            originals.append(_Original(image, points, view, (seed, len(originals))))
    return originals


def _read_scenes(paths: Sequence[PathLike]) -> list[Array]:
    """Read single pictures, folders of any pictures, and samples of videos."""
    files = [file for path in map(Path, paths) for file in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])]
    stills = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    videos = [path for path in map(Path, paths) if not any(path in (still, still.parent) for still in stills)]
    streams = find_streams(videos, Settings(), None)
    pictures = chain(
        map(read_picture, stills[:: len(stills) // _SCENES + 1]),
        (
            s.picture
            for stream, count in zip(streams, share_out(streams, _SCENES), strict=True)
            for s in stream.sample(count)
        ),
    )
    return [seen_through(picture, View(), _SCENE_SIZE)[..., 0] for picture in pictures]


def _replace_augmentations(project: Project, chosen: list[tuple[_Original, int]], scenes: list[Array]) -> list[Path]:
    folder, rows = project.path / AUGMENTED / FOLDER, {}
    with tempfile.TemporaryDirectory(dir=project.path, prefix=".augmenting-") as scratch:
        new = Path(scratch) / AUGMENTED / FOLDER
        for original, variant in chosen:
            kind, strength = _VARIANTS[variant]
            name = f"{original.image.parent.name}-{original.image.stem}-{kind}-{strength}.png"
            [(picture, rows[name])] = original.variants([variant], scenes)
            write_picture(new / name, picture)
        project.write_table(new, project.collected, rows)
        folder.parent.mkdir(exist_ok=True)
        if folder.exists():
            folder.rename(Path(scratch) / "earlier")
        new.rename(folder)
    return [folder / name for name in rows]
