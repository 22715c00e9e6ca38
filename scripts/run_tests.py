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
    ["pip", "install", "--quiet", "pip>=25.1"],  # the first that knows dependency groups
    ["pip", "install", "--quiet", "-c", "requirements.lock", "-e", ".[cluster,formats,train]", "--group", "dev"],
    ["pytest", *sys.argv[1:]],
):
    if status := subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT).returncode:
        sys.exit(status)
