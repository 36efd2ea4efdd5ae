"""Model files that other tools wrote, dressed as bundles so that they can be timed beside ours."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgecnn.board.bundle import MANIFEST, Bundle, reference_files
from edgecnn.board.engine import Contents, Engine, engines
from edgecnn.board.manifest import FORMAT, Manifest, Target
from edgecnn.board.spec import HeadSpec, Tensor, Weights, check_shape
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import EdgeCNNError, UsageError, option
from edgecnn.core.files import existing, in_utf8, sha256
from edgecnn.runtime.opening import checked_bundle


@dataclass(frozen=True)
class Wrapped(Bundle):
    """A copy of `file`, with a made-up input. Nobody knows what its outputs should be."""

    file: Path = Path()

    def __str__(self) -> str:
        return str(self.file)


def engine_for(path: Path) -> type[Engine] | None:
    """The runtime that opens this file as it is. None for a folder or an unknown kind."""
    direct = (
        engine
        for engine in engines().values()
        if engine.processor == "CPU" and not (engine.firmware or path.is_dir())
    )
    return next((e for e in direct if Path(e.files[0]).suffix == path.suffix.lower()), None)


def read_file(file: Path, engine: type[Engine]) -> Contents:
    existing(file, "model file")
    try:
        return engine.read(in_utf8(file))
    except EdgeCNNError:
        raise
    except Exception as error:  # the runtimes and protobuf share no base
        reason = str(error).strip().splitlines() or [type(error).__name__]
        raise EdgeCNNError(
            f"'{file}' cannot be read as a model for {engine.runtime}: {reason[-1].rstrip('.')}. "
            "Copy it or export it again."
        ) from error


@contextmanager
def as_bundles(paths: Sequence[str], shapes: Mapping[str, Shape]) -> Iterator[list[Bundle]]:
    """Each path is a bundle or a model file. `shapes` fill in what the files leave open."""
    with TemporaryDirectory() as scratch:
        yield [
            _wrapped(path, engine, shapes, Path(scratch, str(number), path.name))
            if (engine := engine_for(path))
            else checked_bundle(path)
            for number, path in enumerate(map(Path, paths))
        ]


def _wrapped(file: Path, engine: type[Engine], shapes: Mapping[str, Shape], folder: Path) -> Bundle:
    contents = read_file(file, engine)
    if not (inputs := [_sized(tensor, shapes, file) for tensor in contents.inputs]):
        raise EdgeCNNError(f"'{file}' takes no input, so there is nothing to time.")
    manifest = Manifest(
        FORMAT,
        file.stem,
        Target(engine.extra, engine.runtime),
        contents.precision,
        Weights(file.name),
        preprocessing=None,
        head=HeadSpec("raw"),
        input=inputs[0],
        outputs=(),
        more_inputs=tuple(inputs[1:]),
    )
    folder.mkdir(parents=True)
    for name, source in {**contents.beside, engine.files[0]: file}.items():
        shutil.copyfile(source, folder / name)
    for name, tensor in zip(reference_files(manifest)[0], inputs, strict=True):
        _noise(tensor).tofile(folder / name)
    manifest = replace(manifest, files={each.name: sha256(each) for each in folder.iterdir()})
    (folder / MANIFEST).write_text(json.dumps(asdict(manifest)))
    return Wrapped(folder, manifest, file=file)


def _sized(tensor: Tensor, shapes: Mapping[str, Shape], file: Path) -> Tensor:
    """An open first axis is the batch, and is 1 unless the user says otherwise."""
    own = tensor.shape
    shape = (*map(abs, own[:1]), *own[1:])
    if -1 in own:
        shape = shapes.get(tensor.name) or shapes.get("") or shape
    agrees = len(shape) == len(own) and all(a in (b, -1) for a, b in zip(own, shape, strict=True))
    if -1 in shape or not agrees:
        sizes = ",".join(str(size) if size >= 0 else "N" for size in own)
        raise UsageError(
            f"'{file}' leaves the size of '{tensor.name}' open. Add "
            f"{option('input_shape', f'{tensor.name}={sizes}')}, with a number for each N."
        )
    check_shape(shape)
    return replace(tensor, shape=shape)


def _noise(tensor: Tensor) -> Array:
    """Wider integers are likely to be indices or sizes, for which 1 is safest."""
    random, dtype = np.random.default_rng(0), np.dtype(tensor.dtype)
    if dtype.kind == "f":
        return random.random(tensor.shape, np.float32).astype(dtype)
    if dtype.name in ("int8", "uint8"):
        return random.integers(0, 256, tensor.shape, np.uint8).view(dtype)
    return np.ones(tensor.shape, dtype)
