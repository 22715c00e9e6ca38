"""`eyestream train`: from a labelled project to a model file."""

import logging
from pathlib import Path

from eyestream.errors import EyestreamError, needing
from eyestream.inference.model import DEFAULT_MODEL
from eyestream.inference.roles import Naming, Roles
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.progress import OnStep, counted
from eyestream_selection.project import AUGMENTED, Labels, Project
from eyestream_selection.viewing import Viewer
from eyestream_trainer.compact.fine_tuning import Tuning, fine_tune, starting_network, tuned_files
from eyestream_trainer.compact.lessons import Lessons, lessons_of
from eyestream_trainer.dlc.conversion import convert
from eyestream_trainer.dlc.snapshots import find_snapshot
from eyestream_trainer.loop import Schedule, fingerprint
from eyestream_trainer.model_files import model_target, save_model

logger = logging.getLogger(__name__)

_FEWEST_STEPS, _MOST_STEPS, _STEPS_PER_FRAME = 400, 3000, 20


def train(
    project: PathLike,
    output: PathLike,
    *,
    net: str = DEFAULT_MODEL,
    backbone: str | None = None,
    start: PathLike | None = None,
    steps: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    naming: Naming | None = None,
    overwrite: bool = False,
    on_step: OnStep | None = None,
) -> Roles:
    """Train on a DeepLabCut project's labels, write a model that `track` runs, and return its keypoints' roles.

    The same call resumes a run that was stopped. The project is only read.

    Parameters
    ----------
    net
        "compact" fine-tunes the bundled model. One of DeepLabCut's nets, such as "resnet_50", is trained by it.
    backbone
        For DeepLabCut's nets, the timm model to use in place of the usual one.
    start
        What to fine-tune: a compact model's ONNX file, or a DeepLabCut 3 snapshot.
    """
    target, opened = model_target(output, overwrite), Project.open(project)
    for option, value in (("--steps", steps), ("--learning-rate", learning_rate)):
        if value is not None and not value > 0:
            raise EyestreamError(f"{option} must be above 0, not {value}")
    labels = opened.required_labels()
    roles = opened.roles(naming, labels)
    labels += opened.labels(AUGMENTED)
    if net == DEFAULT_MODEL:
        if backbone:
            raise EyestreamError("--backbone is for DeepLabCut's nets; give --net too")
        tuning = Tuning(learning_rate) if learning_rate else Tuning()
        _train_compact(opened, labels, roles, target, start or DEFAULT_MODEL, tuning, (steps, seed, on_step))
        return roles

    with needing(f"--net {net}", "dlc"):
        from eyestream_trainer.dlc.training import DeepLabCutRecipe, train_deeplabcut
    snapshot = find_snapshot(Path(start)) if start else None
    recipe = DeepLabCutRecipe(net, backbone, snapshot, steps, learning_rate, seed)
    recipe.check(opened)
    images = [fingerprint(picture) for folder in labels for picture in folder.pictures(colour=True)]
    work = target.with_suffix(f".deeplabcut-{fingerprint(recipe, images, *(folder.points for folder in labels))}")
    logger.info("DeepLabCut works in %s; keep it to fine-tune --from it later", work)
    trained = train_deeplabcut(opened.keypoints, labels, recipe, work, on_step)
    explicit = Naming(**{role: ",".join(names) for role, names in roles.parts.items()})
    return convert(trained.path, target, naming=explicit, overwrite=True, on_step=on_step).roles


def _train_compact(
    project: Project,
    labels: list[Labels],
    roles: Roles,
    target: Path,
    start: PathLike,
    tuning: Tuning,
    run: tuple[int | None, int, OnStep | None],
) -> None:
    steps, seed, on_step = run
    viewer = Viewer(Settings(model=start, device="cpu"))
    [model] = viewer.measurer.models
    folders = [lessons_of(folder, roles, viewer) for folder in counted(labels, len(labels), "framing", on_step)]
    lessons, network = Lessons.join(folders), starting_network(model, roles, folders[0], project.path / "config.yaml")
    steps = steps or min(max(_STEPS_PER_FRAME * len(lessons), _FEWEST_STEPS), _MOST_STEPS)
    key = fingerprint(model.sha256, roles, tuning, steps, seed, lessons.pictures, lessons.points)
    checkpoint = target.with_suffix(f".checkpoint-{key}.pt")
    fine_tune(network, lessons, roles, tuning, Schedule(steps, seed, checkpoint, on_step))
    save_model(target, *tuned_files(network, roles, lessons, model.contract.refine_pupil))
    checkpoint.unlink(missing_ok=True)
