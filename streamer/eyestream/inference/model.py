"""The model file: an ONNX graph from bytes to keypoints, and metadata that says what they mean."""

import hashlib
import json
import logging
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from eyestream.errors import EyestreamError
from eyestream.inference.openvino_engine import read_graph

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
METADATA_KEY = "eyestream"
FLOAT_HASH_KEY = "eyestream_float_sha256"
BUNDLED_FOLDER = Path(__file__).parent.parent / "models"
DEFAULT_MODEL = "compact"


@dataclass(frozen=True)
class Roles:
    """A model's keypoints in the order of its output, and which of them trace what."""

    keypoints: tuple[str, ...]
    corners: tuple[str, ...] = ()  # the upright eye's left, then its right
    upper: tuple[str, ...] = ()
    lower: tuple[str, ...] = ()
    pupil: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(set(self.keypoints)) != len(self.keypoints):
            raise ValueError("two keypoints have the same name")
        if unknown := set(self.corners + self.upper + self.lower + self.pupil) - set(self.keypoints):
            raise ValueError(f"roles name keypoints that it does not have: {', '.join(sorted(unknown))}")
        if len(self.corners) not in (0, 2) or len(self.pupil) in (1, 2):
            raise ValueError("it needs two corners or none, and at least three pupil points or none")
        if not (self.pupil or self.upper or self.lower):
            raise ValueError("no keypoint is marked as pupil or lid")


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
class Model:
    """A model file that has been checked against its contract."""

    name: str
    sha256: str
    contract: Contract
    # A model that also says whether an eye is upright was trained on any framing, so it can choose one.
    upright_output: int | None
    content: bytes = field(repr=False)
    int8_content: bytes | None = field(repr=False)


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
    graph, metadata = _parse(path, content)
    try:
        contract = _read_contract(metadata)
        _check_graph(graph, contract)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"its metadata lacks {error}" if isinstance(error, KeyError) else error
        raise EyestreamError(f"{path}: not a usable eyestream model: {cause}. See docs/models.md") from error

    sha256 = hashlib.sha256(content).hexdigest()
    upright = next((i for i, output in enumerate(graph.outputs) if "upright" in output.names), None)
    if FLOAT_HASH_KEY in metadata:  # the int8 file itself was named
        return Model(path.name, sha256, contract, upright, content, content)
    return Model(path.name, sha256, contract, upright, content, _read_int8(int8_path(path), sha256))


def _parse(path: Path, content: bytes) -> tuple[Any, dict[str, str]]:
    try:
        graph = read_graph(content)
    except RuntimeError as error:
        raise EyestreamError(f"{path}: not an ONNX model, or a damaged one") from error
    keys = [key for key in (METADATA_KEY, FLOAT_HASH_KEY) if graph.has_rt_info(["framework", key])]
    return graph, {key: graph.get_rt_info(["framework", key]).astype(str) for key in keys}


def _read_int8(path: Path, float_sha256: str) -> bytes | None:
    if not path.is_file():
        return None
    content = path.read_bytes()
    if _parse(path, content)[1].get(FLOAT_HASH_KEY) == float_sha256:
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
