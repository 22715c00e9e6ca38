import os
import shutil

os.environ["OMP_NUM_THREADS"] = "1"  # PyTorch's threads spin, which crawls on a busy machine

import numpy as np
import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import eyestream
from clips import DATA, RATE, SIZE, loop_video
from eyestream.video.encoding import write_video
from eyestream_trainer.rendering.videos import Blink, animate, film

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real data is not here")
    return DATA


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def eyes():
    """The true geometry of two seconds with one blink."""
    return animate(np.arange(2 * RATE) / RATE, [Blink(1.0, shut_s=0.06)])


@pytest.fixture(scope="session")
def frames(eyes):
    return np.array(list(film(eyes, SIZE, seed=4)))


@pytest.fixture(scope="session")
def clip(frames, tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "eye.mp4"
    write_video(path, frames, RATE, options={"crf": "16", "g": "40"})
    return path


@pytest.fixture(scope="session")
def store(clip):
    eyestream.track(clip, clip.with_suffix(".zarr"))
    return clip.with_suffix(".zarr")


@pytest.fixture(scope="session")
def tracked(store):
    return eyestream.open(store)["eye"].to_dataset().load()


@pytest.fixture(scope="session")
def long_clip(clip, tmp_path_factory):
    """More rows than one chunk of the store holds."""
    return loop_video(clip, tmp_path_factory.mktemp("long") / "long.mp4", 75)


@pytest.fixture(scope="session")
def binocular(frames, tmp_path_factory):
    """The store of a Pupil Core recording whose eyes differ in length, with a scale."""
    folder = tmp_path_factory.mktemp("core")
    for name, pictures, start in (("eye0", frames[:, ::-1, ::-1].copy(), 500.004), ("eye1", frames[:230], 500.0)):
        write_video(folder / f"{name}.mp4", pictures, RATE, "mjpeg", "yuvj422p", {"qmax": "3"})
        jitter = np.random.default_rng(0).uniform(0, 0.001, len(pictures))
        np.save(folder / f"{name}_timestamps.npy", start + np.arange(len(pictures)) / RATE + jitter)
    np.save(folder / "world_timestamps.npy", 500 + np.arange(60) / 30)
    (folder / "info.player.json").write_text('{"start_time_synced_s": 500.0, "start_time_system_s": 1.7e9}')
    store = tmp_path_factory.mktemp("results") / "core.zarr"
    eyestream.track(folder, store, mm_per_pixel=0.2)
    return store
