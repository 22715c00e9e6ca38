import pickle

import numpy as np
import pandas as pd
import pytest
import tables

import eyestream
from clips import RATE, assert_same_measurements, command
from eyestream import EyestreamError, keypoint_tables


@pytest.fixture(scope="module")
def table(store, tmp_path_factory):
    [path] = eyestream.export_result(store, "dlc", tmp_path_factory.mktemp("dlc") / "eye.csv")
    return path


def read(table):
    return pd.read_csv(table, header=[0, 1, 2], index_col=0)


def fitted(source, tmp_path):
    return eyestream.fit(source, tmp_path / "fit.zarr", fps=RATE, overwrite=True)["eye"].to_dataset().load()


def test_keypoints_alone_give_the_lids_and_nearly_the_pupil_of_tracking(table, tracked, tmp_path):
    assert command("fit", table, "--fps", RATE, "-o", tmp_path / "out.zarr").returncode == 0
    eye = eyestream.open(tmp_path / "out.zarr")["eye"]
    np.testing.assert_allclose(eye.time, tracked.time, atol=1e-6)
    np.testing.assert_allclose(eye.aperture, tracked.aperture, atol=0.01)
    assert np.nanmedian(abs(eye.pupil_x.values - tracked.pupil_x.values)) < 1
    assert len(eyestream.find_blinks(tmp_path / "out.zarr")) == 1
    eyestream.write_report([tmp_path / "out.zarr"], tmp_path / "report.html")
    for kind, name in (("csv", "a.csv"), ("bids", "bids"), ("dlc", "b.csv")):
        assert eyestream.export_result(tmp_path / "out.zarr", kind, tmp_path / name)
    with pytest.raises(EyestreamError, match="--frame-size"):
        eyestream.export_result(tmp_path / "out.zarr", "pupil", tmp_path / "pupil")
    with pytest.raises(EyestreamError, match="exists already"):
        eyestream.fit(table, tmp_path / "out.zarr", fps=RATE)


@pytest.mark.filterwarnings("ignore:serializing objects")
def test_every_way_of_saving_gives_the_same_result(table, tmp_path, monkeypatch):
    expected, frame = fitted(table, tmp_path), read(table)
    monkeypatch.setattr(keypoint_tables, "_BLOCK_ROWS", 80)
    frame.to_hdf(tmp_path / "table.h5", key="df_with_missing", format="table")
    frame.to_hdf(tmp_path / "fixed.h5", key="df_with_missing")
    text = frame.to_csv(sep=";", decimal=",").replace("bodyparts", "Bodyparts")
    (tmp_path / "excel.csv").write_text(f"Mouse 3\n\n{text}\n;;;\n", encoding="utf-8-sig", newline="\r\n")
    for name, columns in (("lids", frame.columns[:96]), ("pupil", frame.columns[96:])):
        frame[columns].to_csv(tmp_path / f"{name}.csv")
    for source in (["table.h5"], ["fixed.h5"], ["excel.csv"], ["lids.csv", "pupil.csv"]):
        assert_same_measurements(fitted([tmp_path / name for name in source], tmp_path), expected)


def test_frames_that_were_filtered_out_keep_their_rows(table, tmp_path):
    read(table).drop(index=range(20, 30)).to_csv(tmp_path / "gap.csv")
    eye = fitted(tmp_path / "gap.csv", tmp_path)
    assert np.flatnonzero(eye.status == 2).tolist() == list(range(20, 30)) and eye.time[30] == 30 / RATE


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: f.iloc[::-1], "count frames upwards"),
        (lambda f: f.astype(str).mask(f == f.iloc[5, 0], "12px"), "'12px'"),
        (lambda f: f.iloc[:0], "no rows"),
        (lambda f: f.droplevel([0, 1], axis=1), "not a DeepLabCut table"),
        (lambda f: pd.concat(dict.fromkeys("ab", f), axis=1, names=["individuals"]).swaplevel(0, 1, 1), "multi-animal"),
    ],
)
def test_a_bad_table_names_the_cause_and_leaves_no_store(table, tmp_path, spoil, cause):
    spoil(read(table)).to_csv(tmp_path / "bad.csv")
    with pytest.raises(EyestreamError, match=f"bad.csv.*{cause}"):
        fitted(tmp_path / "bad.csv", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.csv"]


@pytest.mark.filterwarnings("ignore")
def test_code_pickled_into_an_h5_file_is_not_run(table, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    read(table).to_hdf(tmp_path / "trap.h5", key="df_with_missing", format="table")
    with tables.open_file(tmp_path / "trap.h5", "a") as file:
        file.root.df_with_missing._v_attrs.info = np.bytes_(pickle.dumps(Trap(), 0))
    with pytest.raises(EyestreamError):
        fitted(tmp_path / "trap.h5", tmp_path)
    assert not (tmp_path / "ran").exists()
    with tables.open_file(tmp_path / "trap.h5") as file:  # without the guard
        file.root.df_with_missing._v_attrs.info.close()
    assert (tmp_path / "ran").exists()


def test_the_output_of_pylids_gives_lids(data, tmp_path):
    eye = fitted(data / "formats" / "pylids-eyelid-keypoints.h5", tmp_path)
    found, top = eye.lid_coefficients.notnull().all("power"), eye.keypoints.sel(keypoint="upper1")
    assert eye.sizes["frame"] == 600 and (found == (eye.lid_confidence >= 0.4)).all() and eye.pupil_x.isnull().all()
    misses = np.linalg.norm(eyestream.lid_curves(eye, 500).values[:, 0] - top.values[:, None], axis=2).min(1)
    assert np.nanmedian(misses) < 5
