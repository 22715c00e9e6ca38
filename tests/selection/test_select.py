import shutil

import numpy as np
import pytest

from clips import SIZE, command
from eyestream import EyestreamError
from eyestream.video.encoding import write_video
from eyestream_selection.augmenting import augment
from eyestream_selection.layout import NAMES
from eyestream_selection.project import AUGMENTED, DRAFTS, Project, read_picture, row_name
from eyestream_selection.selecting import select
from eyestream_trainer.rendering.videos import true_keypoints
from projects import RING, digest, make_project, pick


def draft_errors(project, images, eyes, names=NAMES):
    drafts = project.read_table(images[0].parent, DRAFTS)
    true = pick(np.array([true_keypoints(eyes[int(image.stem[3:])], SIZE) for image in images]), names)
    return np.linalg.norm(np.array([drafts[row_name(image)][:, :2] for image in images]) - true, axis=2)


def test_selected_frames_come_with_drafts_that_are_no_labels(clip, frames, eyes, tmp_path):
    assert command("select", clip, "--project", tmp_path / "new", "-n", 6).returncode == 0
    project, images = Project.open(tmp_path / "new"), sorted(tmp_path.glob("new/labeled-data/eye/*.png"))
    numbers = [int(image.stem[3:]) for image in images]
    assert len(images) == 6 and any(eyes[number].closure > 0.5 for number in numbers)  # the blink is unlike the rest
    assert abs(np.array([read_picture(image)[..., 0] for image in images]) - frames[numbers].astype(int)).mean() < 3
    assert np.nanmedian(draft_errors(project, images, eyes)) < 5 and project.labels() == []
    assert [image.name for image in select([clip], tmp_path / "again", 6)] == [image.name for image in images]


def test_selecting_again_adds_other_frames_in_the_projects_own_keypoints(clip, eyes, tmp_path):
    project = make_project(tmp_path / "project", RING)
    labels = digest(project.path / "labeled-data")
    first, second = (select([clip], project.path, 5, method="uniform") for _ in range(2))
    assert len({*first, *second}) == 10 and labels.items() <= digest(project.path).items()
    assert np.nanmedian(draft_errors(project, first + second, eyes, RING.values())) < 1.5
    with pytest.raises(EyestreamError, match="only 230 of its frames"):
        select([clip], project.path, 231)


def test_videos_of_one_name_and_both_eyes_of_a_camera_get_folders_of_their_own(clip, frames, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        shutil.copy(clip, tmp_path / name)
    write_video(tmp_path / "a" / "both.mp4", np.concatenate([frames, frames], 2), 120)
    images = select([tmp_path / "a", tmp_path / "b"], tmp_path / "project", 8, method="uniform")
    assert len({image.parent for image in images}) == 4 and {read_picture(image).shape[0] for image in images} <= set(
        range(150, 193)
    )


def test_a_folder_of_something_else_is_not_made_a_project(clip):
    with pytest.raises(EyestreamError, match="not a DeepLabCut project"):
        select([clip], clip.parent)


def test_augmentations_resemble_the_target_and_stay_apart_from_the_labels(frames, tmp_path):
    project = make_project(tmp_path / "project", count=6, size=SIZE)
    labels = digest(project.path)
    write_video(tmp_path / "bright.mp4", np.minimum(frames[:100] + 120.0, 255).astype(np.uint8), 120)
    augment(project.path, [tmp_path / "bright.mp4"], 9, method="random", scenes=[tmp_path / "bright.mp4"])
    images = augment(project.path, [tmp_path / "bright.mp4"])
    assert sum("exposure" in image.name for image in images) >= 4 and labels.items() <= digest(project.path).items()
    [augmented], [labelled] = project.labels(AUGMENTED), project.labels()
    assert sorted(augmented.folder.glob("*.png")) == sorted(images) == augmented.images and len(labelled.images) == 6
