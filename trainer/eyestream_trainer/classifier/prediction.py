"""`eyestream classify predict`. It runs the ONNX file on our own decoder, without PyTorch."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.engine import start_engine
from eyestream.inference.model import Graph, read_metadata
from eyestream.outputs import as_text, check_free, writing
from eyestream.pipeline.chunks import Chunk, cut_chunks
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.progress import OnStep, counted
from eyestream.video.packets import shared_reader
from eyestream_trainer.classifier.contract import METADATA_KEY, ClassifierContract
from eyestream_trainer.classifier.footage import Video


def classify(
    model: PathLike,
    video: PathLike,
    output: PathLike | None = None,
    *,
    crop: tuple[int, int, int, int] | None = None,
    fps: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
    on_step: OnStep | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each frame's class probabilities, and the spans of each class.

    With `output`, they are written to NAME.csv and NAME-spans.csv. `crop` replaces that of the training videos.
    A frame that cannot be decoded keeps its row, with no class.
    """
    paths = [Path(output), Path(output).with_stem(f"{Path(output).stem}-spans")] if output else []
    check_free(paths, overwrite)
    graph, contract = _load(Path(model))
    cores, footage = Settings(crop=crop, fps=fps).cores, Video.open(Path(video), fps)
    engine, stopped = start_engine(graph, device, cores), False
    size = engine.batch_size(contract.size**2)
    probabilities = np.full((footage.source.count, len(contract.classes)), np.nan, np.float32)

    def work(chunk: Chunk) -> None:
        views = ((p.number, footage.view(p, crop or contract.crop, contract.size)) for p in chunk.span.decode(True))
        while not stopped and (batch := dict(islice(views, size))):
            probabilities[list(batch)] = engine.infer(np.array(list(batch.values())), size)[0]

    chunks = list(cut_chunks(0, footage.source, np.arange(footage.source.count), {}, cores))
    with ThreadPoolExecutor(cores) as pool:
        try:
            list(counted(pool.map(work, chunks), len(chunks), "classifying", on_step))
        finally:
            stopped = True
            pool.shutdown(cancel_futures=True)
            shared_reader.close()
    frames = _frame_table(footage, probabilities, contract.classes)
    tables = (frames, pd.DataFrame(_spans(frames, footage.end), columns=["start", "end", "label"]))
    with writing(paths, overwrite) as scratch:
        for path, table in zip(scratch, tables, strict=False):
            table.assign(label=table.label.map(as_text)).to_csv(path, index=False, float_format="%.6f")
    return tables


def _load(path: Path) -> tuple[Graph, ClassifierContract]:
    content = path.read_bytes()
    try:
        return Graph(content), ClassifierContract.from_json(
            read_metadata(path, content, [METADATA_KEY])[1][METADATA_KEY]
        )
    except KeyError as error:
        raise EyestreamError(f"{path}: not a model that `eyestream classify train` wrote") from error
    except (ValueError, TypeError) as error:
        raise EyestreamError(f"{path}: not a usable classifier: {error}") from error


def _frame_table(video: Video, probabilities: Array, classes: tuple[str, ...]) -> pd.DataFrame:
    labels = np.where(np.isnan(probabilities[:, 0]), "", np.array(classes)[probabilities.argmax(1)])
    columns = {f"p_{name}": values for name, values in zip(classes, probabilities.T, strict=True)}
    return pd.DataFrame({"frame": np.arange(len(labels)), "time": video.seconds, "label": labels, **columns})


def _spans(frames: pd.DataFrame, end: float) -> Iterator[tuple[float, float, str]]:
    firsts = frames[frames.label != frames.label.shift()]
    runs = zip(firsts.time, [*firsts.time[1:], end], firsts.label, strict=True)
    return (run for run in runs if run[2])
