"""Score the installed product on the evaluation data, and draw sheets of its worst frames."""

import typer

from benchmarks.accuracy import blinks, lids, pupils, rendered, tracking


def main(model: str | None = None, peers: bool = True):
    """Score the bundled model, or another."""
    tracking.OUTPUT.mkdir(parents=True, exist_ok=True)
    tracking.options.update({"model": model} if model else {})
    pupils.score_centres(peers)
    pupils.score_held_out_subjects()
    pupils.compare_precisions()
    lids.score_against_pylids()
    lids.score_mouse_lids()
    lids.score_shut_eyes()
    rendered.score_rendered()
    blinks.score_blinks()
    print(f"The worst frames are drawn in {tracking.OUTPUT}")


typer.run(main)
