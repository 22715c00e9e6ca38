"""Writing model files."""

from pathlib import Path

import onnx

from eyestream.errors import EyestreamError
from eyestream.inference.model import METADATA_KEY, Contract, int8_path
from eyestream.outputs import check_free, writing
from eyestream.pipeline.settings import PathLike


def with_contract(model: onnx.ModelProto, contract: Contract) -> onnx.ModelProto:
    """Set the metadata that makes a graph an eyestream model."""
    onnx.helper.set_model_props(model, {METADATA_KEY: contract.to_json()})
    return model


def model_target(output: PathLike, overwrite: bool) -> Path:
    """Check, before hours are spent, that a model may be written there."""
    path = Path(output)
    if path.suffix.lower() != ".onnx" or path.stem.endswith(".int8"):
        raise EyestreamError(f"{path}: name the model NAME.onnx")
    check_free([path, int8_path(path)], overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save_model(path: Path, content: bytes, int8_content: bytes | None = None) -> None:
    """Write the float file and its int8 companion, in place of any earlier pair."""
    files = {path: content} | ({int8_path(path): int8_content} if int8_content else {})
    with writing(list(files), overwrite=True) as scratch:
        for written, bytes_ in zip(scratch, files.values(), strict=True):
            written.write_bytes(bytes_)
    if not int8_content:
        int8_path(path).unlink(missing_ok=True)
