import numpy as np
import onnx
import onnx.parser
from onnx.reference import ReferenceEvaluator

from eyestream.inference.half_precision import to_half
from eyestream.inference.model import load_model
from eyestream.inference.onnxruntime_engine import OnnxRuntimeEngine
from eyestream.video.view import model_input


def amplifier(gain):
    """Two convolutions, then a position that float16 could not hold."""
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 18]>
        amplifier (uint8[batch, 1, 1, 1] frames) => (float[batch, 1, 1, 1] position)
        <float[1, 1, 1, 1] up = {{{gain}}}, float[1, 1, 1, 1] down = {{{1 / gain}}}, float origin = {{1000.125}}>
        {{
            levels = Cast <to = 1> (frames)
            loud = Conv (levels, up)
            positive = Relu (loud)
            quiet = Conv (positive, down)
            position = Add (quiet, origin)
        }}""").SerializeToString()


def test_positions_stay_float32():
    [position] = ReferenceEvaluator(to_half(amplifier(2.0))).run(None, {"frames": np.uint8([[[[200]]]])})
    assert position.item() == 1200.125


def test_a_model_with_float16_weights_is_left_alone():
    model = onnx.load_from_string(amplifier(2.0))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float16([1]), "half"))
    assert to_half(model.SerializeToString()) == model.SerializeToString()


def test_a_batch_that_overflows_runs_again_in_float32():
    frames = np.uint8([[[[200]]]])
    [position] = OnnxRuntimeEngine(amplifier(2.0**17), "cpu").infer(frames, 1)
    assert position.item() == 1200.125


def test_the_bundled_convolutions_are_float16_throughout_and_agree(frames):
    content = load_model().content
    half = onnx.shape_inference.infer_shapes(onnx.load_from_string(to_half(content)), strict_mode=True)
    kinds = {value.name: value.type.tensor_type.elem_type for value in half.graph.value_info}
    layers = [node for node in half.graph.node if node.op_type in ("Conv", "Resize")]
    assert len(layers) == 14 and {kinds[node.output[0]] for node in layers} == {onnx.TensorProto.FLOAT16}
    inputs = {"frames": model_input(frames[:1, :, :, None], 0, (96, 96))}
    exact, found = (ReferenceEvaluator(model).run(["keypoints"], inputs)[0] for model in (content, half))
    assert 0 < abs(found - exact).max() < 0.1
