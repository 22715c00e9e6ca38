"""A float model's convolutions in float16, which a GPU's tensor cores run several times as fast."""

import onnx
from onnx import TensorProto, helper

_CONVOLUTIONS = {"Conv", "ConvTranspose"}
# What may stay in float16 between two convolutions, and how many of its inputs are data and not settings.
_BETWEEN = {"Add": 2, "Mul": 2, "InstanceNormalization": 3} | dict.fromkeys(
    ("Relu", "Sigmoid", "MaxPool", "Pad", "Reshape", "Resize"), 1
)


def to_half(content: bytes) -> bytes:
    """Return the model with its convolutions, and the simple layers between them, in float16.

    The rest stays float32: float16 would round a position beyond 256 to a quarter of a pixel.
    """
    model = onnx.load_from_string(content)
    if any(weights.data_type == TensorProto.FLOAT16 for weights in model.graph.initializer):
        return content  # its author has chosen already
    feeds_a_convolution = set[str]()
    for node in reversed(model.graph.node):
        if node.op_type in _CONVOLUTIONS or (node.op_type in _BETWEEN and node.output[0] in feeds_a_convolution):
            feeds_a_convolution.update(node.input)

    nodes, halved, cast = [], set[str](), set[str]()  # tensors that are made in float16, and that exist in both

    def named(name: str, half: bool) -> str:
        names = (name, f"{name}.half")
        if name and half != (name in halved) and name not in cast:
            cast.add(name)
            kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
            nodes.append(helper.make_node("Cast", [names[not half]], [names[half]], to=kind))
        return name and names[half]

    for node in model.graph.node:
        if node.op_type in _CONVOLUTIONS:
            data = len(node.input)
        elif node.op_type == "Shape":
            data = int(node.input[0] in halved)
        else:
            between = node.output[0] in feeds_a_convolution and not halved.isdisjoint(node.input)
            data = _BETWEEN.get(node.op_type, 0) if between else 0
        node.input[:] = [named(name, place < data) for place, name in enumerate(node.input)]
        if data and node.op_type != "Shape":
            halved.add(node.output[0])
            node.output[0] = named(node.output[0], True)
        nodes.append(node)
    for output in model.graph.output:
        named(output.name, False)
    graph = model.graph
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return bytes(model.SerializeToString())
