"""Guided selection and its controls (Biswas and Lescroart 2023), on unit feature vectors."""

import warnings

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream_selection.features import unit

FRAME_METHODS, AUGMENTATION_METHODS = ("guided", "random", "nearest", "uniform"), ("guided", "random", "nearest")
_BATCH_SIZE = 300
_MAX_ITERATIONS = 12
_BLOCK = 1024  # vectors at a time
_RESTARTS_UP_TO = 100  # clusters; with more, one start is as good as several


def check_method(method: str, methods: tuple[str, ...]) -> None:
    """Refuse an unknown method."""
    if method not in methods:
        raise EyestreamError(f"--method {method} is unknown: use {', '.join(methods)}")


def guided_centres(old: Array, new: Array, n: int, seed: int) -> Array:
    """Return `n` cluster centres of the old and new frames together that are nearer to the new ones.

    k is raised by the shortfall of such centres, and lowered by their excess. If no k gives exactly `n`, the
    largest clusters of the closest try are taken, or, where too few are new, clusters of the new frames alone.
    """
    both, best, tried = np.concatenate([old, new]), None, set[int]()
    k = n + round(n * len(old) / len(new))
    while len(old) and len(tried) < _MAX_ITERATIONS and (k := min(max(k, n), len(both))) not in tried:
        tried.add(k)
        centres = _cluster(both, k, seed)
        centres = centres[centres @ unit(new.mean(0)) > centres @ unit(old.mean(0))]
        if len(centres) >= n and (best is None or len(centres) < len(best)):
            best = centres
        k += n - len(centres)
    return np.resize(_cluster(new, min(n, len(new)), seed) if best is None else best, (n, new.shape[1]))


def closest_distinct(centres: Array, candidates: Array) -> Array:
    """Return, for each centre in turn, the index of the nearest candidate that is still free."""
    free, chosen = np.ones(len(candidates), bool), []
    for first in range(0, len(centres), _BLOCK):
        for similarity in _similarities(candidates, centres[first : first + _BLOCK].T).T:
            chosen.append(int(np.where(free, similarity, -np.inf).argmax()))
            free[chosen[-1]] = False
    return np.array(chosen)


def nearest(old: Array, candidates: Array, n: int) -> Array:
    """Return the `n` candidates nearest to the mean of the old frames: the control that should teach least."""
    return np.argsort(-_similarities(candidates, old.mean(0)), kind="stable")[:n]


def choose_frames(method: str, old: Array, new: Array, n: int, seed: int) -> Array:
    """Return the indices of `n` distinct frames of `new`, which are in order of time."""
    rng = np.random.default_rng(seed)
    if method == "guided":
        return closest_distinct(guided_centres(old, new, n, seed), new)
    if method == "nearest":
        return nearest(old, new, n)
    if method == "uniform":
        return ((np.arange(n) + rng.random()) * len(new) / n).astype(int)
    return rng.choice(len(new), n, replace=False)


def choose_augmentations(
    method: str, old: Array, new: Array, candidates: Array, kinds: Array, n: int, seed: int
) -> Array:
    """Return the indices of `n` distinct `candidates` for the target `new`. Random ones take the `kinds` in turn."""
    if method == "guided":
        return closest_distinct(guided_centres(old, new, n, seed), candidates)
    if method == "nearest":
        return nearest(old, candidates, n)
    order = np.random.default_rng(seed).permutation(len(candidates))
    turn = np.zeros(len(order), int)
    for kind in np.unique(kinds):
        turn[kinds[order] == kind] = np.arange(np.count_nonzero(kinds == kind))
    return order[np.argsort(turn, kind="stable")[:n]]


def _similarities(candidates: Array, others: Array) -> Array:
    """Multiply in blocks, so that half-precision candidates are never all widened at once."""
    return np.concatenate(
        [candidates[i : i + _BLOCK].astype(np.float32) @ others for i in range(0, len(candidates), _BLOCK)]
    )


def _cluster(vectors: Array, k: int, seed: int) -> Array:
    """Return unit centres, from the largest cluster to the smallest."""
    means = MiniBatchKMeans(k, batch_size=_BATCH_SIZE, n_init=5 if k <= _RESTARTS_UP_TO else 1, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct frames than clusters
        means.fit(vectors)
    return unit(means.cluster_centers_[np.argsort(-np.bincount(means.labels_, minlength=k), kind="stable")])
