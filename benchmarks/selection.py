"""The experiment of Biswas and Lescroart (2023): adapt a model that knows only human eyes to mice, with ten frames."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from multiprocessing import get_context

import numpy as np
import pandas as pd
import scipy.stats
import torch
import typer
from scipy.spatial.distance import pdist

from benchmarks import WORK, meye
from eyestream.inference.roles import Roles
from eyestream.pipeline.settings import Settings
from eyestream.video.view import View
from eyestream_selection import choosing, plots
from eyestream_selection.features import OWN, RESNET, Features
from eyestream_selection.perturbations import KINDS, STRENGTHS, perturb
from eyestream_selection.shapes import as_points
from eyestream_selection.viewing import Viewer, seen_through
from eyestream_trainer.compact.examples import render_examples
from eyestream_trainer.compact.fine_tuning import Tuning, fine_tune, pixel_errors, starting_network
from eyestream_trainer.compact.lessons import Lessons
from eyestream_trainer.loop import Schedule

ROLES = Roles(tuple(meye.KEYPOINTS), pupil=tuple(meye.KEYPOINTS))
OUTPUT = WORK / "selection"
_FRAMES, _OLD_FRAMES, _STEPS = 10, 80, 400


@cache
def viewer():
    """Return the starting model."""
    return Viewer(Settings(model=meye.start_model(), device="cpu"))


@cache
def mice():
    """Return two thirds of each mouse's frames to choose from, and the other third to test on."""
    rows = meye.with_pupils().query("kind != 'human'")
    pool = rows.groupby("subject").sample(frac=2 / 3, random_state=0).sort_index()
    return [
        Lessons.of((r.picture, r.points, View()) for r in part.itertuples()) for part in (pool, rows.drop(pool.index))
    ]


def humans():
    """Return some of the frames that the starting model was trained on."""
    examples = render_examples(range(3 * _OLD_FRAMES), 0)
    examples = examples[examples["pupil_visible"] > 0.9][:_OLD_FRAMES]
    circle = as_points(np.exp(2j * np.pi * np.arange(len(meye.KEYPOINTS)) / len(meye.KEYPOINTS)))
    points = examples["pupil_centre"][:, None] + circle @ examples["pupil_shape"].transpose(0, 2, 1)
    return Lessons(examples["picture"], points, np.ones((len(points), 2)))


def people():
    """Return real labelled frames of people: what a lab with another camera would augment."""
    rows = meye.with_pupils().query("kind == 'human'").sample(_OLD_FRAMES, random_state=0)
    return Lessons.of((row.picture, row.points, View()) for row in rows.itertuples())


def errors_after(lessons, seed, tuning=None, steps=_STEPS):
    """Fine-tune as `eyestream train` does, and return each test frame's mean keypoint error."""
    torch.set_num_threads(1)
    pool, test = mice()
    network = starting_network(viewer().measurer.models[0], ROLES, pool[:1], "")
    if lessons is not None:
        fine_tune(network, lessons, ROLES, tuning or Tuning(), Schedule(steps, seed))
    return pixel_errors(network, test)


def _describe(features, lessons):
    batches = np.array_split(lessons.pictures[..., None], len(lessons) // 100 + 1)
    return np.concatenate([features.of(batch, View()) for batch in batches])


def _arms(draws, guided_draws):
    """Yield each run's experiment, method and lessons."""
    (pool, test), old, rng = mice(), people(), np.random.default_rng(0)
    variants = list(product(range(len(old)), KINDS, STRENGTHS))
    perturbed = [perturb(old.pictures[row], old.points[row], kind, strength, rng) for row, kind, strength in variants]
    candidates = Lessons(*map(np.array, zip(*perturbed, strict=True)), np.ones((len(variants), 2)))
    kinds = np.array([kind for _, kind, _ in variants])
    for kind in (OWN, RESNET):
        features = Features(kind, viewer(), OUTPUT)
        known, labelled, new, made = (_describe(features, part) for part in (humans(), old, pool, candidates))
        _draw(kind, known, _describe(features, test))
        methods = {"guided": guided_draws, "nearest": 1} | ({"random": draws, "uniform": 2} if kind == OWN else {})
        for method, count in methods.items():
            name = method if method in ("random", "uniform") else f"{method}, {kind}"
            for seed in range(count):
                yield "frames", name, pool[choosing.choose_frames(method, known, new, _FRAMES, seed)]
                if method == "random" or (method != "uniform" and seed < 2):
                    chosen = choosing.choose_augmentations(method, labelled, new, made, kinds, len(old), seed)
                    yield "augmentations", name, Lessons.join([old, candidates[chosen]])
    yield from [("augmentations", "none", old)] * 2
    inputs = [seen_through(picture[..., None], View(), (224, 224)) for picture in test.pictures[::6]]
    full, reduced = pdist(features.activations(inputs), "cosine"), pdist(_describe(features, test[::6]), "cosine")
    print(f"Reduced against full ResNet-50 distances: Spearman {scipy.stats.spearmanr(full, reduced).statistic:.3f}")


def _draw(kind, old, test):
    errors, distances = errors_after(None, 0), plots.distance_from(old, test)
    plots.draw_map(old, test, errors, "error, px").savefig(OUTPUT / f"map-{kind}.png")
    plots.draw_error_by_distance(distances, errors, "error, px").savefig(OUTPUT / f"distance-{kind}.png")
    print(
        f"Error against distance in {kind} features: Spearman {scipy.stats.spearmanr(distances, errors).statistic:.2f}"
    )


def _compare(runs):
    """Compare each method with random: over the test frames, as the paper does, and over the draws."""
    random, rows = np.array(runs["random"]), {}
    for method, errors in runs.items():
        errors, tested = np.array(errors), method != "random"
        draws = scipy.stats.ttest_ind(errors.mean(1), random.mean(1)).pvalue if tested else np.nan
        frames = scipy.stats.ttest_rel(errors.mean(0), random.mean(0)).pvalue if tested else np.nan
        spread = errors.mean(1).std(ddof=1) if len(errors) > 1 else np.nan
        rows[method] = [len(errors), errors.mean(), spread, 100 * (errors.mean() / random.mean() - 1), frames, draws]
    table = pd.DataFrame(rows, ["draws", "error px", "sd of draws", "against random %", "p frames", "p draws"]).T
    for column in ("p frames", "p draws"):  # Benjamini and Hochberg's correction
        table.loc[table[column].notna(), column] = scipy.stats.false_discovery_control(table[column].dropna())
    return table


def main(draws: int = 10, guided_draws: int = 6, processes: int = 2, only: str = ""):
    """Print each method's error on the test frames."""
    OUTPUT.mkdir(parents=True, exist_ok=True)
    arms = {seed: arm for seed, arm in enumerate(_arms(draws, guided_draws)) if only in ("", arm[0])}
    baseline, runs = errors_after(None, 0), {}
    with ProcessPoolExecutor(processes, get_context("spawn")) as workers:
        errors = workers.map(errors_after, [lessons for *_, lessons in arms.values()], arms)
        for (experiment, method, _), found in zip(arms.values(), errors, strict=True):
            runs.setdefault(experiment, {"baseline": [baseline]}).setdefault(method, []).append(found)
    for experiment, methods in runs.items():
        print(
            f"\n{experiment}, "
            f"tested on {len(baseline)} frames\n{_compare(methods).to_string(float_format='{:.3g}'.format)}"
        )


if __name__ == "__main__":
    typer.run(main)
