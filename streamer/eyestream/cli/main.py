"""The `eyestream` program."""

import gc
import importlib.metadata
import logging
import sys
import warnings
from functools import cache
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from eyestream import __version__
from eyestream.cli.options import new_app
from eyestream.cli.results import blinks, export, overlay, report
from eyestream.cli.track import fit, track
from eyestream.errors import EyestreamError, describe


@cache
def _plugins() -> importlib.metadata.EntryPoints:
    return importlib.metadata.entry_points(group="eyestream.commands")


class _Commands(TyperGroup):
    """The streamer's commands, and those that the other packages declare. They load only when called."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys([*super().list_commands(ctx), *(plugin.name for plugin in _plugins())]))

    def get_command(self, ctx: Any, name: str) -> Any:
        if name not in self.commands and name in _plugins().names:
            if not isinstance(plugin := _plugins()[name].load(), typer.Typer):
                function, plugin = plugin, new_app()
                plugin.command(name)(function)
            self.add_command(typer.main.get_command(plugin), name)
        return super().get_command(ctx, name)


app = new_app(cls=_Commands)
for command in (track, fit, blinks, report, overlay, export):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Pupil ellipses, eyelid curves and blinks from eye video."""
    if version:
        typer.echo(f"eyestream {__version__}")


def main() -> None:
    """Run a command. What the user can mend ends in one line and exit status 1."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("eyestream_trainer").setLevel(logging.INFO)
    warnings.formatwarning = lambda message, *_: f"warning: {message}\n"
    try:
        app(prog_name="eyestream")
    except (EyestreamError, OSError) as error:
        sys.exit(f"error: {describe(error)}")
    finally:
        if "torch" not in sys.modules:  # its Triton would list every uncollected object as a leak
            gc.freeze()  # spares the interpreter a last, pointless collection
