import numpy as np
import pytest
import torch

from eyestream.inference.openvino_engine import compile_for_cpu
from eyestream_selection.exporting import export_graph


@pytest.mark.parametrize(
    ("size", "settings", "rewritten"),
    [
        ((12, 16), {"padding": 1}, True),
        ((15, 11), {"padding": 1}, True),
        ((25, 23), {"padding": (2, 3), "dilation": (2, 3)}, True),
        ((5, 5), {"padding": 1}, False),
        ((12, 16), {"padding": 0}, False),
        ((12, 16), {"padding": 1, "stride": 2}, False),
    ],
)
def test_wide_convolutions_give_what_pytorch_does_wherever_they_are_in_a_batch(size, settings, rewritten):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Conv2d(128, 136, 3, **settings), torch.randn(3, 128, *size)
    compiled = compile_for_cpu(export_graph(layer, inputs, ["out"], {}).SerializeToString(), inputs.shape, 1, 1)
    kinds = {node.rt_info["layerType"].astype(str) for node in compiled.get_runtime_model().get_ops()}
    assert ("Convolution" not in kinds) == rewritten
    found = compiled(inputs.numpy())[0]
    np.testing.assert_allclose(found, layer(inputs).detach(), atol=1e-4)
    np.testing.assert_array_equal(compiled(inputs.flip(0).numpy())[0][::-1], found)
