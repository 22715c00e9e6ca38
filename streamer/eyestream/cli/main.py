"""The `eyestream` program."""

import gc
import logging
import sys
import warnings
from typing import Annotated

import typer

from eyestream import __version__
from eyestream.cli.results import blinks, export, overlay, report
from eyestream.cli.track import track
from eyestream.errors import EyestreamError, describe

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (track, blinks, report, overlay, export):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Pupil ellipses, eyelid curves and blinks from eye video."""
    if version:
        typer.echo(f"eyestream {__version__}")


def main() -> None:
    """Run a command. What the user can mend ends in one line and exit status 1."""
    logging.basicConfig(format="%(message)s")
    warnings.formatwarning = lambda message, *_: f"warning: {message}\n"
    try:
        app(prog_name="eyestream")
    except (EyestreamError, OSError) as error:
        sys.exit(f"error: {describe(error)}")
    finally:
        gc.freeze()  # spares the interpreter a last, pointless collection
