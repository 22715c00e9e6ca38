import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from clips import write_probe_model
from eyestream import EyestreamError
from eyestream.inference import onnxruntime_engine
from eyestream.inference.engine import start_engine
from eyestream.inference.model import BUNDLED_FOLDER, Contract, load_model
from eyestream.inference.onnxruntime_engine import OnnxRuntimeEngine
from eyestream.inference.openvino_engine import OpenVinoEngine
from eyestream.inference.roles import Roles
from eyestream.video.view import model_input

ROLES = Roles(tuple("abcde"), pupil=tuple("abcde"))
FIELDS = json.loads(Contract(ROLES, 1, (32, 32)).to_json())


def test_both_engines_and_both_precisions_agree(frames):
    model = load_model()
    inputs = model_input(frames[:45, :, :, None].copy(), 0, model.contract.input_size)
    exact = OpenVinoEngine(model.content, "float32", 1).infer(inputs, 32)[0]
    found = OnnxRuntimeEngine(model.content, "cpu", half=False).infer(inputs, 32)[0]
    np.testing.assert_allclose(found, exact, atol=2e-3)
    assert 0 < np.median(abs(OnnxRuntimeEngine(model.content, "cpu").infer(inputs, 32)[0] - exact)[..., :2]) < 0.02
    default = start_engine(model, "cpu", 1)
    assert default.precision == "int8"
    assert 0 < np.median(abs(default.infer(inputs, 32)[0] - exact)[..., :2]) < 0.2


def test_batches_shrink_when_memory_runs_out_and_threads_do_not_mix_theirs(frames, monkeypatch):
    def run_in_little_memory(lane, batch):
        if lane.shape[0] > room:
            raise RuntimeError("CUDA failure 2: out of memory")
        return run(lane, batch)

    engine, inputs = OnnxRuntimeEngine(load_model().content, "cpu"), model_input(frames[:80, :, :, None], 0, (96, 96))
    expected, run, room = engine.infer(inputs, 32)[0], onnxruntime_engine._Lane.run, 10
    monkeypatch.setattr(onnxruntime_engine._Lane, "run", run_in_little_memory)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda part: engine.infer(part, 32)[0], np.split(inputs, 4)))
    np.testing.assert_allclose(np.concatenate(found), expected, atol=1e-3)
    room = 0
    with pytest.raises(EyestreamError, match="lacks the memory"):
        engine.infer(inputs, 32)


@pytest.mark.parametrize("device", ["cuda", "cuda:1", "tensorrt"])
def test_a_gpu_that_is_not_installed_is_an_error(device):
    with pytest.raises(EyestreamError, match=r"has no \w+ExecutionProvider.*\[gpu\]"):
        start_engine(load_model(), device, 1)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_listed_but_not_live_is_an_error(monkeypatch):
    runtime = onnxruntime_engine._import_runtime()
    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"])
    with pytest.raises(EyestreamError, match=r"--device cuda.*nvidia-smi"):
        start_engine(load_model(), "cuda", 1)


def test_neither_engine_reports_usage(clip, tmp_path):
    script = f"""
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
import eyestream
from eyestream.inference import model, onnxruntime_engine
eyestream.track({str(clip)!r}, {str(tmp_path / "out.zarr")!r})
assert not [name for name, module in sys.modules.items() if name.startswith("openvino_telemetry") and module]
assert not {{"torch", "onnxruntime"}} & set(sys.modules)
off = "ORT_DISABLE_TELEMETRY"  # the hook fails unless this is set by the time of the import
sys.addaudithook(lambda event, about: event == "import" and about[0] == "onnxruntime" and os.environ[off])
onnxruntime_engine.OnnxRuntimeEngine(model.load_model().content, "cpu")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({}, "lacks 'eyestream'"),
        ({"eyestream": "{"}, "Expecting"),
        ({"eyestream": json.dumps(FIELDS | {"format_version": 99})}, "format version 99"),
        ({"eyestream": json.dumps(FIELDS | {"channels": 3})}, r"uint8 input of \(batch, 32, 32, 3\)"),
        ({"eyestream": json.dumps(FIELDS | {"input_size": None})}, "height, width"),
        (
            {"eyestream": json.dumps(FIELDS | {"roles": {"keypoints": [*"abc"], "pupil": [*"abc"]}})},
            r"must be \(batch, 3, 3\)",
        ),
        (
            {"eyestream": json.dumps(FIELDS | {"roles": {"keypoints": [*"abcde"], "pupil": [*"abz"]}})},
            "does not have: z",
        ),
    ],
)
def test_a_broken_contract_is_named(metadata, cause, tmp_path):
    with pytest.raises(EyestreamError, match=cause):
        load_model(write_probe_model(tmp_path / "model.onnx", ROLES, np.zeros((5, 2)), metadata=metadata))


def test_an_int8_file_of_other_weights_is_not_used(tmp_path):
    shutil.copy(BUNDLED_FOLDER / "compact.int8.onnx", tmp_path / "mine.int8.onnx")
    model = load_model(write_probe_model(tmp_path / "mine.onnx", ROLES, np.zeros((5, 2))))
    assert start_engine(model, "cpu", 1).precision == "float32"


def test_the_bundled_weights_are_small():
    assert 0 < sum(path.stat().st_size for path in BUNDLED_FOLDER.glob("*.onnx")) < 4_000_000


def test_a_process_may_first_infer_from_two_threads_at_once():
    program = """
import sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from eyestream.inference.engine import start_engine
from eyestream.inference.model import BUNDLED_FOLDER, Graph
engine = start_engine(Graph((BUNDLED_FOLDER / "compact.onnx").read_bytes()), "cpu", 2)
sys.setswitchinterval(1e-6)
print(len(list(ThreadPoolExecutor(2).map(engine.infer, np.zeros((2, 1, 96, 96, 1), np.uint8), [1, 1]))))
"""
    for _ in range(3):  # a race, which an unready engine loses most times
        assert subprocess.check_output([sys.executable, "-c", program], timeout=60).strip() == b"2"
