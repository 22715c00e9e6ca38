"""Training one model across sites that share only weights."""

import logging
import os

# Read when Flower is imported. Nothing but weights, counts and scores may leave a site.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")
os.environ.setdefault("FLWR_LOG_LEVEL", "ERROR")
logging.getLogger("flwr").propagate = False  # it has its own handler, and logs every request
