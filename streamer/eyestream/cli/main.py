"""The `eyestream` program."""

import gc
import logging
import sys
from typing import Annotated

import typer

from eyestream import __version__
from eyestream.cli.track import track
from eyestream.errors import EyestreamError, describe

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(track)


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Pupil ellipses, eyelid curves and blinks from eye video."""
    if version:
        typer.echo(f"eyestream {__version__}")


def main() -> None:
    """Run a command. What the user can mend ends in one line and exit status 1."""
    logging.basicConfig(format="%(message)s")
    try:
        app(prog_name="eyestream")
    except (EyestreamError, OSError) as error:
        sys.exit(f"error: {describe(error)}")
    finally:
        gc.freeze()  # spares the interpreter a last, pointless collection
