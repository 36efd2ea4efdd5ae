"""Private: the ground floor. What `board` imports from here keeps to Python 3.8 and numpy."""

import os

# These libraries report usage over the network unless told not to before they are imported.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", HF_HUB_DISABLE_TELEMETRY="1"
)
