"""The model file: an ONNX graph from bytes to keypoints, and metadata that says what they mean."""

import hashlib
import json
import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from eyestream.errors import EyestreamError
from eyestream.inference.openvino_engine import read_graph
from eyestream.inference.roles import Roles

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
OPSET = 18  # of the files that we write
METADATA_KEY = "eyestream"
FLOAT_HASH_KEY = "eyestream_float_sha256"
BUNDLED_FOLDER = Path(__file__).parent.parent / "models"
DEFAULT_MODEL = "compact"
_OPTIONAL_OUTPUTS = {"sighting", "features"}


@dataclass(frozen=True)
class Contract:
    """What a model file's metadata promises."""

    roles: Roles
    channels: int  # 1 for grey, 3 for RGB
    input_size: tuple[int, int] | None  # width and height; None takes frames at their own size
    refine_pupil: bool = False  # find the edge again in the full-resolution frame

    def to_json(self) -> str:
        """Return the value of the file's `eyestream` metadata entry."""
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})


@dataclass(frozen=True)
class Graph:
    """An ONNX file's bytes, and those of its int8 companion if it has one."""

    content: bytes = field(repr=False)
    int8_content: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Model(Graph):
    """A model file that has been checked against its contract."""

    name: str
    sha256: str
    contract: Contract
    outputs: tuple[str, ...]  # the names of the optional ones, which docs/models.md describes; "" for others


def int8_path(float_path: Path) -> Path:
    """Return where a float model's int8 companion lies."""
    return float_path.with_suffix(".int8.onnx")


def load_model(name: str | os.PathLike[str] = DEFAULT_MODEL) -> Model:
    """Read a bundled model by name, or an ONNX file by path."""
    path = BUNDLED_FOLDER / f"{name}.onnx" if name == DEFAULT_MODEL else Path(name)
    if not path.is_file():
        raise EyestreamError(
            f"{name}: no such model file. Give an .onnx file, or '{DEFAULT_MODEL}' for the bundled model"
        )
    content = path.read_bytes()
    graph, metadata = read_metadata(path, content)
    try:
        contract = _read_contract(metadata)
        _check_graph(graph, contract)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"its metadata lacks {error}" if isinstance(error, KeyError) else error
        raise EyestreamError(f"{path}: not a usable eyestream model: {cause}. See docs/models.md") from error

    sha256 = hashlib.sha256(content).hexdigest()
    outputs = tuple(next(iter(output.names & _OPTIONAL_OUTPUTS), "") for output in graph.outputs)
    int8 = content if FLOAT_HASH_KEY in metadata else _read_int8(int8_path(path), sha256)  # it may be the one named
    return Model(content, int8, name=path.name, sha256=sha256, contract=contract, outputs=outputs)


def read_metadata(
    path: Path, content: bytes, keys: Sequence[str] = (METADATA_KEY, FLOAT_HASH_KEY)
) -> tuple[Any, dict[str, str]]:
    """Parse the ONNX file at `path`, and return its graph and those of the metadata entries `keys` that it has."""
    try:
        graph = read_graph(content)
    except RuntimeError as error:
        raise EyestreamError(f"{path}: not an ONNX model, or a damaged one") from error
    keys = [key for key in keys if graph.has_rt_info(["framework", key])]
    return graph, {key: graph.get_rt_info(["framework", key]).astype(str) for key in keys}


def _read_int8(path: Path, float_sha256: str) -> bytes | None:
    if not path.is_file():
        return None
    content = path.read_bytes()
    if read_metadata(path, content)[1].get(FLOAT_HASH_KEY) == float_sha256:
        return content
    logger.warning("%s was made from other weights, so it is not used", path)
    return None


def _read_contract(metadata: dict[str, str]) -> Contract:
    fields = json.loads(metadata[METADATA_KEY])
    if fields["format_version"] != FORMAT_VERSION:
        raise ValueError(f"it has format version {fields['format_version']}, and this release reads {FORMAT_VERSION}")
    if fields["channels"] not in (1, 3):
        raise ValueError("channels must be 1 or 3")
    roles = Roles(**{role: tuple(names) for role, names in fields["roles"].items()})
    size = fields["input_size"]
    return Contract(roles, fields["channels"], size and tuple(size), fields.get("refine_pupil", False))


def _check_graph(graph: Any, contract: Contract) -> None:
    width, height = contract.input_size or (None, None)
    wanted_input = f"one uint8 input of (batch, {height or 'height'}, {width or 'width'}, {contract.channels})"
    if len(graph.inputs) != 1 or graph.input().element_type.to_dtype() != "uint8":
        raise ValueError(f"it must have {wanted_input}")
    if not _allows(graph.input().partial_shape, (None, height, width, contract.channels)):
        raise ValueError(f"it takes {graph.input().partial_shape}, but must have {wanted_input} with a free batch size")
    graph.reshape([2, height or 64, width or 64, contract.channels])
    count = len(contract.roles.keypoints)
    if not _allows(graph.output(0).partial_shape, (2, count, 3)):
        raise ValueError(
            f"two frames give {graph.output(0).partial_shape}, but the first output must be (batch, {count}, 3)"
        )


def _allows(shape: Any, lengths: tuple[int | None, ...]) -> bool:
    """Tell whether an OpenVINO shape fits `lengths`, in which None stands for a free dimension."""
    if shape.rank.is_dynamic or len(shape) != len(lengths):
        return False
    return all(
        dimension.is_dynamic or dimension.get_length() == length
        for dimension, length in zip(shape, lengths, strict=True)
    )
