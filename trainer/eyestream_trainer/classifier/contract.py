"""What a classifier's ONNX file says of itself."""

import json
from dataclasses import asdict, dataclass

METADATA_KEY = "eyestream_classifier"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ClassifierContract:
    """(batch, size, size, 3) RGB bytes in, and (batch, class) probabilities out."""

    classes: tuple[str, ...]
    size: int
    crop: tuple[int, ...] | None  # of the training videos, and the default for others

    def to_json(self) -> str:
        """Return the file's metadata entry."""
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> "ClassifierContract":
        """Read the file's metadata entry."""
        fields = json.loads(text)
        if fields["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {fields['format_version']}, and this release reads {FORMAT_VERSION}"
            )
        return cls(tuple(fields["classes"]), int(fields["size"]), fields["crop"] and tuple(fields["crop"]))
