"""A site's data and what it can do with a set of weights: the same for keypoints and for frame classes."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import torch

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.model import DEFAULT_MODEL
from eyestream.inference.roles import Naming, Roles
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.progress import OnStep
from eyestream_selection.backbones import check_backbone
from eyestream_selection.project import Project
from eyestream_selection.viewing import Viewer
from eyestream_trainer.classifier import training as classifying
from eyestream_trainer.classifier.contract import ClassifierContract
from eyestream_trainer.classifier.footage import TRAINING_SHARE
from eyestream_trainer.classifier.network import Classifier
from eyestream_trainer.classifier.training import Activations, ClassifierSettings
from eyestream_trainer.compact.fine_tuning import Tuning, fine_tune, pixel_errors, starting_network, tuned_files
from eyestream_trainer.compact.lessons import Lessons, lessons_of
from eyestream_trainer.compact.network import CompactNetwork
from eyestream_trainer.loop import Schedule, fingerprint
from eyestream_trainer.model_files import save_model

Weights = dict[str, Array]  # only those that learn
Description = dict[str, Any]  # plain JSON; `check_alike` says what must be the same at every site
ROUNDS, STEPS = 4, 100


class Site(Protocol):
    """One site's examples. Two thirds of each video are for training, and the last third is for validation."""

    @property
    def description(self) -> Description:
        """What is being learnt."""

    @property
    def counts(self) -> tuple[int, int]:
        """How many examples there are to train on, and to validate on."""

    def initial(self) -> Weights:
        """Return the weights before any training. They hold nothing of the site's data."""

    def train(self, weights: Weights, steps: int, seed: int) -> Weights:
        """Return `weights` after training here."""

    def score(self, weights: Weights) -> dict[str, float]:
        """Return summary figures on the validation examples."""

    def write(self, weights: Weights, path: Path) -> None:
        """Write the model file."""

    def pooled(self, others: Sequence[Self]) -> Self:
        """Return a site that has the others' training examples too."""

    def outside(self) -> Self:
        """Return a site that validates on all of its examples."""


@dataclass(frozen=True)
class SiteSettings:
    """How to read a site: `start` and `naming` for a DeepLabCut project, and `classifier` for tables of spans."""

    start: PathLike = DEFAULT_MODEL
    naming: Naming | None = None
    classifier: ClassifierSettings = field(default_factory=ClassifierSettings)


def open_site(path: PathLike, settings: SiteSettings, on_step: OnStep | None = None) -> Site:
    """Read a DeepLabCut project, or a table of spans or a folder of them."""
    path = Path(path)
    if not path.exists():
        raise EyestreamError(f"{path}: no such file or folder")
    if path.name == "config.yaml" or (path / "config.yaml").exists():
        return KeypointSite.open(path, settings)
    return ClassSite.open(path, settings.classifier, on_step)


def check_alike(descriptions: Mapping[str, Description]) -> None:
    """Refuse sites, given by name, that differ from most others in what they learn."""
    for key in ("task", "keypoints", "classes", "roles", "outputs", "starting weights", "size"):
        values = {name: str(description.get(key)) for name, description in descriptions.items()}
        [(usual, _)] = Counter(values.values()).most_common(1)
        for name, value in values.items():
            if value != usual:
                other = next(other for other in values if values[other] == usual)
                raise EyestreamError(f"site {name} differs in its {key}: it has {value}, but site {other} has {usual}")


def write_described(description: Description, weights: Weights, path: Path, backbone: str | None) -> None:
    """Write a model without any site's data, as a server must."""
    if description["task"] == "keypoints":
        names = {role: tuple(names) for role, names in description["roles"].items()}
        fixed = {"mixing": torch.tensor(description["mixing"])} if description["mixing"] else {}
        network = CompactNetwork.of({name: torch.tensor(array) for name, array in weights.items()} | fixed)
        save_model(
            path, *tuned_files(network, Roles(tuple(description["keypoints"]), **names), None, refine_pupil=True)
        )
        return
    if not backbone:
        check_backbone(backbone := description["backbone"])  # a site may name only what timm itself has
    contract = ClassifierContract(tuple(description["classes"]), description["size"], None)
    classifier = classifying.build(backbone, len(contract.classes), contract.size)
    if _digest(classifier) != description["starting weights"]:
        raise EyestreamError(f"{backbone} is not the backbone that the sites use; name theirs with --backbone")
    save_model(path, classifying.as_onnx(_with_learnt(classifier, weights), contract))


@dataclass(frozen=True)
class KeypointSite:
    """A DeepLabCut project, for the compact network."""

    start: CompactNetwork
    roles: Roles
    training: Lessons
    validation: Lessons

    @classmethod
    def open(cls, path: Path, settings: SiteSettings) -> "KeypointSite":
        """Read and frame a project."""
        project, viewer = Project.open(path), Viewer(Settings(model=settings.start, device="cpu"))
        labels = project.required_labels()
        roles = project.roles(settings.naming, labels)
        folders = [lessons_of(folder, roles, viewer, wide_views=False) for folder in labels]
        cuts = [(folder, round(TRAINING_SHARE * len(folder))) for folder in folders]
        training, validation = Lessons.join([f[:cut] for f, cut in cuts]), Lessons.join([f[cut:] for f, cut in cuts])
        if not len(validation):
            raise EyestreamError(f"{path}: a site needs two labelled frames of one video, to train and to validate on")
        return cls(starting_network(viewer.measurer.models[0], roles, folders[0], path), roles, training, validation)

    @property
    def description(self) -> Description:
        """What is being learnt."""
        mixing = self.start.mixing
        return {
            "task": "keypoints",
            "keypoints": list(self.roles.keypoints),
            "roles": self.roles.parts,
            "outputs": len(self.start.readout),
            "starting weights": fingerprint(*self.initial().values()),
            "mixing": None if mixing is None else mixing.tolist(),
        }

    @property
    def counts(self) -> tuple[int, int]:
        """How many examples there are to train on, and to validate on."""
        return len(self.training), len(self.validation)

    def initial(self) -> Weights:
        """Return the starting model's weights."""
        return _learnt(self.start)

    def train(self, weights: Weights, steps: int, seed: int) -> Weights:
        """Return `weights` after fine-tuning here."""
        network = self._network(weights)
        fine_tune(network, self.training, self.roles, Tuning(), Schedule(steps, seed), anchor=self.start)
        return _learnt(network)

    def score(self, weights: Weights) -> dict[str, float]:
        """Return the mean and the median of the frames' keypoint errors, in stored pixels."""
        errors = pixel_errors(self._network(weights), self.validation)
        return {"error_px": float(errors.mean()), "median_error_px": float(np.median(errors))}

    def write(self, weights: Weights, path: Path) -> None:
        """Write the float and the int8 file."""
        save_model(path, *tuned_files(self._network(weights), self.roles, self.training, refine_pupil=True))

    def pooled(self, others: Sequence[Self]) -> Self:
        """Return a site that has the others' training examples too."""
        return replace(self, training=Lessons.join([site.training for site in (self, *others)]))

    def outside(self) -> Self:
        """Return a site that validates on all of its examples."""
        return replace(self, validation=Lessons.join([self.training, self.validation]))

    def _network(self, weights: Weights) -> CompactNetwork:
        return CompactNetwork.of(
            self.start.state_dict() | {name: torch.tensor(array) for name, array in weights.items()}
        )


@dataclass(frozen=True)
class ClassSite:
    """Videos with labelled spans, for the frame classifier."""

    classifier: Classifier
    contract: ClassifierContract
    description: Description
    start: Weights
    training: Activations
    validation: Activations

    @classmethod
    def open(cls, path: Path, settings: ClassifierSettings, on_step: OnStep | None) -> "ClassSite":
        """Read the spans, and run the frozen trunk on their frames."""
        videos = settings.read(path)
        contract = ClassifierContract(classifying.classes_of(videos), settings.size, settings.crop)
        classifier = classifying.build(settings.backbone, len(contract.classes), settings.size)
        description = {"task": "classes", "classes": list(contract.classes), "size": settings.size}
        description |= {"backbone": Path(settings.backbone).name, "starting weights": _digest(classifier)}
        examples = classifying.activate(classifier, videos, settings, on_step)
        return cls(classifier, contract, description, _learnt(classifier.learner), *examples)

    @property
    def counts(self) -> tuple[int, int]:
        """How many examples there are to train on, and to validate on."""
        return len(self.training.labels), len(self.validation.labels)

    def initial(self) -> Weights:
        """Return the pretrained convolution and a blank head."""
        return copy.deepcopy(self.start)

    def train(self, weights: Weights, steps: int, seed: int) -> Weights:
        """Return `weights` after training here."""
        classifying.fit(_with_learnt(self.classifier, weights), self.training, Schedule(steps, seed))
        return _learnt(self.classifier.learner)

    def score(self, weights: Weights) -> dict[str, float]:
        """Return the accuracy, the balanced accuracy and the AUC."""
        return classifying.score(_with_learnt(self.classifier, weights), self.validation)

    def write(self, weights: Weights, path: Path) -> None:
        """Write the model file."""
        save_model(path, classifying.as_onnx(_with_learnt(self.classifier, weights), self.contract))

    def pooled(self, others: Sequence[Self]) -> Self:
        """Return a site that has the others' training examples too."""
        return replace(self, training=Activations.join([site.training for site in (self, *others)]))

    def outside(self) -> Self:
        """Return a site that validates on all of its examples."""
        return replace(self, validation=Activations.join([self.training, self.validation]))


def _learnt(module: torch.nn.Module) -> Weights:
    return {
        name: p.detach().cpu().contiguous().numpy().copy() for name, p in module.named_parameters() if p.requires_grad
    }


def _with_learnt(classifier: Classifier, weights: Weights) -> Classifier:
    classifier.learner.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, strict=False)
    return classifier


def _digest(classifier: Classifier) -> str:
    return fingerprint(*(tensor.cpu().numpy() for tensor in classifier.trunk.state_dict().values()))
