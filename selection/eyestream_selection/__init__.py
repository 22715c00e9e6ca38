"""Label projects, and choosing and labelling the frames that teach a model most."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read once, when timm imports the hub's client
