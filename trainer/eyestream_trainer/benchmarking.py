"""`eyestream benchmark`: how fast each stage is on this machine, and which of them sets the pace."""

import importlib.metadata
import json
import platform
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from itertools import cycle, repeat
from pathlib import Path
from typing import Any

import numpy as np

from eyestream.errors import EyestreamError
from eyestream.inference.model import DEFAULT_MODEL, Model, load_model
from eyestream.inference.openvino_engine import processor_name
from eyestream.outputs import check_free, writing
from eyestream.pipeline.api import track_many
from eyestream.pipeline.chunks import Waiting, cut_chunks, decode_chunk
from eyestream.pipeline.measuring import Measurer
from eyestream.pipeline.planning import choose_views, framing_sample
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.progress import OnStep, counted
from eyestream.recordings.discovery import find_recordings
from eyestream.recordings.timeline import read_timelines
from eyestream.video.encoding import repeat_video, write_video
from eyestream.video.packets import shared_reader
from eyestream_trainer.rendering.videos import Blink, animate, film

_PACKAGES = ("eyestream", "av", "numba", "numpy", "openvino", "onnxruntime-gpu", "tensorrt", "zarr")
_RENDERED_SIZE, _RENDERED_RATE, _RENDERED_FRAMES = 400, 30, 60
_FRAMES_PER_CORE_SECOND = 4000  # more than any one core tracks at that size


@dataclass(frozen=True)
class Rates:
    """Eye images a second with every core on one stage, and on the whole pipeline."""

    device: str
    precision: str
    decoding: float
    inference: float
    fits: float
    pipeline: float
    limited_by: str


def benchmark(
    video: PathLike | None = None,
    output: PathLike | None = None,
    *,
    model: PathLike = DEFAULT_MODEL,
    seconds: float = 3,
    threads: int | None = None,
    every_precision: bool = True,
    overwrite: bool = False,
    on_step: OnStep | None = None,
) -> dict[str, Any]:
    """Time each device and precision for about `seconds` a stage, and return the report that `output` gets as JSON.

    Without a `video`, it uses a rendered eye as 400x400 H.264.
    """
    paths, settings = [Path(output)] if output else [], Settings(threads=threads)
    check_free(paths, overwrite)
    loaded, rates, unavailable = load_model(model), [], {}
    with tempfile.TemporaryDirectory() as scratch:
        source = (
            Path(video) if video else _render(Path(scratch), round(_FRAMES_PER_CORE_SECOND * settings.cores * seconds))
        )
        setups = list(_setups(model, loaded, Path(scratch), settings))[: None if every_precision else 1]
        for setup in counted(setups, len(setups), "timing", on_step):
            try:
                rates.append(_measure(source, setup, seconds, Path(scratch) / "result.zarr"))
            except EyestreamError as error:
                if setup.device == "cpu":
                    raise
                unavailable[setup.device] = str(error)
            finally:
                shared_reader.close()
    about = {"video": source.name if video else "rendered", "model": loaded.name, "threads": settings.cores}
    report = about | {"rates": list(map(asdict, rates)), "unavailable": unavailable} | _describe_machine()
    with writing(paths, overwrite) as written:
        for path in written:
            path.write_text(json.dumps(report, indent=2))
    return report


def _render(folder: Path, frames: int) -> Path:
    eyes = animate(np.arange(_RENDERED_FRAMES) / _RENDERED_RATE, [Blink(1)])
    write_video(folder / "short.mp4", film(eyes, _RENDERED_SIZE, seed=4, noise=1), _RENDERED_RATE)
    repeat_video(folder / "short.mp4", folder / "rendered.mp4", max(frames, _RENDERED_FRAMES), _RENDERED_RATE)
    return folder / "rendered.mp4"


def _setups(name: PathLike, model: Model, folder: Path, settings: Settings) -> Iterator[Settings]:
    if model.int8_content:
        yield replace(settings, model=name, device="cpu")
    (alone := folder / "float.onnx").write_bytes(model.content)
    yield replace(settings, model=alone, device="cpu")
    for device in ("cuda", "tensorrt") if any(importlib.metadata.distributions(name="onnxruntime-gpu")) else ():
        yield replace(settings, model=alone, device=device)


def _measure(video: Path, settings: Settings, seconds: float, store: Path) -> Rates:
    recording, *others = find_recordings(video)
    if others:
        raise EyestreamError(f"{video}: it holds several recordings; name one")
    timeline, cores = read_timelines(recording, None, None)[0][0], settings.cores
    measurer = Measurer([load_model(name) for name in settings.model_names], settings.device, cores)
    views = choose_views(timeline, framing_sample(timeline), settings, measurer.framer)
    source = next(reel.source for reel in timeline.reels if reel.source)
    chunks = list(cut_chunks(0, source, np.arange(source.count), views, cores))
    pieces = (piece for chunk in chunks for piece in decode_chunk(chunk, measurer, lambda *_: None))
    batch = next(piece for piece in pieces if isinstance(piece, Waiting)).batch
    keypoints = measurer.infer(batch)
    measurer.fit(batch, keypoints)

    endless = cycle(chunks)
    works: dict[str, Callable[[], Iterator[int]]] = {
        "decoding": lambda: (len(views) for chunk in endless for _ in chunk.span.decode(measurer.colour)),
        "inference": lambda: (len(measurer.infer(batch)) for _ in repeat(0)),
        "fits": lambda: (len(measurer.fit(batch, keypoints)) for _ in repeat(0)),
    }
    alone = {stage: _rate(work, cores, seconds) for stage, work in works.items()}
    frames = 2 * seconds / sum(1 / rate for rate in alone.values()) / len(views)
    summary = track_many(video, store, **vars(replace(settings, fps=1, end=max(frames, 4 * cores), overwrite=True)))
    whole = summary.frames / (summary.seconds - summary.stage_seconds["prepare"])
    slowest = min(alone, key=alone.__getitem__)
    return Rates(measurer.device, measurer.description["precision"], **alone, pipeline=whole, limited_by=slowest)


def _rate(work: Callable[[], Iterator[int]], cores: int, seconds: float) -> float:
    """Return how many frames a second all cores get through, when each step of `work` yields its number of them."""

    def run(_: int) -> float:
        started, frames = time.perf_counter(), 0
        for count in work():
            frames += count
            if time.perf_counter() - started > seconds:
                break
        return frames / (time.perf_counter() - started)

    with ThreadPoolExecutor(cores) as pool:
        return sum(pool.map(run, range(cores)))


def _describe_machine() -> dict[str, Any]:
    cards = []
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
        cards = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    versions = {name: found.version for name in _PACKAGES for found in importlib.metadata.distributions(name=name)}
    return {
        "hardware": {"processor": processor_name(), "cores": Settings().cores, "gpus": cards},
        "versions": {"system": platform.platform(), "python": platform.python_version(), **versions},
    }
