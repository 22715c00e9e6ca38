"""The compact keypoint network: a small U-Net whose attention maps pool features for a linear read-out."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from eyestream_selection.layout import NAMES, PUPIL, PUPIL_SLICE

INPUT_SIZE = 96
STRIDE = 8
WIDTH = 24
GRID = INPUT_SIZE // STRIDE
# Each corner has an attention map, every three lid points share one, and so does the whole pupil.
MAPS = [0, 1, *(2 + point // 3 for point in range(30)), *[12] * len(PUPIL)]
_OFFSET_SCALE = 16.0  # pixels per unit of read-out, so that a fresh network starts at a useful scale
_UPRIGHT_SCALE = 3.0  # likewise, for the keypoints' mean vote
_FLAT_VARIANCE = 4.0  # grey levels squared; keeps standardising from blowing a black frame's noise up


@dataclass(frozen=True)
class Prediction:
    """The network's answer for a batch, before any sigmoid."""

    points: Tensor  # (batch, keypoint, 2), input pixels
    likelihood_logits: Tensor  # (batch, keypoint)
    map_logits: Tensor  # (batch, map, GRID * GRID)
    upright_logit: Tensor  # (batch,)
    features: Tensor  # (batch, 864), the coarsest layer

    def __getitem__(self, rows: slice) -> "Prediction":
        return Prediction(*(tensor[rows] for tensor in vars(self).values()))


def cell_centres() -> Tensor:
    """Return the x and y of every cell of an attention map, as (GRID * GRID, 2) input pixels."""
    steps = torch.arange(GRID) * STRIDE + (STRIDE - 1) / 2
    return torch.cartesian_prod(steps, steps).flip(1)


class _Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(self.norm(self.conv(features)), inplace=True)


class CompactNetwork(nn.Module):
    """Find keypoints in 96x96 grey frames with about 5.5 million multiply-adds.

    Each attention map says where to look. A keypoint is its map's centre of mass plus a linear function
    of the features under the map. Neighbouring keypoints share a map, which keeps decoding cheap and
    stops the points of one pupil from settling on different blobs.

    It always finds the bundled model's 48 keypoints. Another set on the pupil and lids is a fixed mixture of those.

    Parameters
    ----------
    mixing
        (output, 48 + extra): each output keypoint's share of every found one. Each extra one has its own map.
    width
        Channels at stride 8; there are twice as many at stride 16. 32 takes a third longer to run.
    """

    maps: Tensor
    cells: Tensor
    mixing: Tensor | None

    def __init__(self, mixing: Tensor | None = None, width: int = WIDTH) -> None:
        super().__init__()
        extra = 0 if mixing is None else mixing.shape[1] - len(NAMES)
        maps = [*MAPS, *range(max(MAPS) + 1, max(MAPS) + 1 + extra)]
        self.width = width
        fine, middle, coarse = width, 2 * width, 96
        self.down8 = nn.Sequential(_Layer(1, 16, 4, 4), _Layer(16, fine, stride=2), _Layer(fine, fine))
        self.down16 = nn.Sequential(_Layer(fine, middle, stride=2), _Layer(middle, middle))
        self.down32 = nn.Sequential(_Layer(middle, coarse, stride=2), _Layer(coarse, coarse))
        self.narrow32 = _Layer(coarse, middle, 1)
        self.up16 = nn.Sequential(_Layer(middle, middle), _Layer(middle, fine, 1))
        self.up8 = nn.Sequential(_Layer(fine, fine), _Layer(fine, middle, 1))
        self.attention = nn.Linear(middle, max(maps) + 1, bias=False)
        self.readout = nn.Parameter(torch.randn(len(maps), 4, middle) * 0.01)  # x, y, likelihood, upright
        self.context = nn.Linear(coarse, 4 * len(maps))  # what the picture as a whole says of each keypoint
        nn.init.zeros_(self.context.weight)
        self.spread_weight = nn.Parameter(torch.zeros(len(maps)))
        self.register_buffer("maps", torch.tensor(maps), persistent=False)
        self.register_buffer("cells", cell_centres(), persistent=False)
        self.register_buffer("mixing", mixing)

    @classmethod
    def of(cls, weights: Mapping[str, Tensor]) -> "CompactNetwork":
        """Return the network that has these weights, with its batch norms folded."""
        network = cls(weights["mixing"].clone() if "mixing" in weights else None, weights["readout"].shape[2] // 2)
        network.fold_batch_norm()
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
        return network.requires_grad_(True).to(memory_format=torch.channels_last)

    def with_outputs(self, mixing: Tensor) -> "CompactNetwork":
        """Return a copy that gives other keypoints. Its extra ones know nothing yet."""
        weights, blank = dict(self.state_dict()), CompactNetwork(mixing, self.width).state_dict()
        for name in ("attention.weight", "readout", "context.weight", "context.bias", "spread_weight"):
            weights[name] = torch.cat([weights[name], torch.zeros_like(blank[name][len(weights[name]) :])])
        return CompactNetwork.of(weights | {"mixing": mixing})

    def predict(self, frames: Tensor) -> Prediction:
        """Run on (batch, 1, 96, 96) float grey levels, 0 to 255."""
        stride8 = self.down8(functional.layer_norm(frames, frames.shape[1:], eps=_FLAT_VARIANCE))
        stride16 = self.down16(stride8)
        stride32 = self.down32(stride16)
        merged = self.up16(stride16 + functional.interpolate(self.narrow32(stride32), scale_factor=2.0))
        features = self.up8(stride8 + functional.interpolate(merged, scale_factor=2.0))
        features = features.permute(0, 2, 3, 1).flatten(1, 2)

        map_logits = self.attention(features).transpose(1, 2)
        weights = map_logits.softmax(2)
        pooled = weights @ features
        centres = weights @ self.cells
        # A map torn between two places gives a point between them: its spread lets the likelihood know.
        variance = weights @ self.cells.square().sum(1, keepdim=True) - centres.square().sum(2, keepdim=True)
        spread = torch.log1p(variance[:, self.maps, 0].relu() / STRIDE**2)

        context = stride32.mean((2, 3))
        read = torch.einsum("bkc,kvc->bkv", pooled[:, self.maps], self.readout)
        read = read + self.context(context).unflatten(1, (-1, 4))
        return Prediction(
            points=centres[:, self.maps] + _OFFSET_SCALE * read[..., :2],
            likelihood_logits=read[..., 2] + self.spread_weight * spread,
            map_logits=map_logits,
            upright_logit=_UPRIGHT_SCALE * read[:, : len(NAMES), 3].mean(1),
            features=stride32.flatten(1),
        )

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Follow the model file's contract: uint8 (batch, 96, 96, 1) to `keypoints`, `sighting` and `features`."""
        found = self.predict(frames.reshape(-1, 1, INPUT_SIZE, INPUT_SIZE).float())
        points, likelihood = found.points, found.likelihood_logits.sigmoid()[..., None]
        # Little else resembles an open eye with a pupil.
        score = likelihood[:, PUPIL_SLICE].mean(1) * likelihood[:, 2 : PUPIL_SLICE.start].mean(1)
        verdict = torch.cat([score, found.upright_logit.sigmoid()[:, None]], 1)
        sighting = torch.cat([points[:, :2], verdict[:, None]], 1)
        if self.mixing is not None:
            points, likelihood = self.mixing @ points, functional.normalize(self.mixing.square(), 1) @ likelihood
        return torch.cat([points, likelihood], 2), sighting, found.features

    def fold_batch_norm(self) -> None:
        """Merge each batch norm into its convolution, so the exported weights are the whole model."""
        self.eval()
        for layer in self.modules():
            if isinstance(layer, _Layer) and isinstance(layer.norm, nn.BatchNorm2d):
                layer.conv, layer.norm = fuse_conv_bn_eval(layer.conv, layer.norm), nn.Identity()
