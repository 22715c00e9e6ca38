import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import zarr

import eyestream
from clips import assert_same_measurements, command, loop_video, spoil
from eyestream import EyestreamError
from eyestream.inference.model import BUNDLED_FOLDER
from eyestream.results.layout import Status

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
# The command, committing often so that a kill is likely to land in a write.
EAGER = "import eyestream.pipeline.run as r, eyestream.cli.main as m; r.COMMIT_S = 0.05; m.main()"


@pytest.fixture(scope="module")
def unbroken(long_clip):
    return eyestream.track(long_clip, long_clip.with_suffix(".zarr"))["eye"]


def done(store):
    return int((zarr.open_array(store / "eye" / "status")[:] != Status.NOT_PROCESSED).sum()) if store.exists() else 0


def start(video, store):
    """Start a run, and return once it has committed something new."""
    before = done(store)
    process = subprocess.Popen(
        [sys.executable, "-c", EAGER, "track", video, "-o", store], stderr=subprocess.PIPE, text=True
    )
    while done(store) == before:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process


def resume(video, store, unbroken):
    missing = unbroken.sizes["frame"] - done(store)
    summary = eyestream.track_many(video, store)
    assert (summary.outcomes[0].state, summary.frames) == ("resumed", missing)
    assert_same_measurements(eyestream.open(store)["eye"], unbroken)
    assert not list(store.rglob("*.partial")) and not list(store.parent.glob(".*"))


def test_killed_runs_resume_to_the_unbroken_result(long_clip, unbroken, tmp_path):
    for delay in np.random.default_rng(0).uniform(0, 0.3, 3):
        with start(long_clip, tmp_path / "out.zarr") as process:
            time.sleep(delay)
            process.kill()
    with pytest.warns(UserWarning, match="unfinished"):
        assert not eyestream.open(tmp_path / "out.zarr").attrs["complete"]
    resume(long_clip, tmp_path / "out.zarr", unbroken)


@posix_only
def test_ctrl_c_stops_without_a_traceback_and_keeps_the_work(long_clip, unbroken, tmp_path):
    with start(long_clip, tmp_path / "out.zarr") as process:
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    resume(long_clip, tmp_path / "out.zarr", unbroken)


@posix_only
def test_a_refused_write_is_one_line_and_resumes(long_clip, unbroken, tmp_path):
    import resource

    run = command(
        "track",
        long_clip,
        "-o",
        tmp_path / "out.zarr",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2),
    )
    assert run.returncode == 1 and run.stderr.count("\n") == 1 and "again to resume" in run.stderr
    resume(long_clip, tmp_path / "out.zarr", unbroken)


def test_two_processes_cannot_write_one_store(long_clip, tmp_path):
    with start(long_clip, tmp_path / "out.zarr") as process:
        for overwrite in (False, True):
            with pytest.raises(EyestreamError, match="another process is writing"):
                eyestream.track(long_clip, tmp_path / "out.zarr", overwrite=overwrite)
        process.kill()


def test_a_finished_store_is_skipped_even_after_its_video_moves(clip, store, tmp_path):
    for video in (clip, shutil.copy(clip, tmp_path)):
        summary = eyestream.track_many(video, store)
        assert (summary.outcomes[0].state, summary.frames) == ("skipped", 0)


def test_nothing_changed_is_mixed_into_an_old_store(clip, store, tracked, tmp_path):
    np.save(tmp_path / "times.npy", np.arange(240) / 100)
    for video, options, cause in [
        (clip, {"rotate": 180}, "other settings"),
        (clip, {"end": 1}, "other settings"),
        (clip, {"model": BUNDLED_FOLDER / "compact.int8.onnx"}, "another model"),
        (clip, {"timestamps": tmp_path / "times.npy"}, "changed video or timestamps"),
        (spoil(clip, tmp_path / "same-size.mp4", 100), {}, "changed video"),
    ]:
        with pytest.raises(EyestreamError, match=f"{cause}.*--overwrite"):
            eyestream.track(video, store, **options)
    assert_same_measurements(eyestream.open(store)["eye"], tracked)


def test_overwrite_replaces_a_store_only_once_the_new_input_is_good(clip, store, tmp_path):
    old = shutil.copytree(store, tmp_path / "old.zarr")
    with pytest.raises(EyestreamError, match="--crop"):
        eyestream.track(clip, old, crop=(0, 0, 999, 999), overwrite=True)
    assert eyestream.open(old)["eye"].sizes["frame"] == 240
    assert (
        eyestream.track(loop_video(clip, tmp_path / "twice.mp4", 2), old, overwrite=True)["eye"].sizes["frame"] == 480
    )


def test_overwrite_never_deletes_what_is_not_ours(clip, tmp_path):
    zarr.create_group(tmp_path / "theirs.zarr")
    (tmp_path / "thesis.txt").write_text("four years")
    for target in (tmp_path, tmp_path / "theirs.zarr", tmp_path / "thesis.txt"):
        with pytest.raises(EyestreamError, match="never replaced"):
            eyestream.track(clip, target, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["theirs.zarr", "thesis.txt"]


def test_a_store_of_a_later_format_is_refused(store, tmp_path):
    zarr.open_group(shutil.copytree(store, tmp_path / "later.zarr")).attrs["eyestream_format_version"] = 99
    with pytest.raises(EyestreamError, match="format version is 99"):
        eyestream.open(tmp_path / "later.zarr")
