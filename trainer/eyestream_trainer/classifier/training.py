"""`eyestream classify train`."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.random import Generator
from sklearn.metrics import roc_auc_score
from torch import Tensor

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.pipeline.settings import PathLike
from eyestream.progress import OnStep, counted
from eyestream_selection.backbones import load_backbone
from eyestream_selection.exporting import export_graph
from eyestream_trainer.classifier.contract import METADATA_KEY, ClassifierContract
from eyestream_trainer.classifier.footage import LabelledVideo, read_labelled
from eyestream_trainer.classifier.network import Classifier
from eyestream_trainer.loop import Schedule, run_steps, training_device
from eyestream_trainer.model_files import model_target, save_model

logger = logging.getLogger(__name__)

BACKBONE = "mobilenetv3_small_100.lamb_in1k"
STEPS = 1000
_BATCH_SIZE = 32
_HEAD_RATE, _CONVOLUTION_RATE = 1e-3, 1e-4
_SMALLEST_SIZE, _LARGEST_SIZE = 32, 1024


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings:
    """What to learn from, and with what.

    Attributes
    ----------
    videos
        The tables' videos, if they do not lie beside them.
    tier
        Which ELAN tier or BORIS subject to read.
    rest
        The class of frames outside every span. They are left out by default, unless the spans have only one label.
    crop
        x, y, width and height of one camera's view in a multi-view video.
    backbone
        A timm model, such as vgg16, or a folder that holds one.
    size
        The side of the square that the view is resized to.
    frames
        At most this many frames are trained on, and half as many tested on, spread over each class's time.
    """

    videos: Sequence[PathLike] = ()
    tier: str | None = None
    rest: str | None = None
    fps: float | None = None
    crop: tuple[int, int, int, int] | None = None
    backbone: str = BACKBONE
    size: int = 224
    frames: int = 6000

    def __post_init__(self) -> None:
        if not _SMALLEST_SIZE <= self.size <= _LARGEST_SIZE or self.frames < 2 or not (self.fps or 1) > 0:
            raise EyestreamError(
                f"--size must be from {_SMALLEST_SIZE} to {_LARGEST_SIZE}, and --frames and --fps above 0"
            )

    def read(self, site: Path) -> list[LabelledVideo]:
        """Return the labelled videos of a table or a folder of tables."""
        return read_labelled(site, [Path(video) for video in self.videos], self.tier, self.rest, self.fps)


@dataclass(frozen=True)
class Activations:
    """Labelled frames as the frozen trunk sees them."""

    frames: Sequence[Sequence[Array]]  # each frame's tensors, which lie in a scratch file
    labels: Array  # indices into the classes

    @classmethod
    def join(cls, parts: Sequence["Activations"]) -> "Activations":
        """Put several together."""
        return cls([frame for part in parts for frame in part.frames], np.concatenate([part.labels for part in parts]))

    def batch(self, rows: Sequence[int], device: torch.device) -> list[Tensor]:
        """Return the learner's inputs."""
        return [
            torch.from_numpy(np.array(part)).to(device).float()
            for part in zip(*(self.frames[r] for r in rows), strict=True)
        ]


def classes_of(videos: Sequence[LabelledVideo]) -> tuple[str, ...]:
    """Return the labels that occur."""
    return tuple(sorted({label for video in videos for label in np.unique(video.labels).tolist()}))


def build(backbone: str, classes: int, size: int) -> Classifier:
    """Return an untrained classifier."""
    return Classifier(load_backbone(backbone, "--backbone"), classes, size)


def activate(
    classifier: Classifier, videos: Sequence[LabelledVideo], settings: ClassifierSettings, on_step: OnStep | None
) -> tuple[Activations, Activations]:
    """Run the trunk on the frames to train on, and on those to test on."""
    classes, parts = classes_of(videos), zip(*(video.split() for video in videos), strict=True)
    classifier.to(training_device())
    training, testing = (
        _activate(classifier, _thinned(part, most), classes, settings, on_step)
        for part, most in zip(parts, (settings.frames, settings.frames // 2), strict=True)
    )
    return training, testing


def fit(classifier: Classifier, examples: Activations, schedule: Schedule) -> None:
    """Train the last convolution and the head with Adam. Every class is drawn equally often."""
    learner, device = classifier.learner, training_device()
    learner.to(device)
    chances = 1 / np.bincount(examples.labels)[examples.labels]
    convolution = [weights for weights in learner.tail.parameters() if weights.requires_grad]
    optimizers = [
        torch.optim.Adam(learner.head.parameters(), _HEAD_RATE),
        torch.optim.Adam(convolution, _CONVOLUTION_RATE),
    ]

    def step_losses(_: int, rng: Generator) -> dict[str, Tensor]:
        rows = rng.choice(len(chances), _BATCH_SIZE, p=chances / chances.sum())
        labels = torch.from_numpy(examples.labels[rows]).to(device)
        return {"class": torch.nn.functional.cross_entropy(learner(*examples.batch(rows.tolist(), device)), labels)}

    run_steps(learner, optimizers, step_losses, schedule)


@torch.no_grad()
def score(classifier: Classifier, examples: Activations) -> dict[str, float]:
    """Return the accuracy, and over the classes that occur the balanced accuracy and the area under the ROC curve."""
    rows, device, labels = range(len(examples.labels)), training_device(), examples.labels
    batches = (examples.batch(rows[first : first + _BATCH_SIZE], device) for first in rows[::_BATCH_SIZE])
    probabilities = torch.cat([classifier.learner.to(device)(*batch).softmax(1) for batch in batches]).cpu().numpy()
    right, present = probabilities.argmax(1) == labels, np.unique(labels)
    areas = [roc_auc_score(labels == c, probabilities[:, c]) for c in present] if len(present) > 1 else [np.nan]
    balanced = np.mean([right[labels == c].mean() for c in present])
    return {"accuracy": float(right.mean()), "balanced_accuracy": float(balanced), "auc": float(np.mean(areas))}


def as_onnx(classifier: Classifier, contract: ClassifierContract) -> bytes:
    """Return the model file."""
    example = torch.zeros(2, contract.size, contract.size, 3, dtype=torch.uint8)
    model = export_graph(classifier.cpu(), example, ["probabilities"], {0: "batch"}, fold=True)
    onnx.helper.set_model_props(model, {METADATA_KEY: contract.to_json()})
    return bytes(model.SerializeToString())


def train_classifier(
    spans: PathLike,
    output: PathLike,
    settings: ClassifierSettings | None = None,
    *,
    steps: int = STEPS,
    seed: int = 0,
    overwrite: bool = False,
    on_step: OnStep | None = None,
) -> dict[str, float]:
    """Train on the first two thirds of each labelled video, write the model, and return its scores on the rest.

    `spans` is a table of labelled time spans, or a folder of them.
    """
    target, settings = model_target(output, overwrite), settings or ClassifierSettings()
    videos = settings.read(Path(spans))
    classes, trained = classes_of(videos), classes_of([video.split()[0] for video in videos])
    if len(classes) < 2 or trained != classes:
        raise EyestreamError(
            f"{spans}: training needs two classes or more, each in the first two thirds of a video, "
            f"but those hold only {', '.join(trained)}"
        )
    logger.info("classes: %s", ", ".join(classes))
    classifier = build(settings.backbone, len(classes), settings.size)
    training, testing = activate(classifier, videos, settings, on_step)
    fit(classifier, training, Schedule(steps, seed, on_step=on_step))
    scores = score(classifier, testing)
    save_model(target, as_onnx(classifier, ClassifierContract(classes, settings.size, settings.crop)))
    return scores


def _thinned(videos: Sequence[LabelledVideo], most: int) -> list[LabelledVideo]:
    """Keep every so many frames of each class, so that a rare class keeps its share and at least one frame."""
    step = -(-sum(len(video.numbers) for video in videos) // most) or 1
    by_class = ([np.flatnonzero(v.labels == label)[::step] for label in np.unique(v.labels)] for v in videos)
    return [video[np.sort(np.concatenate(rows))] for video, rows in zip(videos, by_class, strict=True) if rows]


@torch.no_grad()
def _activate(
    classifier: Classifier,
    videos: list[LabelledVideo],
    classes: tuple[str, ...],
    settings: ClassifierSettings,
    on_step: OnStep | None,
) -> Activations:
    total, stores, labels = sum(len(video.numbers) for video in videos), list[Array](), list[int]()
    frames = counted(
        (f for v in videos for f in v.pictures(settings.crop, settings.size)), total, "reading frames", on_step
    )
    while batch := list(islice(frames, _BATCH_SIZE // 4)):
        tensors = classifier.activations(torch.from_numpy(np.array([p for p, _ in batch])).to(training_device()))
        stores = stores or [_scratch_array((total, *tensor.shape[1:])) for tensor in tensors]
        for store, tensor in zip(stores, tensors, strict=True):
            store[len(labels) : len(labels) + len(batch)] = tensor.cpu().numpy()
        labels += [classes.index(label) for _, label in batch]
    if not labels:
        raise EyestreamError("the spans cover too few frames that can be decoded to both train and test on")
    return Activations(list(zip(*stores, strict=True))[: len(labels)], np.array(labels))


def _scratch_array(shape: tuple[int, ...]) -> Array:
    """Return an array on disk: VGG-16 gives 200 kB a frame."""
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float16, "w+", shape=shape)
