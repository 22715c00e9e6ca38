"""Keeping users' text from being run as a formula when a spreadsheet opens our tables."""


def as_text(value: object) -> object:
    """Return a cell's value, with an apostrophe before text that a spreadsheet would evaluate."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
