"""Pictures as unit vectors, so that the cosine distance says how unlike two are."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import platformdirs
import scipy.sparse
import xxhash

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.engine import start_engine
from eyestream.inference.model import Graph, load_model
from eyestream.outputs import writing
from eyestream.pipeline.measuring import to_grey
from eyestream.video.view import View
from eyestream_selection.viewing import Viewer, on_every_core, seen_through

OWN, RESNET = "model", "resnet50"
DEFAULT_FEATURES = OWN
SKETCH_LENGTH = 16_384  # in place of ResNet-50's 100,352
_RESNET_NAME, _IMAGENET_SIZE = "resnet50.a1_in1k", 224
_CACHE_FILE = ".eyestream-features.sqlite"


class Features:
    """Describes pictures by a network's activations.

    Parameters
    ----------
    kind
        "model" for the tracking model's own features (the bundled model's if it has none), "resnet50" for the last
        convolutional layer of an ImageNet ResNet-50, or a folder with another timm model.
    cache
        A folder in which to keep the slow kinds' vectors, by the content of the picture.
    """

    def __init__(self, kind: str, viewer: Viewer, cache: Path | None = None) -> None:
        self.is_slow, self._cores = kind != OWN, viewer.settings.cores
        if self.is_slow:
            graph, self._size, self._output = Graph(_backbone_graph(kind)), (_IMAGENET_SIZE, _IMAGENET_SIZE), 0
        else:
            model = next((m for m in viewer.measurer.models if "features" in m.outputs), None) or load_model()
            graph, self._size, self._output = model, model.contract.input_size, model.outputs.index("features")  # type: ignore[assignment]
        self._engine, self._digest = start_engine(graph, "cpu", self._cores), xxhash.xxh3_128_digest(graph.content)
        self._cache = cache / _CACHE_FILE if cache and self.is_slow else None

    def of(self, pictures: Iterable[Array], view: View) -> Array:
        """Return the (picture, feature) unit vectors of what `view` shows."""
        inputs = [seen_through(to_grey(picture), view, self._size) for picture in pictures]
        if self._cache is None:
            return self._reduced(inputs)
        keys = [xxhash.xxh3_128_digest(self._digest + picture.tobytes()) for picture in inputs]
        with contextlib.closing(sqlite3.connect(self._cache, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            found = dict(database.execute(f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(keys))})", keys))
            if new := {key: picture for key, picture in zip(keys, inputs, strict=True) if key not in found}:
                vectors = self._reduced(list(new.values())).astype(np.float16)
                found |= {key: vector.tobytes() for key, vector in zip(new, vectors, strict=True)}
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", [(key, found[key]) for key in new])
        return np.array([np.frombuffer(found[key], np.float16) for key in keys], np.float32)

    def activations(self, inputs: Sequence[Array]) -> Array:
        """Return the network's whole output for pictures of its input size."""
        size = self._engine.batch_size(inputs[0].size)
        shares = on_every_core(
            lambda share: self._engine.infer(np.array(share), size)[self._output], inputs, self._cores
        )
        return np.concatenate(shares).reshape(len(inputs), -1)

    def _reduced(self, inputs: Sequence[Array]) -> Array:
        return unit(sketch(self.activations(inputs)))


def unit(vectors: Array) -> Array:
    """Scale (..., feature) vectors to length 1."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-12))


def sketch(vectors: Array) -> Array:
    """Add each feature, with a random sign, into one random bin. Dot products survive that (Charikar et al. 2002)."""
    length, rng = vectors.shape[1], np.random.default_rng(0)
    if length <= SKETCH_LENGTH:
        return vectors
    bins = (rng.permutation(length) % SKETCH_LENGTH, np.arange(length))
    return (scipy.sparse.csr_array((rng.choice(np.array([-1, 1], np.float32), length), bins)) @ vectors.T).T


def _backbone_graph(kind: str) -> bytes:
    """Export the backbone as ONNX, once for each set of weights."""
    if kind != RESNET and not Path(kind).is_dir():
        raise EyestreamError(f"--features {kind} is unknown: use {OWN}, {RESNET} or a folder that holds a timm model")
    name = key = _RESNET_NAME
    if kind != RESNET:
        name, key = (
            kind,
            hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(kind).glob("*.safetensors"))))).hexdigest(),
        )
    path = platformdirs.user_cache_path("eyestream") / "features" / f"{key}.onnx"
    if not path.exists():
        from eyestream_selection.backbones import feature_graph  # PyTorch takes seconds to import

        with writing([path], overwrite=True) as [scratch]:
            scratch.write_bytes(feature_graph(name, _IMAGENET_SIZE))
    return path.read_bytes()
