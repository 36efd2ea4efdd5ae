"""Opening a bundle. Nothing here writes into one."""

from __future__ import annotations

import hashlib
import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.arrays import Array, Feed, feed_of
from ..core.errors import EdgeCNNError
from ..core.files import existing, files_in, in_utf8, sha256
from ..core.records import check_format, from_json
from .consistency import faults
from .engine import Engine, engines
from .manifest import FORMAT, Manifest
from .migration import migrated
from .scales import SCALES, from_cache
from .spec import Tensor

MANIFEST = "manifest.json"
_LARGEST_MANIFEST_MIB = 16
_RESTORE = "Copy the bundle again, or export it again. If a copy is under way, wait until it ends."


@dataclass(frozen=True)
class Bundle:
    """An exported folder. It can be passed wherever a path is expected. `other_delegate` takes the
    place of its target's, and if it is empty there is none."""

    path: Path
    manifest: Manifest
    other_delegate: str | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def engine(self) -> type[Engine]:
        return engines()[self.manifest.target.runtime]

    @property
    def delegate(self) -> str | None:
        own, other = self.manifest.target.delegate, self.other_delegate
        return own if other is None else other or None

    def with_delegate(self, library: str | os.PathLike[str] | None) -> Bundle:
        if library is None:
            return self
        return replace(self, other_delegate=self.engine.delegate_for(library, str(self)))

    @property
    def model_files(self) -> list[Path]:
        return [in_utf8(self.path) / name for name in self.engine.files]

    @property
    def model_bytes(self) -> int:
        if self.manifest.compiled:  # whose text is several times larger
            return self.manifest.flash_bytes or 0
        return sum(file.stat().st_size for file in self.model_files)

    def read(self, name: str) -> bytes:
        """The very bytes whose hash was checked. A runtime that mapped the file, or opened it
        later, would get whatever had been copied over it. An unfinished export has no hashes."""
        file, expected = self.path / name, self.manifest.files.get(name)
        if not os.path.isfile(file):
            raise _missing(file)
        content = file.read_bytes()
        if expected and hashlib.sha256(content).hexdigest() != expected:
            raise _changed(file)
        return content

    def sources(self) -> dict[str, bytes]:
        """A compiled model's C files and headers, by their own names. An unfinished export has no
        list of them."""
        folder = Path(self.engine.files[0]).parent
        listed = self.manifest.files or files_in(self.path)
        files = (file for file in sorted(map(Path, listed)) if file.parent == folder)
        return {f.name: self.read(f.as_posix()) for f in files if f.suffix in (".c", ".h")}

    def scales(self) -> dict[str, float]:
        return from_cache(self.read(SCALES))

    def manifest_sha256(self) -> str:
        """It stands for the whole bundle, since the manifest holds every other file's hash."""
        digest = sha256(self.path / MANIFEST)
        if read_manifest(self.path) != self.manifest:
            raise EdgeCNNError(f"'{self.path}' was replaced while it was in use. Try again.")
        return digest

    def reference(self) -> tuple[Feed, list[Array]]:
        """An input, and the outputs that it gave at export, all as the model file holds them."""
        inputs, outputs = reference_files(self.manifest)
        given = feed_of(map(self._read, inputs, self.manifest.inputs))
        return given, list(map(self._read, outputs, self.manifest.outputs))

    def damaged(self, fault: str) -> EdgeCNNError:
        """The error for a manifest that is at odds with itself, or with the model."""
        return EdgeCNNError(f"'{self.path / MANIFEST}' is damaged: {fault}. {_RESTORE}")

    def _read(self, name: str, tensor: Tensor) -> Array:
        return tensor.from_bytes(self.read(name))


def _missing(file: Path) -> EdgeCNNError:
    return EdgeCNNError(f"'{file}' is missing. {_RESTORE}")


def _changed(file: Path) -> EdgeCNNError:
    return EdgeCNNError(f"'{file}' is damaged: its hash is not the manifest's. {_RESTORE}")


def reference_files(manifest: Manifest) -> tuple[list[str], list[str]]:
    """For the inputs, and for the outputs."""
    more = (f"reference_input_{n}.bin" for n in range(1, len(manifest.inputs)))
    outputs = [f"reference_output_{n}.bin" for n in range(len(manifest.outputs))]
    return ["reference_input.bin", *more], outputs


def open_bundle(path: str | Path | Bundle) -> Bundle:
    """Read the manifest, check its values, and check every file against its hash."""
    folder = existing(Path(path), "bundle")
    bundle = Bundle(folder, manifest := read_manifest(folder))
    for fault in faults(manifest):
        raise bundle.damaged(fault)
    inputs, outputs = reference_files(manifest)
    for name in dict.fromkeys([*bundle.engine.files, *manifest.files, *inputs, *outputs]):
        if not {"", ".", ".."}.isdisjoint(name.split("/")):
            raise EdgeCNNError(f"The manifest of '{folder}' names '{name}', outside it. {_RESTORE}")
        file = folder / name
        if not os.path.isfile(file):
            raise _missing(file)
        if sha256(file) != manifest.files.get(name):
            raise _changed(file)
    if sum(name.startswith("reference_") for name in manifest.files) != len(inputs + outputs):
        raise bundle.damaged("its 'files' are for other 'outputs' or 'more_inputs'")
    for name, tensor in zip(inputs + outputs, manifest.inputs + manifest.outputs):
        size = math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize
        if (folder / name).stat().st_size != size:
            raise bundle.damaged(f"the 'shape' and 'dtype' of '{tensor.name}' do not fit {name}")
    bundle.engine.check_known_faults(bundle)
    return bundle


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    if not file.is_file():
        raise EdgeCNNError(
            f"'{folder}' is not a bundle: it has no {MANIFEST}. "
            "Give a folder that `edgecnn export` wrote."
        )
    if file.stat().st_size > _LARGEST_MANIFEST_MIB << 20:
        raise EdgeCNNError(
            f"'{file}' is damaged: it is over {_LARGEST_MANIFEST_MIB} MiB. {_RESTORE}"
        )
    try:
        document = json.loads(file.read_bytes())
        check_format(document, FORMAT, f"'{folder}' has bundle")
        manifest = from_json(Manifest, migrated(document))
    except (ValueError, OverflowError, RecursionError) as error:
        raise EdgeCNNError(f"'{file}' is damaged: {error}. {_RESTORE}") from error
    if manifest.target.runtime not in engines():
        raise EdgeCNNError(
            f"'{folder}' is for the runtime '{manifest.target.runtime}', which this edgecnn does "
            "not know. Upgrade edgecnn."
        )
    return manifest
