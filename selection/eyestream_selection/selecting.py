"""`eyestream select`: the frames worth labelling, added to a project with drafts of their keypoints."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
import xxhash

from eyestream.errors import EyestreamError
from eyestream.inference.model import DEFAULT_MODEL
from eyestream.inference.roles import Naming
from eyestream.outputs import writing
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.progress import OnStep
from eyestream_selection.choosing import FRAME_METHODS, check_method, choose_frames
from eyestream_selection.drafts import draft
from eyestream_selection.features import DEFAULT_FEATURES, Features
from eyestream_selection.plots import draw_map
from eyestream_selection.project import DRAFTS, LABELLED, Project, row_name, write_picture
from eyestream_selection.shapes import Template
from eyestream_selection.streams import Place, Stream, find_streams
from eyestream_selection.survey import Survey, describe_labelled, survey
from eyestream_selection.viewing import Viewer

MAP_FILE = "selection.png"
MAX_FRAMES = 2000
_SUREST_SHARE = 0.1


def select(
    inputs: Sequence[PathLike],
    project: PathLike,
    n: int = 10,
    *,
    method: str = "guided",
    model: PathLike | Sequence[PathLike] = DEFAULT_MODEL,
    features: str = DEFAULT_FEATURES,
    old: Sequence[PathLike] = (),
    crop: tuple[int, int, int, int] | None = None,
    rotate: int | str = "auto",
    naming: Naming | None = None,
    seed: int = 0,
    on_step: OnStep | None = None,
) -> list[Path]:
    """Add `n` new frames of the recordings to a DeepLabCut project, which is made if need be, and return their files.

    Parameters
    ----------
    method
        guided, or one of the controls: random, nearest (to the old frames) or uniform (in time).
    features
        "model", "resnet50", or a folder that holds a timm model.
    old
        Projects whose labelled frames the model has learnt. Those of `project` always count.
    """
    check_method(method, FRAME_METHODS)
    if not 1 <= n <= MAX_FRAMES:
        raise EyestreamError(f"-n must be from 1 to {MAX_FRAMES:,}, not {n}")
    viewer, path = Viewer(Settings(model=model, crop=crop, rotate=rotate)), Path(project)
    streams = find_streams(inputs, viewer.settings, viewer.quick.framer)
    is_new = not path.is_file() and not (path / "config.yaml").exists()
    opened = Project.create(path, viewer.measurer.roles.keypoints) if is_new else Project.open(path)
    labels = opened.labels()
    own = viewer.measurer.roles
    roles = (
        own
        if own.keypoints == opened.keypoints and not (naming and naming != Naming())
        else opened.roles(naming, labels)
    )
    template = Template.of(roles, labels[0].points if labels else np.empty(0))

    describer = Features(features, viewer, opened.path)
    new = _not_yet_taken(survey(streams, viewer, describer, 3 * n, on_step), opened)
    if len(new.places) < n:
        raise EyestreamError(f"{inputs[0]}: only {len(new.places)} of its frames can still be added, not {n}")
    learnt = [*labels, *(folder for other in old for folder in Project.open(other).required_labels())]
    known = np.concatenate([new.vectors[:0], *describe_labelled(learnt, viewer.quick, describer)])
    # The frames that a model is surest of stand in for old ones that are not at hand.
    surest = new.vectors[new.likelihood >= np.quantile(new.likelihood, 1 - _SUREST_SHARE)]
    chosen = np.sort(
        choose_frames(method, surest if method == "nearest" and not learnt else known, new.vectors, n, seed)
    )

    images = _add_frames(opened, new[chosen].places, viewer, template)
    with writing([opened.path / MAP_FILE], overwrite=True) as [scratch]:
        draw_map(known, new.vectors, new.likelihood, "mean likelihood", chosen.tolist()).savefig(scratch)
    return images


def _listed_video(stream: Stream, source: Path, listed: Sequence[str]) -> Path:
    """Return the entry for the project's settings, whose stem names the folder; it is unique to this eye and file."""
    video = source.absolute() if source.is_file() else source.absolute().with_name(f"{source.absolute().name}.mp4")
    video = video.with_stem("-".join(filter(None, [video.stem.lstrip("."), stream.eye])))
    if (
        any(PureWindowsPath(other).stem.casefold() == video.stem.casefold() for other in listed)
        and str(video) not in listed
    ):
        return video.with_stem(f"{video.stem}-{xxhash.xxh32_hexdigest(ascii(video).encode())}")
    return video


def _not_yet_taken(frames: Survey, project: Project) -> Survey:
    listed, taken, free = project.videos(), {}, []
    for row, (stream, place) in enumerate(frames.places):
        if (key := (place.source.path, stream.eye)) not in taken:
            folder = project.path / LABELLED / _listed_video(stream, place.source.path, listed).stem
            taken[key] = {int(match[1]) for f in folder.glob("*") if (match := re.fullmatch(r"img(\d+)", f.stem))}
        free += [row] * (place.number not in taken[key])
    return frames[np.array(free, int)]


def _add_frames(project: Project, places: list[tuple[Stream, Place]], viewer: Viewer, template: Template) -> list[Path]:
    by_video, images = defaultdict(list), []
    for stream, place in places:
        by_video[place.source.path, stream.eye].append((stream, place))
    for (source, _), group in by_video.items():
        stream = group[0][0]
        video = _listed_video(stream, source, project.videos())
        folder = project.path / LABELLED / video.stem
        drafts = project.read_table(folder, DRAFTS)
        for _, place in group:
            picture, image = stream.read(place, colour=True), folder / f"img{place.number:07}.png"
            [drafts[row_name(image)]] = draft(viewer, [picture], viewer.own_view(stream.view), template)
            write_picture(image, picture)
            images.append(image)
        project.write_table(folder, DRAFTS, drafts)
        project.add_video(video, *picture.shape[1::-1])
    return images
