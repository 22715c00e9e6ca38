"""Rebuild the bundled model: python -m eyestream_trainer.compact.rebuild DATA."""

import logging
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import torch
import typer

from eyestream.inference.model import BUNDLED_FOLDER, DEFAULT_MODEL, load_model
from eyestream_selection.layout import ROLES
from eyestream_trainer.compact.examples import (
    EXAMPLE,
    RODENT_SHARE,
    Examples,
    read_headsets,
    read_meye,
    render_examples,
)
from eyestream_trainer.compact.export import as_onnx, read_network
from eyestream_trainer.compact.self_labelling import label_lids
from eyestream_trainer.compact.training import Recipe, draw_batch, finish, train
from eyestream_trainer.model_files import save_model
from eyestream_trainer.quantization import to_int8

logger = logging.getLogger(__name__)

_PICTURES_PER_TASK = 500
_CALIBRATION_VIEWS = 1024


def rebuild(
    data: Annotated[
        Path | None,
        typer.Argument(help="Folder with meye/, neon/ and invisible/. Without it, only rendered eyes are used."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o")] = BUNDLED_FOLDER / f"{DEFAULT_MODEL}.onnx",
    work: Annotated[
        Path, typer.Option(help="Holds the rendered pictures and the checkpoint; a run resumes from it.")
    ] = Path("build/model"),
    pictures: Annotated[int, typer.Option(help="How many eyes to render.")] = 120_000,
    rodents: Annotated[float, typer.Option(help="Their share of the rendered eyes.")] = RODENT_SHARE,
    teacher: Annotated[
        str, typer.Option(help="The compact model that guides training on real pictures.")
    ] = DEFAULT_MODEL,
    steps: int = Recipe.steps,
    batch: int = Recipe.batch,
    width: Annotated[int, typer.Option(help="The network's channels at stride 8.")] = Recipe.width,
    threads: Annotated[int, typer.Option(help="Cores for training; rendering uses all.")] = 1,
) -> None:
    """Render eyes, train the compact network on them, and write it as float and int8 ONNX."""
    torch.set_num_threads(threads)
    cv2.setNumThreads(1)
    work.mkdir(parents=True, exist_ok=True)
    rendered = _render(pictures, rodents, work / f"rendered-{pictures}-{rodents}.npy")
    recipe = Recipe(steps, batch, width)
    rng, real, run = np.random.default_rng(recipe.seed), rendered[:0], f"{steps}-{batch}-{width}"
    if data:
        earlier = read_network(load_model(teacher))
        real = np.concatenate([read_meye(data / "meye"), read_headsets(data)])
        real["lids"] = label_lids(earlier, real, rng)
        logger.info("model-labelled the lids of %d real pictures", np.isfinite(real["lids"][:, 0, 0, 0]).sum())
    network = train(rendered, real, recipe, work / f"checkpoint-{run}.pt")
    if data:
        network = finish(network, earlier, (rendered, real), recipe, work / f"finishing-{run}.pt")
    content = as_onnx(network, ROLES).SerializeToString()

    frames = draw_batch(rendered, real, replace(recipe, batch=_CALIBRATION_VIEWS), rng).frames
    save_model(output, content, to_int8(content, list(frames.permute(0, 2, 3, 1).byte().numpy())))
    logger.info("wrote %s and its int8 file", output)


def _render(count: int, rodents: float, path: Path) -> Examples:
    if not path.exists():
        logger.info("rendering %d eyes", count)
        examples = np.empty(count, EXAMPLE)
        tasks = [range(count)[first : first + _PICTURES_PER_TASK] for first in range(0, count, _PICTURES_PER_TASK)]
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            for seeds, rendered in zip(tasks, pool.map(render_examples, tasks, repeat(rodents)), strict=True):
                examples[seeds.start : seeds.stop] = rendered
        np.save(path.with_suffix(".partial.npy"), examples)
        path.with_suffix(".partial.npy").replace(path)
    return np.load(path, mmap_mode="r")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    for name in (__name__, "eyestream_trainer"):
        logging.getLogger(name).setLevel(logging.DEBUG)
    typer.run(rebuild)
