"""Argument parsing and printing. Everything heavy is imported inside the command that needs it."""
