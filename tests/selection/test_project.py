import shutil

import numpy as np
import pytest

from eyestream import EyestreamError
from eyestream_selection.project import Project
from projects import RING, make_project


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project", RING, count=4, size=64)


def only_csv(project):
    (project.path / "labeled-data/eye/CollectedData_labeller.h5").unlink()
    return project.path / "labeled-data/eye/CollectedData_labeller.csv"


def test_a_project_from_windows_is_read(data):
    labels = Project.open(data / "formats" / "dlc-project").labels()
    assert sum(len(folder.images) for folder in labels) == 77  # one of its frames has no point
    np.testing.assert_allclose(labels[0].points[0, 0], [376.1294, 237.2258], atol=1e-3)


def test_old_style_paths_and_a_spreadsheets_spelling_give_the_same_labels(project):
    [expected], table = project.labels(), only_csv(project)
    text = table.read_text().replace("labeled-data,eye,", "labeled-data\\eye\\").replace(",,,", ",", 3)
    table.write_text(
        text.replace(",", ";").replace(".", ",").replace(",png", ".png").replace("top;top", "TOP;TOP") + ";;\n"
    )
    [found] = project.labels()
    assert found.images == expected.images
    np.testing.assert_allclose(found.points, expected.points)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: (p.path / "labeled-data/eye/img00002.png").unlink(), "img00002.png, which is missing"),
        (lambda p: (p.path / "config.yaml").write_text("a: [b"), "config.yaml: not valid YAML"),
        (lambda p: (p.path / "config.yaml").unlink(), "no config.yaml"),
        (lambda p: (p.path / "config.yaml").write_text("multianimalproject: true"), "multi-animal"),
        (lambda p: (p.path / "config.yaml").write_text("scorer: other\nbodyparts: [a]"), "CollectedData_other"),
        (lambda p: (t := only_csv(p)).write_text(t.read_text().replace("bottom", "chin")), r"\.csv.*bottom, chin"),
        (
            lambda p: (t := p.path / "labeled-data/eye/CollectedData_labeller.csv").write_text(
                t.read_text().replace("png,", "png,1")
            ),
            "differ for",
        ),
        (lambda p: shutil.rmtree(p.path / "labeled-data"), "no labelled frames"),
    ],
)
def test_a_malformed_project_names_the_file_and_the_cause(project, spoil, cause):
    spoil(project)
    with pytest.raises(EyestreamError, match=cause):
        Project.open(project.path).required_labels()
