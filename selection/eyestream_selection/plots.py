"""Frames in feature space, and how error grows with distance in it (Biswas and Lescroart 2023, Figures 4 and D1)."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
import scipy.stats
from matplotlib.figure import Figure

from eyestream.compiled import Array
from eyestream_selection.features import unit

_MOST_DOTS = 1500


def draw_map(old: Array, new: Array, values: Array, meaning: str, chosen: Sequence[int] = ()) -> Figure:
    """Draw old and new frames by classical multidimensional scaling, with the new ones coloured by `values`."""
    old, shown = old[:: len(old) // _MOST_DOTS + 1], slice(None, None, len(new) // _MOST_DOTS + 1)
    groups = [old, new[shown], new[list(chosen)]]
    centred = np.concatenate(groups) - np.concatenate(groups).mean(0)
    spreads, axes = scipy.linalg.eigh(centred @ centred.T, subset_by_index=[max(len(centred) - 2, 0), len(centred) - 1])
    places = np.split((axes * np.sqrt(spreads.clip(0)))[:, [-1, 0]], np.cumsum([len(group) for group in groups[:2]]))
    figure = Figure((7, 5.5), layout="constrained")
    plot = figure.subplots()
    top = np.quantile(values[np.isfinite(values)], 0.95) if np.isfinite(values).any() else 1
    dots = plot.scatter(places[1][:, 0], places[1][:, 1], c=values[shown].clip(max=top), s=14, label="new frames")
    if len(old):
        plot.scatter(places[0][:, 0], places[0][:, 1], c="0.6", s=22, marker="s", label="old frames")
    if len(chosen):
        plot.scatter(
            places[2][:, 0], places[2][:, 1], s=130, facecolors="none", edgecolors="red", linewidths=1.8, label="chosen"
        )
    plot.set(aspect="equal", adjustable="datalim", xticks=[], yticks=[], title="Frames that look alike lie together")
    plot.legend()
    figure.colorbar(dots, label=meaning, extend="max")
    return figure


def distance_from(old: Array, new: Array) -> Array:
    """Return each new frame's cosine distance from the mean of the old ones."""
    return 1 - new @ unit(old.mean(0))


def draw_error_by_distance(distances: Array, errors: Array, meaning: str) -> Figure:
    """Draw each frame's error against its distance from the training set, with their rank correlation."""
    known = ~np.isnan(errors)
    correlation = scipy.stats.spearmanr(distances[known], errors[known]).statistic
    figure = Figure((6, 4.5), layout="constrained")
    plot = figure.subplots()
    plot.scatter(distances, errors, s=10)
    plot.set(xlabel="cosine distance from the training set", ylabel=meaning, yscale="log")
    plot.set_title(f"Spearman's rank correlation {correlation:.2f}, over {known.sum()} frames")
    return figure
