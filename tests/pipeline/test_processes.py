import subprocess
import sys

import psutil
import pytest

import eyestream
from clips import assert_same_measurements
from eyestream import EyestreamError
from eyestream.pipeline import run

# A script with no main guard, as users write them.
SCRIPT = """
import sys, eyestream, eyestream.pipeline.run
eyestream.pipeline.run._LONG_BYTES = 0
eyestream.track_many(sys.argv[1], "out.zarr", lambda at: at.frames and print(flush=True), threads=7)
"""


def workers(parent=None):
    return [child for child in psutil.Process(parent).children() if "eyestream.pipeline.processes" in child.cmdline()]


@pytest.fixture(autouse=True)
def any_length(monkeypatch):
    monkeypatch.setattr(run, "_LONG_BYTES", 0)


def test_processes_give_what_threads_give_and_end_with_the_run(clip, tracked, tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise ImportError('the working folder shadows a library')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    seen = set()
    summary = eyestream.track_many(clip, "out.zarr", lambda _: seen or seen.update(workers()), threads=7)
    assert len(seen) == 2 and not psutil.wait_procs(seen, timeout=5)[1]
    assert summary.stage_seconds.keys() == {"prepare", "decode", "infer", "fit", "store"}
    assert_same_measurements(eyestream.open("out.zarr")["eye"], tracked)


def test_a_process_that_dies_is_one_line_and_the_run_resumes(long_clip, tracked, tmp_path):
    with pytest.raises(EyestreamError, match=r"worker process ended.*resume"):
        eyestream.track_many(long_clip, tmp_path / "out.zarr", lambda at: at.frames and kill_one(), threads=7)
    summary = eyestream.track_many(long_clip, tmp_path / "out.zarr", threads=2)
    eye = eyestream.open(tmp_path / "out.zarr")["eye"]
    assert summary.outcomes[0].state == "resumed" and 0 < summary.frames < eye.sizes["frame"]
    assert_same_measurements(eye.isel(frame=slice(tracked.sizes["frame"])), tracked)


def kill_one():
    for worker in workers()[1:]:
        worker.kill()


def test_they_do_not_outlive_a_killed_parent(long_clip, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, "script.py", long_clip], cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        started = workers(parent.pid)
        parent.kill()
    alive = psutil.wait_procs(started, timeout=3)[1]
    assert len(started) == 2 and all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
