"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from eyestream.errors import EyestreamError

if TYPE_CHECKING:
    from eyestream.inference.roles import Naming

Inputs = Annotated[
    list[Path],
    Argument(metavar="INPUT...", help="Videos, folders of numbered images, recording folders, or trees of these."),
]
ProjectPath = Annotated[Path, Argument(metavar="PROJECT", help="A DeepLabCut project folder.")]
Output = Annotated[Path, Option("--output", "-o", help="What to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that are already there.")]
Models = Annotated[
    list[str] | None, Option(metavar="NAME|FILE", help="An ONNX model; twice for a pupil model and a lid model.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or tensorrt.")]
Crop = Annotated[str | None, Option(metavar="X,Y,W,H", help="Look only here, in the stored frame's pixels.")]
Rotate = Annotated[str, Option(help="auto, or the degrees clockwise that turn the eye upright: 0, 90, 180 or 270.")]
MorePaths = Annotated[list[Path] | None, Argument(hidden=True, metavar="")]  # see `following`
Scale = Annotated[float | None, Option(help="A scale to record for the analyses and exports.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
RoleOptions = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=NAMES",
        help="For unclear keypoint names: pupil, upper, lower, corners or lids (a ring), as in 'pupil=a,b,edge*'.",
    ),
]


def new_app(**settings: Any) -> Typer:
    """Return a program with plain help and errors, which starts fast."""
    return Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None, **settings
    )


def following(given: list[Path] | None, more: list[Path] | None, option: str) -> list[Path]:
    """Let an option take several paths, as a shell's wildcard gives them: the rest arrive as arguments."""
    if more and not given:
        raise EyestreamError(f"{more[0]}: one path too many; did you mean {option} {more[0]}?")
    return (given or []) + (more or [])


def parse_numbers(text: str | None, option: str, form: str) -> tuple[int, ...] | None:
    """Read whole numbers between commas, as many as `form` has."""
    if text is None:
        return None
    parts = text.split(",")
    if len(parts) != len(form.split(",")) or not all(part.strip().removeprefix("-").isdecimal() for part in parts):
        raise EyestreamError(f"{option} takes {len(form.split(','))} whole numbers, {form}, not {text}")
    return tuple(map(int, parts))


def parse_crop(text: str | None) -> "tuple[int, int, int, int] | None":
    """Read --crop."""
    return parse_numbers(text, "--crop", "X,Y,W,H")  # type: ignore[return-value]


def parse_roles(texts: list[str] | None) -> "Naming":
    """Read the --role options."""
    from eyestream.inference.roles import Naming

    given = dict.fromkeys(vars(Naming()), "")
    for text in texts or []:
        role, _, names = text.partition("=")
        if (role := role.strip().lower()) not in given or not names:
            raise EyestreamError(f"--role takes ROLE=NAMES with one of {', '.join(given)}, not {text}")
        given[role] = f"{given[role]},{names}"
    return Naming(**given)
