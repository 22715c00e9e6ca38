"""The trainer's commands: argument parsing and printing only."""
