"""The one exception that eyestream raises on purpose."""

import contextlib
from collections.abc import Iterator


class EyestreamError(Exception):
    """A problem that the user can mend. The message names the file, the cause and what to do."""


def missing_extra(purpose: str, extra: str) -> EyestreamError:
    """Return the error for a feature whose optional packages are not installed."""
    return EyestreamError(
        f'{purpose} needs the "{extra}" extra: run pip install ".[{extra}]" in the eyestream checkout'
    )


@contextlib.contextmanager
def needing(purpose: str, extra: str) -> Iterator[None]:
    """Turn a failed import into the error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_extra(purpose, extra) from error


def describe(error: Exception) -> str:
    """Return one line on an error, with the file and the system's words if it is the system's."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(str(error).splitlines())
