"""Where the package keeps its C headers, libraries and sources."""

from pathlib import Path

from edgecnn.runtime import _native

# Beside the built extension, which an editable install keeps apart from the Python files.
SDK = Path(_native.__file__).parents[1] / "sdk"
INCLUDE, LIBRARIES = SDK / "include", SDK / "lib"
RUNNER = LIBRARIES / "libedgecnn_model.so"
