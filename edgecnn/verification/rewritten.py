"""The rewritten float graph against the source. The simulation would share its faults."""

import numpy as np

from edgecnn.board.manifest import Manifest
from edgecnn.calibration.images import Images, run_all
from edgecnn.core.errors import option
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.verification.errors import VerificationError
from edgecnn.verification.sqnr import NEAR_TIES, Runs, compare

_PART_DB, _CHANNEL_DB = 40.0, 34.0
_IMAGES = 4


def check_source(manifest: Manifest, source: Runs) -> None:
    for tensor, values in zip(manifest.outputs, source, strict=True):
        if not np.isfinite(values).all():
            raise VerificationError(
                f"The source model's '{tensor.name}' is NaN or infinite. Check its weights, and "
                f"that {option('scale')}, {option('mean')} and {option('std')} are those that it "
                "was trained with."
            )


def check_rewritten(manifest: Manifest, source: Runs, graph: Graph, images: Images) -> None:
    """`source` are the outputs for `images`."""
    source = [values[:_IMAGES] for values in source]
    rewritten = run_all(Executor(graph), images[:_IMAGES], "Checking the conversion")
    makers = graph.producers()
    layers = {out: makers[n].layer if n in makers else "" for out, n in graph.outputs.items()}

    def failure(output: str, name: str, how: str) -> VerificationError:
        return VerificationError(
            f"'{name}', which '{layers[output] or output}' makes, differs from the source model's "
            f"before any rounding ({how}). If the model uses random numbers or keeps state between "
            "calls, remove that; otherwise this is a fault in the conversion, so please report it."
        )

    for tensor, expected, actual in zip(manifest.outputs, source, rewritten, strict=True):
        if expected.shape != actual.shape:
            raise failure(tensor.name, tensor.name, f"its shape is {list(actual.shape[1:])}")
    for [part] in compare(manifest, source, rewritten):
        if part.view.tensor.integer:
            if part.equal < 1 - NEAR_TIES:
                raise failure(part.view.tensor.name, part.view.name, f"{part.equal:.0%} is equal")
            continue
        findings = ((part.view.name, part.judged_db), part.worst_channel())
        for (name, decibels), least in zip(findings, (_PART_DB, _CHANNEL_DB), strict=True):
            if decibels < least:
                raise failure(part.view.tensor.name, name, f"{decibels:.1f} dB")
