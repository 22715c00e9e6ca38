import json
import os
import re
import subprocess
import sys
from pathlib import Path

import msgpack
import numpy as np
import pandas as pd
import pytest

import eyestream
from clips import command
from eyestream import EyestreamError, export_result
from eyestream.export import pupil_labs, request
from eyestream.video.encoding import write_video
from eyestream_trainer.rendering.anatomy import Eye
from eyestream_trainer.rendering.videos import film


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    for module in (request, pupil_labs):
        monkeypatch.setattr(module, "ROWS_PER_CHUNK", 100)


@pytest.fixture(scope="module")
def result(binocular):
    return eyestream.open(binocular).load()


@pytest.mark.parametrize(("to", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_flat_tables_hold_every_row(to, read, result, tmp_path):
    table = read(*export_result(result, to, tmp_path / f"out.{to}"))
    assert table.eye.value_counts().to_dict() == {"right": 240, "left": 230} and set(table.status) == {"tracked"}
    right, eye = table[table.eye == "right"], result["right"]
    np.testing.assert_allclose(right.timestamp, eye["timestamp"], rtol=1e-15)
    for column, values in {
        "pupil_x": eye["pupil_x"],
        "aperture_mm": eye["aperture"] * 0.2,
        "corners_right_y": eye["corners"].sel(corner="right", space="y"),
        "lid_coefficients_lower_2": eye["lid_coefficients"].sel(lid="lower", power=2),
        "diameter_clean_mm": eyestream.clean_pupil(result)["right"]["diameter"],
    }.items():
        np.testing.assert_allclose(right[column], values, rtol=1e-6)
    assert right.blink.iloc[132] and not right.blink.iloc[100]


@pytest.mark.parametrize("ending", ["csv", "h5"])
def test_movement_reads_the_deeplabcut_tables(ending, result, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # movement writes a log there
    from movement.io import load_poses

    paths = export_result(result, "dlc", tmp_path / f"out.{ending}")
    assert [path.name for path in paths] == [f"out-left.{ending}", f"out-right.{ending}"]
    poses = load_poses.from_dlc_file(paths[1]).squeeze()
    np.testing.assert_allclose(poses.position.values.transpose(0, 2, 1), result["right"]["keypoints"], rtol=1e-6)
    np.testing.assert_allclose(poses.confidence, result["right"]["likelihood"], rtol=1e-6)


def records(folder):
    with (folder / "offline_data" / "offline_pupil.pldata").open("rb") as file:
        return [(topic, msgpack.unpackb(datum)) for topic, datum in msgpack.Unpacker(file)]


def test_pupil_labs_files(result, tmp_path):
    export_result(result, "pupil", tmp_path)
    table, packed = pd.read_csv(tmp_path / "pupil_positions.csv"), records(tmp_path)
    assert len(table) == len(packed) == 470 and table.pupil_timestamp.is_monotonic_increasing
    right = table[table.eye_id == 0]
    np.testing.assert_allclose(right.norm_pos_y, 1 - result["right"]["pupil_y"] / 192, rtol=1e-6)
    np.testing.assert_allclose(right.world_index, ((right.pupil_timestamp - 500) * 30).round().clip(0, 59))
    assert (right.confidence[right.diameter.isna()] == 0).all() and right.diameter.isna().any()
    assert np.load(tmp_path / "offline_data" / "offline_pupil_timestamps.npy").tolist() == [
        datum["timestamp"] for _, datum in packed
    ]
    [blink] = pd.read_csv(tmp_path / "blinks.csv").itertuples()
    assert (blink.id, blink.start_timestamp) == (1, pytest.approx(501, abs=0.02))


def test_pupil_labs_records_are_shaped_like_real_ones(result, data, tmp_path):
    def shape(value):
        if isinstance(value, dict):
            return {key: shape(item) for key, item in value.items()}
        return (
            [shape(item) for item in value]
            if isinstance(value, list)
            else value
            if isinstance(value, str)
            else type(value)
        )

    export_result(result, "pupil", tmp_path)
    real = data / "formats" / "pupil-core-metadata"
    assert shape(dict(records(tmp_path))["pupil.0.2d"]) == shape(dict(records(real))["pupil.0.2d"])
    assert len({(folder / "offline_data" / "offline_pupil.meta").read_bytes() for folder in (real, tmp_path)}) == 1


@pytest.mark.parametrize("slant", [0.4, 2.2])
def test_the_ellipse_follows_pupil_detectors_convention(slant, tmp_path):
    detectors = pytest.importorskip("pupil_detectors")
    [frame] = film([Eye(foreshortening=0.7, slant=slant, pupil_radius=0.24)], 192, seed=4)
    write_video(tmp_path / "eye.mkv", [frame] * 3, 120, "ffv1", "gray")
    export_result(eyestream.track(tmp_path / "eye.mkv", tmp_path / "out.zarr"), "pupil", tmp_path / "pupil")
    ours, theirs = records(tmp_path / "pupil")[0][1]["ellipse"], detectors.Detector2D().detect(frame)["ellipse"]
    np.testing.assert_allclose([*ours["center"], *ours["axes"]], [*theirs["center"], *theirs["axes"]], atol=1.5)
    assert abs((ours["angle"] - theirs["angle"] + 90) % 180 - 90) < 5


def test_the_bids_validator_accepts_the_dataset(result, store, tmp_path):
    export_result(result, "bids", tmp_path / "study", subject="A1", task="rest")
    export_result(store, "bids", tmp_path / "study", subject="A2", task="rest")
    validator = Path(sys.executable).with_name("bids-validator-deno")
    run = subprocess.run(
        [validator, tmp_path / "study", "--format", "json"],
        capture_output=True,
        env=os.environ | {"DENO_NO_UPDATE_CHECK": "1"},
    )
    verdict = json.loads(run.stdout)
    assert [issue for issue in verdict["issues"]["issues"] if issue["severity"] == "error"] == [] and verdict[
        "summary"
    ]["totalFiles"] == 13
    samples = pd.read_csv(
        tmp_path / "study/sub-A1/beh/sub-A1_task-rest_recording-eye1_physio.tsv.gz", sep="\t", header=None
    )
    np.testing.assert_allclose(samples[3], result["left"]["pupil_major"] * 0.2, rtol=1e-6)
    with pytest.raises(EyestreamError, match="not a BIDS label"):
        export_result(result, "bids", tmp_path / "study", subject="../x")


@pytest.mark.parametrize("source", ["binocular", "store"])
def test_pynwb_and_the_inspector_accept_the_file(source, request, tmp_path):
    from nwbinspector import Importance, inspect_nwbfile
    from pynwb import NWBHDF5IO

    result = eyestream.open(request.getfixturevalue(source))
    [path] = export_result(result, "nwb", tmp_path / "out.nwb", subject="P1", species="Homo sapiens", age="P30Y")
    assert list(inspect_nwbfile(path, importance_threshold=Importance.BEST_PRACTICE_VIOLATION)) == []
    name, eye = max(result.children.items())
    with NWBHDF5IO(path) as io:
        file = io.read()
        behavior = file.processing["behavior"]
        diameter = behavior["PupilTracking"][f"{name}_diameter"]
        np.testing.assert_allclose(
            diameter.get_data_in_units(), eye["pupil_major"] * (0.2e-3 if source == "binocular" else 1), rtol=1e-6
        )
        np.testing.assert_allclose(diameter.get_timestamps(), eye["time"], atol=1e-9)
        np.testing.assert_array_equal(
            behavior[f"{name}_keypoints"]["pLeft"].data, eye["keypoints"].sel(keypoint="pLeft")
        )
        assert list(file.intervals["blinks"]["kind"][:]) == ["full"] * len(result.children)


def test_the_mne_recipe_in_the_docs_runs(binocular):
    [recipe] = re.findall(
        r"```python\n(import mne.*?)```", (Path(__file__).parents[2] / "docs" / "exports.md").read_text(), re.DOTALL
    )
    exec(recipe.replace('"recording.zarr"', repr(str(binocular))), names := {})
    raw = names["raw"]
    assert raw.get_channel_types() == ["pupil"] and list(raw.annotations.description) == ["BAD_blink"]
    assert raw.annotations.onset[0] == pytest.approx(1, abs=0.02)
    assert np.nanmean(raw.get_data()) == pytest.approx(
        eyestream.open(binocular)["left"]["pupil_major"].mean().item() * 0.2, rel=0.03
    )


@pytest.mark.parametrize("to", ["csv", "parquet", "dlc", "pupil", "bids", "nwb"])
def test_nothing_is_replaced_without_overwrite(to, store, tmp_path):
    paths = export_result(store, to, tmp_path / f"out.{to}")
    paths[0].write_text("mine")
    with pytest.raises(EyestreamError, match="--overwrite"):
        export_result(store, to, tmp_path / f"out.{to}")
    assert paths[0].read_text() == "mine"
    export_result(store, to, tmp_path / f"out.{to}", overwrite=True)
    assert paths[0].read_bytes() != b"mine" and not list(tmp_path.rglob(".*"))


def test_the_command(store, tmp_path):
    assert command("export", store, "--to", "csv", "-o", "out.csv", cwd=tmp_path).stdout == "Wrote out.csv\n"
    assert "use csv, parquet" in command("export", store, "--to", "xls", "-o", "out.xls", cwd=tmp_path).stderr
