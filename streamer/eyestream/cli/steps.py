"""Progress of commands other than `track`."""

import contextlib
import time
from collections.abc import Iterator

import typer

from eyestream.progress import OnStep

LOG_LINE_S = 30  # between lines of progress where there is no terminal, as in a cluster's log


@contextlib.contextmanager
def step_bar() -> Iterator[OnStep]:
    """Show what is being done and the time left, on standard error."""
    import rich.console
    import rich.progress

    console, logged = rich.console.Console(stderr=True), time.monotonic()
    with rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=None)

        def update(what: str, done: int, total: int) -> None:
            nonlocal logged
            if what != bar.tasks[0].description:
                bar.reset(task, description=what)
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and time.monotonic() - logged > LOG_LINE_S:
                logged = time.monotonic()
                typer.echo(f"{what}: {done:,} of {total:,}", err=True)

        yield update
