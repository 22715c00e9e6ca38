"""The model file's contract, and the engines that run it."""

import sys

# OpenVINO reports its own import over the network unless this module cannot be imported. Its model
# converter, which we do not use, is what imports it.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
