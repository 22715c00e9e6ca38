"""A pretrained backbone of which only the last convolution learns, with a new head."""

from typing import Any

import torch
from torch import Tensor, fx, nn

from eyestream.errors import EyestreamError
from eyestream_selection.backbones import Convolutions


class Learner(nn.Module):
    """The last convolution and what follows it, from the activations that reach them."""

    def __init__(self, tail: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.tail, self.head = tail, nn.Linear(width, classes)
        for weights in self.head.parameters():
            nn.init.zeros_(weights)  # so that every site starts alike

    def forward(self, *activations: Tensor) -> Tensor:
        """Return (batch, class) logits."""
        features = self.tail(*(tensor.clone() for tensor in activations)).mean((2, 3))  # layers may work in place
        return self.head(nn.functional.layer_norm(features, features.shape[1:]))


class Classifier(nn.Module):
    """From (batch, size, size, 3) bytes to class probabilities.

    The frozen trunk's answer to a frame never changes, so training needs it only once.
    """

    def __init__(self, backbone: Any, classes: int, size: int) -> None:
        super().__init__()
        self.trunk, tail = _split(Convolutions(backbone).eval().requires_grad_(False))
        with torch.no_grad():
            width = tail(*self.activations(torch.zeros(1, size, size, 3, dtype=torch.uint8))).shape[1]
        self.learner = Learner(tail, width, classes)
        self.eval()  # for good: batch norms keep their pretrained statistics

    def activations(self, frames: Tensor) -> tuple[Tensor, ...]:
        """Return what the learner takes."""
        return tuple(self.trunk(frames))

    def forward(self, frames: Tensor) -> Tensor:
        """Return (batch, class) probabilities."""
        return self.learner(*self.activations(frames)).softmax(1)


def _split(network: nn.Module) -> tuple[nn.Module, nn.Module]:
    """Cut a network before its last convolution, which is left learning."""
    try:
        traced = fx.symbolic_trace(network)
    except (fx.proxy.TraceError, TypeError, RuntimeError) as error:
        raise EyestreamError(
            f"this backbone cannot be cut at its last convolution ({error}); choose another"
        ) from error
    nodes = list(traced.graph.nodes)
    layers = [n for n in nodes if n.op == "call_module" and isinstance(traced.get_submodule(str(n.target)), nn.Conv2d)]
    if len(layers) < 2:
        raise EyestreamError("the backbone must be a convolutional network, such as vgg16")
    traced.get_submodule(str(layers[-1].target)).requires_grad_(True)
    cut = nodes.index(layers[-1])
    crossing = [node for node in nodes[:cut] if not set(node.users) <= set(nodes[:cut])]
    trunk, tail, copies = fx.Graph(), fx.Graph(), dict[fx.Node, fx.Node]()
    for node in nodes[:cut]:
        copies[node] = trunk.node_copy(node, copies.__getitem__)
    trunk.output(tuple(copies[node] for node in crossing))
    copies = {node: tail.placeholder(node.name) for node in crossing}
    for node in nodes[cut:]:
        copies[node] = tail.node_copy(node, copies.__getitem__)
    return fx.GraphModule(traced, trunk), fx.GraphModule(traced, tail)
