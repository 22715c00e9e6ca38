"""Which of a model's keypoints trace the pupil and the lids, and how to tell that from their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import combinations

import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError

_WORD = re.compile(
    "upper|lower|superior|inferior|dorsal|ventral|top|bottom|left|right|north|south|east|west|pupil|eyelid|corner"
    r"|(?:(?!upper|lower|top|bottom|left|right|pupil|corner)[a-z])+"
)
_PUPIL = {"pupil", "pup", "p"}
_LID = {"lid", "lids", "eyelid", "eye", "el"}
_CORNER = {"corner", "canthus", "commissure"}
_UPPER = {"upper", "superior", "dorsal", "top", "north", "up", "u", "t", "n"}
_LOWER = {"lower", "inferior", "ventral", "bottom", "south", "down", "low", "bot", "b", "d", "s"}
_LEFT = {"left", "west", "nasal", "medial", "inner", "anterior", "l", "w"}
_RIGHT = {"right", "east", "temporal", "lateral", "outer", "posterior", "r", "e"}
_DIRECTIONS = _UPPER | _LOWER | _LEFT | _RIGHT | {"ne", "nw", "se", "sw", "tl", "tr", "bl", "br"}
CENTRE_WORDS = {"center", "centre", "centroid"}
_OTHER_PARTS = {"glint", "reflection", "reflex", "cr", "led", "iris", "limbus", "brow", "eyebrow", "nose", "nostril"}
_OTHER_PARTS |= {"snout", "whisker", "mouth", "lip", "tongue", "jaw", "chin", "ear", "paw", "tube", "spout"}
_UPRIGHT_BIAS = 0.8  # a ring must be this much taller than wide before its corners are taken to be top and bottom
_HOW = "Say which is which, as in --role 'pupil=a,b,edge*'; the roles are pupil, upper, lower, corners and lids"


@dataclass(frozen=True)
class Roles:
    """A model's keypoints in the order of its output, and which of them trace what."""

    keypoints: tuple[str, ...]
    corners: tuple[str, ...] = ()  # the upright eye's left, then its right
    upper: tuple[str, ...] = ()
    lower: tuple[str, ...] = ()
    pupil: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(set(self.keypoints)) != len(self.keypoints):
            raise ValueError("two keypoints have the same name")
        if unknown := set(self.corners + self.upper + self.lower + self.pupil) - set(self.keypoints):
            raise ValueError(f"roles name keypoints that it does not have: {', '.join(sorted(unknown))}")
        if len(self.corners) not in (0, 2) or len(self.pupil) in (1, 2):
            raise ValueError("it needs two corners or none, and at least three pupil points or none")
        if not (self.pupil or self.upper or self.lower):
            raise ValueError("no keypoint is marked as pupil or lid")

    @property
    def parts(self) -> dict[str, list[str]]:
        """The names in each role."""
        return {role: list(names) for role, names in vars(self).items() if role != "keypoints"}

    def indices(self, names: Sequence[str]) -> Array:
        """Return where these keypoints are in the output."""
        return np.array([self.keypoints.index(name) for name in names], np.int64)

    def __str__(self) -> str:
        rest = [name for name in self.keypoints if not any(name in names for names in self.parts.values())]
        return "\n".join(
            f"{role}: {', '.join(names)}" for role, names in (self.parts | {"other": rest}).items() if names
        )


@dataclass(frozen=True)
class Naming:
    """What a user says of keypoints whose names are unclear: names or patterns like `edge*`, between commas.

    `lids` is a ring of points round the eye, to be split into corners and lids by where they lie.
    """

    pupil: str = ""
    upper: str = ""
    lower: str = ""
    corners: str = ""
    lids: str = ""


def name_words(name: str) -> set[str]:
    """Split a name such as pLeft, Lcorner, topleft or lid_upper_3 into lower-case words."""
    return set(_WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def find_roles(names: Sequence[str], source: object, naming: Naming | None, places: Array | None) -> Roles:
    """Give keypoints their roles, or say that the names in the file `source` are unclear.

    `places` is each keypoint's typical (x, y) relative to the others, if known. Only a ring needs it.
    """
    try:
        given = {role: _matching(text, names) for role, text in vars(naming or Naming()).items() if text}
        parts = _guess([name for name in names if not any(name in taken for taken in given.values())])
        if (unclear := parts.pop("unclear")) and not given:
            raise ValueError(f"it is unclear what these are: {', '.join(unclear)}")
        if given.keys() & {"upper", "lower", "lids"}:
            parts |= {"lids": []} | ({"upper": [], "lower": [], "corners": []} if "lids" in given else {})
        parts |= given
        if ring := parts.pop("lids"):
            ring += parts["corners"] + parts["upper"] + parts["lower"]
            if places is None or np.isnan(ring_places := places[[names.index(name) for name in ring]]).any():
                raise ValueError(f"nothing shows where round the eye these lie: {', '.join(ring)}")
            parts |= _split_ring(ring, ring_places, parts["corners"])
        return Roles(tuple(names), **{role: tuple(members) for role, members in parts.items()})
    except ValueError as error:
        raise EyestreamError(f"{source}: {error}. Its keypoints are {', '.join(names)}. {_HOW}") from error


def typical_places(points: Array) -> Array:
    """Return each keypoint's mean offset from its frame's middle, given (frame, keypoint, 2) with NaN for unseen."""
    seen = np.ma.masked_invalid(points)
    return np.asarray((seen - seen.mean(1, keepdims=True)).mean(0).filled(np.nan))


def _matching(text: str, names: Sequence[str]) -> list[str]:
    found = []
    for pattern in filter(None, map(str.strip, text.split(","))):
        matches = [pattern] if pattern in names else [n for n in names if fnmatchcase(n.lower(), pattern.lower())]
        if not matches:
            raise ValueError(f"no keypoint is called '{pattern}'")
        found += matches
    return list(dict.fromkeys(found))


def _guess(names: Sequence[str]) -> dict[str, list[str]]:
    words = {name: name_words(name) for name in names}
    words = {name: own for name, own in words.items() if not own & _OTHER_PARTS}
    # The middle of a lid is on the lid, but the middle of a pupil or an eye is on no edge.
    words = {name: own for name, own in words.items() if not own & CENTRE_WORDS or own & (_UPPER | _LOWER)}
    if len(words) > 5 and all(own & {"left", "right", "l", "r"} for own in words.values()):
        return {role: [] for role in ("pupil", "corners", "upper", "lower", "lids")} | {"unclear": list(words)}

    pupil = [name for name, own in words.items() if own & _PUPIL]
    bare = [name for name, own in words.items() if own and own <= _DIRECTIONS]
    if not pupil and len(bare) > 2 and not any(words[name] & {"upper", "lower"} for name in bare):
        pupil = bare  # top, left, topleft and so on
    parts: dict[str, list[str]] = {"pupil": pupil, "corners": [], "upper": [], "lower": [], "lids": [], "unclear": []}
    for name, own in words.items():
        if name in pupil:
            continue
        if not (own & (_LID | _CORNER) or name in bare):
            role = "unclear"
        elif own & _CORNER or (own & (_LEFT | _RIGHT) and not own & (_UPPER | _LOWER)):
            role = "corners"
        else:
            role = "upper" if own & _UPPER else "lower" if own & _LOWER else "lids"
        parts[role].append(name)
    parts["corners"].sort(key=lambda name: not words[name] & _LEFT)
    return parts


def _split_ring(ring: list[str], places: Array, corners: list[str]) -> dict[str, list[str]]:
    """Take the two points furthest apart as the corners, and those on either side of them as the lids."""
    if len(ring) < 4:
        raise ValueError("a ring round the eye needs at least four points")
    at = dict(zip(ring, places[:, 0] + 1j * places[:, 1], strict=True))
    pairs = [tuple(corners)] if len(corners) == 2 else combinations(ring, 2)
    ends = max(pairs, key=lambda pair: np.hypot((d := at[pair[1]] - at[pair[0]]).real, _UPRIGHT_BIAS * d.imag))
    left, right = sorted(ends, key=lambda name: at[name].real)
    along = {name: (at[name] - at[left]) / (at[right] - at[left]) for name in ring if name not in ends}
    order = sorted(along, key=lambda name: along[name].real)
    return {
        "corners": [left, right],
        "upper": [name for name in order if along[name].imag < 0],
        "lower": [name for name in order if along[name].imag >= 0],
    }
