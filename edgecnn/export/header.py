"""The C header that goes with each bundle."""

from edgecnn.runtime.board.manifest import Manifest

HEADER = "model.h"


def render_header(manifest: Manifest) -> str:
    _, channels, height, width = manifest.input.shape
    sizes = {"CHANNELS": channels, "HEIGHT": height, "WIDTH": width}
    return "#pragma once\n" + "".join(f"#define MODEL_INPUT_{k} {v}\n" for k, v in sizes.items())
