"""Bundles that differ only in their weights, and the ways in which one is spoilt or replaced."""

import json
import shutil
from pathlib import Path

from onnx_models import small_classifier

from edgecnn.board.bundle import open_bundle
from edgecnn.core.files import sha256
from edgecnn.export import export_model

# Commit 7056b26 exported these for jetson-nano, in fp16. Each has the operator that names it.
# `reflect` has a Pad without a value, and is the only one that TensorRT 8.2 reads rightly.
NANO_BUNDLES = Path(__file__).parent / "board/nano_bundles"
# Shell commands, for the folders OLD and NEW. The second is the moment when cp has opened a file.
OVERWRITES = (
    'cp "$NEW"/* "$OLD"',
    'for file in "$OLD"/*; do : > "$file"; done',
    'rm -r "$OLD"',
)


def exported(folder, target, seed):
    source = small_classifier(folder / f"{seed}.onnx", seed)
    options = {"effort": "fast", "head": "classifier", "scale": 1 / 255, "min_agreement": 0}
    return export_model(source, target, folder / f"{seed}-{target}", **options).path


def with_reference(bundle, folder, change):
    """A copy that holds `change` of its first reference output, under the right hash. To the
    check, that is a runtime that computes something else."""
    file = shutil.copytree(bundle, folder) / "reference_output_0.bin"
    stored = open_bundle(bundle).reference()[1][0]
    file.write_bytes(change(stored).astype(stored.dtype).tobytes())
    manifest = json.loads((folder / "manifest.json").read_bytes())
    manifest["files"][file.name] = sha256(file)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder
