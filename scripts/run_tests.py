"""Install the locked dependencies into .venv, and run the tests there. Arguments go to pytest."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

if not PYTHON.exists():
    venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
for arguments in (
    # The lock file is complete. pip must not resolve it, as it overrides Flower's pin of `packaging`.
    ["pip", "install", "--quiet", "--no-deps", "-r", "requirements.lock", "-e", "."],
    ["pytest", "--numprocesses=2", "--dist=loadfile", *sys.argv[1:]],
):
    if status := subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT).returncode:
        sys.exit(status)
