"""Opening a bundle whose head fits its outputs, in a runtime that computes them rightly."""

import ctypes
import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np

from edgecnn.board.bundle import Bundle, open_bundle
from edgecnn.board.engine import Engine, open_engine
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.runtime.answers import Limits
from edgecnn.runtime.heads import c_head, head_of
from edgecnn.runtime.sdk import RUNNER


def checked_bundle(path: str | Path) -> Bundle:
    """As `open_bundle`, which knows no heads. The head is also tried on the reference outputs."""
    bundle = open_bundle(path)
    manifest, head = bundle.manifest, head_of(bundle.manifest.head)
    if not head.decodes:
        return bundle
    outputs, frame = manifest.sample_outputs, manifest.frame
    misfit = bundle.damaged("its 'head' does not fit its 'outputs'")
    try:
        if not head.fits(outputs.shapes):
            raise misfit
        if manifest.c_head not in (None, c_head(manifest)):
            raise bundle.damaged("its 'c_head' does not agree with its 'head' and 'outputs'")
        stored = [y[:1] if manifest.batch > 1 else y for y in bundle.reference()[1]]
        head.decoder(outputs, frame, manifest.labels)(stored, (1, 1), Limits(top=1))
    except EdgeCNNError as error:
        raise (misfit if error.__cause__ else error) from None
    except (ValueError, LookupError, ArithmeticError, TypeError) as error:
        raise misfit from error
    return bundle


def checked_engine(
    path: str | Path, threads: int | None, delegate: str | os.PathLike[str] | None = None
) -> Engine:
    """In its runtime or a stand-in, which has given the bundle's reference outputs."""
    engine = open_engine(checked_bundle(path).with_delegate(delegate), threads, stand_in=True)
    given, stored = engine.bundle.reference()
    check_outputs(engine.bundle, stored, engine.run(given))
    return engine


def check_outputs(bundle: Bundle, stored: list[Array], found: list[Array]) -> None:
    """By the C runner's own rule, so that Python and C open the same bundles."""
    if [y.nbytes for y in found] != [y.nbytes for y in stored]:
        raise bundle.damaged("its 'outputs' are not the model file's")
    runner = ctypes.CDLL(str(RUNNER))
    runner.edgecnn_model_error.restype = ctypes.c_char_p
    arrays = [np.ascontiguousarray(y) for y in (*stored, *found)]
    addresses = (ctypes.c_void_p * len(arrays))(*(y.ctypes.data for y in arrays))
    manifest = json.dumps(asdict(bundle.manifest)).encode()
    if runner.edgecnn_private_compare(bytes(bundle.path), manifest, addresses):
        raise EdgeCNNError(runner.edgecnn_model_error().decode(errors="replace"))
