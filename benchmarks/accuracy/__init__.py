"""How right the installed product is: python -m benchmarks.accuracy."""
