"""Private: all that a board needs to run and time a bundle.

This package is copied to boards on its own, so it uses only Python 3.8's standard library, numpy,
the board's runtime and relative imports.
"""

import os

# These libraries report usage over the network unless told not to before they are imported.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", HF_HUB_DISABLE_TELEMETRY="1"
)

__all__: "list[str]" = []
