"""Measurements of speed, memory and accuracy. docs/performance.md has their commands and results."""

from pathlib import Path

DATA = Path(__file__).parents[2] / "shared" / "data"
WORK = Path(__file__).parents[1] / "build" / "benchmarks"
