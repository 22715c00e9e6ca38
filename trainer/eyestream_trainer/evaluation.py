"""`eyestream evaluate`: a model against labels, by the measures of Biswas and Lescroart (2023)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.roles import Naming, Roles
from eyestream.outputs import check_free, writing
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.progress import OnStep, counted
from eyestream_selection.features import DEFAULT_FEATURES, Features
from eyestream_selection.plots import distance_from, draw_error_by_distance, draw_map
from eyestream_selection.project import Labels, Project, row_name
from eyestream_selection.shapes import Shapes, as_points
from eyestream_selection.survey import describe_labelled
from eyestream_selection.viewing import Viewer

MEASURES = ("pupil_keypoints", "lid_keypoints", "other_keypoints", "pupil_centre", "lid_hausdorff", "lid_surface")
_CURVE = np.linspace(-1, 1, 400)
_DETECTED_PX = (1, 2, 5, 10)


def evaluate(
    model: PathLike | Sequence[PathLike],
    project: PathLike,
    output: PathLike | None = None,
    *,
    trained_on: PathLike | None = None,
    features: str = DEFAULT_FEATURES,
    naming: Naming | None = None,
    device: str = "auto",
    overwrite: bool = False,
    on_step: OnStep | None = None,
) -> pd.DataFrame:
    """Return each labelled image's errors in pixels: NaN where it has no label, infinite where there is no answer.

    The model sees each folder through the crop and rotation that it would choose for that video. Tables and
    plots go into the folder `output`; with `trained_on`, a project, they include error against distance from it,
    in the `features` that `select` offers.
    """
    names = ["errors.csv", "summary.csv", "detection.png", *(["map.png", "distance.png"] if trained_on else [])]
    paths = [Path(output) / name for name in names] if output else []
    check_free(paths, overwrite)
    opened, viewer = Project.open(project), Viewer(Settings(model=model, device=device))
    labels = opened.required_labels()
    roles, own = opened.roles(naming, labels), viewer.measurer.roles
    if not (roles.pupil and own.pupil) and not ((roles.upper or roles.lower) and (own.upper or own.lower)):
        raise EyestreamError(
            f"{opened.path / 'config.yaml'}: it labels {', '.join(roles.keypoints)}, "
            f"but {model} finds {', '.join(own.keypoints)}"
        )
    old = Project.open(trained_on).required_labels() if trained_on else []
    describer = Features(features, viewer.quick) if trained_on else None
    tables = []
    for folder in counted(labels, len(labels), "measuring", on_step):
        pictures = folder.pictures(viewer.measurer.colour)
        records = viewer.measure(pictures, viewer.view(pictures, folder.points))
        tables.append(compare(records, own, folder.points, roles).set_axis(list(map(row_name, folder.images))))
    errors = pd.concat(tables).rename_axis("image").dropna(axis=1, how="all")
    if paths:
        figures = [
            _draw_detection(errors),
            *(_draw_by_distance(errors, labels, old, viewer.quick, describer) if describer else []),
        ]
        with writing(paths, overwrite) as (table, summary, *plots):
            errors.round(3).to_csv(table)
            summarize(errors).round(3).to_csv(summary, index_label="measure")
            for figure, path in zip(figures, plots, strict=True):
                figure.savefig(path, dpi=120)
    return errors


def compare(records: Array, own: Roles, points: Array, roles: Roles) -> pd.DataFrame:
    """Return the errors of a result's `records`, whose keypoints have the roles `own`, against labelled `points`."""
    errors = pd.DataFrame(np.nan, range(len(points)), MEASURES)
    shared, lids = (
        [name for name in roles.keypoints if name in own.keypoints],
        roles.corners + roles.upper + roles.lower,
    )
    distances = records["keypoints"][:, own.indices(shared)] - points[:, roles.indices(shared)]
    distances = pd.DataFrame(np.linalg.norm(distances, axis=2), columns=shared)
    parts = ["pupil" if name in roles.pupil else "lid" if name in lids else "other" for name in shared]
    for part in set(parts):
        errors[f"{part}_keypoints"] = distances[
            [name for name, own in zip(shared, parts, strict=True) if own == part]
        ].mean(axis=1)

    found, true = Shapes.of_records(records), Shapes.through(points, roles)
    if own.pupil:
        errors["pupil_centre"] = np.where(
            np.isnan(true.centre), np.nan, np.nan_to_num(abs(found.centre - true.centre), nan=np.inf)
        )
    if own.upper and own.lower and lids:
        curves = [as_points(np.hstack([shapes.on_lid(lid, _CURVE) for lid in range(2)])) for shapes in (found, true)]
        rows = zip(*curves, points[:, roles.indices(lids)], strict=True)
        errors[["lid_hausdorff", "lid_surface"]] = [_lid_distances(*row) for row in rows]
    return errors


def summarize(errors: pd.DataFrame) -> pd.DataFrame:
    """Return a row per measure: its errors where there is an answer, and the cumulative detection rate."""
    errors = errors.dropna(axis=1, how="all")
    answered = errors.replace(np.inf, np.nan)
    columns = {"frames": errors.count(), "answered": answered.count() / errors.count()}
    columns |= {"mean_px": answered.mean(), "median_px": answered.median()}
    return pd.DataFrame(columns | {f"within_{px}px": (errors <= px).sum() / errors.count() for px in _DETECTED_PX})


def _draw_detection(errors: pd.DataFrame) -> Figure:
    figure, limits = Figure((6.5, 4.5), layout="constrained"), np.linspace(0, 2 * _DETECTED_PX[-1], 201)
    plot = figure.subplots()
    for name, values in errors.items():
        plot.plot(limits, (values.dropna().to_numpy()[:, None] <= limits).mean(0), label=str(name).replace("_", " "))
    plot.set(xlabel="error, px", ylabel="share of frames within it", xlim=limits[[0, -1]], ylim=(0, 1.02))
    plot.set_title("Cumulative detection rate")
    plot.grid(alpha=0.3)
    plot.legend(loc="lower right")
    return figure


def _draw_by_distance(
    errors: pd.DataFrame, labels: list[Labels], learnt: list[Labels], viewer: Viewer, features: Features
) -> list[Figure]:
    old, new = (np.concatenate(describe_labelled(folders, viewer, features)) for folders in (learnt, labels))
    values, meaning = errors.iloc[:, 0].to_numpy(), f"{errors.columns[0].replace('_', ' ')} error, px"
    return [draw_map(old, new, values, meaning), draw_error_by_distance(distance_from(old, new), values, meaning)]


def _lid_distances(curves: Array, true_curves: Array, labelled: Array) -> tuple[float, float]:
    """Return the Hausdorff distance from the labelled points to the curves, and the symmetric surface distance."""
    curves, true_curves, labelled = (points[np.isfinite(points[:, 0])] for points in (curves, true_curves, labelled))
    if not len(labelled):
        return np.nan, np.nan
    if not len(curves):
        return np.inf, np.inf
    hausdorff = cdist(labelled, curves).min(1).max()
    if not len(true_curves):
        return hausdorff, np.nan
    between = cdist(true_curves, curves)
    return hausdorff, np.concatenate([between.min(0), between.min(1)]).mean()
