"""The progress bar and the closing summary of a run."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator

import rich.console
import rich.progress
import typer

from eyestream.cli.steps import LOG_LINE_S
from eyestream.pipeline.job import Outcome
from eyestream.pipeline.run import Progress, Summary


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    """Show the rate and the time left on standard error."""
    console = rich.console.Console(stderr=True)
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TextColumn("{task.fields[rate]:,.0f} frames/s"),
        rich.progress.TimeRemainingColumn(),
    )
    with rich.progress.Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting (a first run compiles for a few seconds)", total=None, rate=0)
        first: tuple[float, int] | None = None
        shown = logged = time.monotonic()

        def update(progress: Progress) -> None:
            nonlocal first, shown, logged
            now = time.monotonic()
            first = first or (now, progress.frames)
            if now - shown < 0.25:
                return
            shown, rate = now, (progress.frames - first[1]) / max(now - first[0], 0.25)
            bar.update(task, description=progress.source.name, total=1, completed=progress.share, rate=rate)
            if not console.is_terminal and now - logged > LOG_LINE_S:
                logged, left = now, bar.tasks[0].time_remaining
                typer.echo(
                    f"{progress.source}: {progress.share:.0%}, {rate:,.0f} frames/s"
                    + (f", {left / 60:.1f} min left" if left else ""),
                    err=True,
                )

        yield update


def print_summary(summary: Summary) -> None:
    """Print what happened to each recording, and where the time went."""
    for outcome in summary.outcomes:
        _print_outcome(outcome)
    if len(summary.outcomes) > 1:
        states = Counter(outcome.state for outcome in summary.outcomes)
        typer.echo(
            f"{len(summary.outcomes)} recordings: " + ", ".join(f"{count} {state}" for state, count in states.items())
        )
    if summary.frames:
        engine = "{engine} on {device}, {precision}".format(**summary.description)
        typer.echo(
            f"{summary.frames:,} frames in {summary.seconds:.1f} s ({summary.frames / summary.seconds:,.0f} a "
            f"second) with {engine}"
        )
        typer.echo(
            "Time per stage, summed over threads: "
            + ", ".join(f"{stage} {s:.2f} s" for stage, s in summary.stage_seconds.items())
        )


def _print_outcome(outcome: Outcome) -> None:
    if outcome.error:
        typer.echo(f"failed   {outcome.source}\n  error: {outcome.error}")
        return
    finished = " (already finished; --overwrite would redo it)" if outcome.state == "skipped" else ""
    typer.echo(f"{outcome.state:8} {outcome.source} -> {outcome.store}{finished}")
    for eye, counts in outcome.frames.items():
        total = sum(counts.values())
        typer.echo(f"  {eye}: {total:,} frames, {counts['tracked'] / total:.1%} tracked")
    for note in outcome.notes:
        typer.echo(f"  note: {note}")
