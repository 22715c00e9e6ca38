"""Run the command line as `python -m eyestream`."""

from eyestream.cli.main import main

main()
