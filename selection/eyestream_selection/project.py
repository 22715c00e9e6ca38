"""A DeepLabCut project: its keypoints, and the images and tables in its folders."""

import datetime
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from natsort import natsorted
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.roles import Naming, Roles, find_roles, typical_places
from eyestream.keypoint_tables import read_keypoints
from eyestream.outputs import writing
from eyestream.pipeline.settings import PathLike
from eyestream.video.images import ImageFolder

LABELLED, AUGMENTED = "labeled-data", "augmented-data"
DRAFTS = "machinelabels-iter0"  # DeepLabCut's name for predictions that wait for a person
_SAME_PX = 0.05  # a spreadsheet may round what it saves


@dataclass(frozen=True)
class Labels:
    """The images of one folder, and their points."""

    folder: Path
    images: list[Path]
    points: Array  # (image, keypoint, 2); NaN where skipped

    def pictures(self, colour: bool = False) -> list[Array]:
        """Read the images."""
        return [read_picture(image, colour) for image in self.images]


def read_picture(path: Path, colour: bool = False) -> Array:
    """Return an image as (height, width, channel) bytes."""
    if (picture := next(ImageFolder(path.parent, [path.name]).decode(colour), None)) is None:
        raise EyestreamError(f"{path}: not an image, or a damaged one")
    return picture.pixels


def read_yaml(path: Path) -> dict[str, Any]:
    """Read one of DeepLabCut's settings files."""
    try:
        settings = YAML(typ="safe", pure=True).load(path.read_text(encoding="utf-8-sig", errors="replace"))
    except YAMLError as error:
        raise EyestreamError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise EyestreamError(f"{path}: it holds no settings")
    return settings


@dataclass(frozen=True)
class Project:
    """A single-animal project. The paths in its settings are never used, so it may have moved."""

    path: Path
    scorer: str
    keypoints: tuple[str, ...]

    @classmethod
    def open(cls, path: PathLike) -> "Project":
        """Read a project, given its folder or its config.yaml."""
        config = Path(path) if Path(path).is_file() else Path(path) / "config.yaml"
        if not config.is_file():
            raise EyestreamError(f"{path}: not a DeepLabCut project: it has no config.yaml")
        settings = read_yaml(config)
        if settings.get("multianimalproject"):
            raise EyestreamError(f"{config}: multi-animal projects are not supported")
        parts, scorer = settings.get("bodyparts"), str(settings.get("scorer") or "")
        if not scorer or set(scorer) & set("/\\") or not parts or not isinstance(parts, list):
            raise EyestreamError(f"{config}: it needs a plain name under 'scorer' and a list under 'bodyparts'")
        if len({str(part).casefold() for part in parts}) < len(parts):
            raise EyestreamError(f"{config}: two bodyparts have the same name")
        return cls(config.parent, scorer, tuple(map(str, parts)))

    @classmethod
    def create(cls, path: Path, keypoints: Sequence[str], training_fraction: float = 0.95) -> "Project":
        """Make an empty project that DeepLabCut can use too."""
        if path.exists() and (path.is_file() or any(path.iterdir())):
            raise EyestreamError(f"{path}: it exists and is not a DeepLabCut project; choose another folder")
        settings: dict[str, Any] = {"Task": "eye", "scorer": "labeller", "date": f"{datetime.date.today():%b%d}"}
        settings |= {"multianimalproject": False, "project_path": str(path.absolute()), "engine": "pytorch"}
        settings |= {"video_sets": {}, "bodyparts": list(keypoints), "start": 0, "stop": 1, "numframes2pick": 10}
        settings |= {"skeleton": [], "skeleton_color": "black", "pcutoff": 0.6, "dotsize": 3, "alphavalue": 0.7}
        settings |= {
            "colormap": "rainbow",
            "TrainingFraction": [training_fraction],
            "iteration": 0,
            "snapshotindex": -1,
        }
        settings |= {"default_net_type": "resnet_50", "batch_size": 8, "cropping": False}
        with writing([path / "config.yaml"], overwrite=False) as [scratch]:
            YAML().dump(settings, scratch)
        return cls.open(path)

    @property
    def collected(self) -> str:
        """The name of the tables that hold a person's labels."""
        return f"CollectedData_{self.scorer}"

    def videos(self) -> list[str]:
        """Return the videos that the settings list. Each one's frames are in the folder named for its stem."""
        return list(map(str, read_yaml(self.path / "config.yaml").get("video_sets") or {}))

    def add_video(self, video: Path, width: int, height: int) -> None:
        """List a video in the settings, keeping the rest of the file and its comments."""
        yaml = YAML()
        yaml.width = 4096
        settings = yaml.load(self.path / "config.yaml")
        settings["video_sets"] = {
            **(settings.get("video_sets") or {}),
            str(video): {"crop": f"0, {width}, 0, {height}"},
        }
        with writing([self.path / "config.yaml"], overwrite=True) as [scratch]:
            yaml.dump(settings, scratch)

    def folders(self, kind: str = LABELLED) -> list[Path]:
        """Return the folders of images, leaving out those that DeepLabCut has drawn labels into."""
        found = (self.path / kind).glob("*/")
        return natsorted(f for f in found if f.is_dir() and not f.name.endswith("_labeled") and f.name[0] != ".")

    def labels(self, kind: str = LABELLED) -> list[Labels]:
        """Return every folder's labelled images. Drafts and rows without a point are no labels."""
        found = []
        for folder in self.folders(kind):
            tables = {path.stem.casefold() for path in folder.glob("CollectedData_*") if path.suffix in (".csv", ".h5")}
            if tables and self.collected.casefold() not in tables:
                raise EyestreamError(
                    f"{folder}: config.yaml's scorer is '{self.scorer}', but it has no {self.collected}"
                )
            rows = self.read_table(folder, self.collected)
            rows = {image: rows[image] for image in natsorted(rows) if np.isfinite(rows[image][:, :2]).all(1).any()}
            if rows:
                points = np.array(list(rows.values()))[..., :2]
                points[~np.isfinite(points).all(2)] = np.nan
                found.append(Labels(folder, [self.image_path(folder, image) for image in rows], points))
        return found

    def required_labels(self) -> list[Labels]:
        """Return `labels`, of which there must be some."""
        if not (found := self.labels()):
            raise EyestreamError(f"{self.path}: it has no labelled frames yet; accept some with `eyestream label`")
        return found

    def roles(self, naming: Naming | None = None, labels: Iterable[Labels] = ()) -> Roles:
        """Return what the keypoints trace. A ring round the eye is split by the first of `labels`."""
        places = next((typical_places(folder.points) for folder in labels), None)
        return find_roles(self.keypoints, self.path / "config.yaml", naming, places)

    def image_path(self, folder: Path, row: str, must_exist: bool = True) -> Path:
        """Return the file that a row of a table in `folder` names."""
        *_, parent, name = ["", *row.split("/")]
        renamed = parent in ("", ".", "..") or not (folder.parent / parent).is_dir()
        if not (path := (folder if renamed else folder.parent / parent) / name).is_file() and must_exist:
            raise EyestreamError(f"{folder}: a row of its table names {row}, which is missing; restore it or the row")
        return path

    def read_table(self, folder: Path, name: str) -> dict[str, Array]:
        """Return (keypoint, 3) x, y and likelihood by image, from NAME.h5 or NAME.csv, which must agree."""
        paths = [
            p
            for p in sorted(folder.glob("*"))
            if p.name.casefold() in (f"{name}.csv".casefold(), f"{name}.h5".casefold())
        ]
        *others, rows = [self._read_rows(path) for path in paths] or [{}]
        blank = np.full((len(self.keypoints), 3), np.nan)
        for other in others:
            for image in sorted(rows.keys() | other.keys()):
                pair = (rows.get(image, blank)[:, :2], other.get(image, blank)[:, :2])
                if not np.allclose(*pair, rtol=0, atol=_SAME_PX, equal_nan=True):
                    raise EyestreamError(f"{paths[0]} and {paths[1].name} differ for {image}; remove the outdated one")
        return rows

    def write_table(self, folder: Path, name: str, rows: dict[str, Array]) -> None:
        """Replace NAME.csv and NAME.h5, each whole or not at all. Only drafts keep their likelihoods."""
        paths = [folder / f"{name}.csv", folder / f"{name}.h5"]
        if not rows:
            for path in paths:
                path.unlink(missing_ok=True)
            return
        coordinates = ["x", "y", "likelihood"][: 3 if name == DRAFTS else 2]
        levels = [[self.scorer], list(self.keypoints), coordinates]
        images = natsorted(rows)
        table = pd.DataFrame(
            np.array([rows[image][:, : len(coordinates)].ravel() for image in images], float),
            pd.MultiIndex.from_tuples([(folder.parent.name, folder.name, *image.split("/"))[-3:] for image in images]),
            pd.MultiIndex.from_product(levels, names=["scorer", "bodyparts", "coords"]),
        )
        with writing(paths, overwrite=True) as (text, hdf):
            table.to_csv(text)
            with warnings.catch_warnings(action="ignore"):  # that headings are pickled, as in any such file
                table.to_hdf(hdf, key="df_with_missing", mode="w")

    def _read_rows(self, path: Path) -> dict[str, Array]:
        rows = {}
        for block in read_keypoints(path):
            columns = {name.casefold(): column for column, name in enumerate(block.names)}
            if different := columns.keys() ^ {name.casefold() for name in self.keypoints}:
                raise EyestreamError(
                    f"{path}: its keypoints are not those of config.yaml: only one has {', '.join(sorted(different))}"
                )
            values = block.values[:, [columns[name.casefold()] for name in self.keypoints]]
            for image, points in zip(map(str, block.index), values, strict=True):
                if image in rows:
                    raise EyestreamError(f"{path}: it has two rows for {image}")
                rows[image] = points
        return rows


def row_name(image: Path) -> str:
    """Return how a table names an image of its project."""
    return "/".join(image.parts[-3:])


def add_labelled(project: Project, name: str, pictures: Sequence[Array], points: Sequence[Array]) -> None:
    """Add a folder of pictures with their (keypoint, 2) points to a project."""
    folder, names = project.path / LABELLED / name, [f"img{number:05}.png" for number in range(len(pictures))]
    for image, picture in zip(names, pictures, strict=True):
        write_picture(folder / image, picture)
    project.write_table(folder, project.collected, dict(zip(names, points, strict=True)))
    project.add_video(Path(f"{name}.mp4"), *pictures[0].shape[1::-1])


def write_picture(path: Path, picture: Array) -> None:
    """Save grey or RGB bytes as a new PNG file."""
    with writing([path], overwrite=False) as [scratch]:
        scratch.write_bytes(as_png(picture))


def as_png(picture: Array) -> bytes:
    """Return grey or RGB bytes as a PNG file's content."""
    return cv2.imencode(".png", np.atleast_3d(picture)[..., ::-1])[1].tobytes()
