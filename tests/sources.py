"""Exporting one torch model many times, while tracing it only once."""

from dataclasses import replace

import onnx_ir as ir

from edgecnn.board.spec import Tensor
from edgecnn.export.options import ExportOptions, Job
from edgecnn.export.pipeline import run_export
from edgecnn.export.source import model_source


def exporter(model, folder, shape=None, **described):
    """`model` is a LoadedModel. The result takes a target and a precision, and gives the bundle."""
    source = model_source(model, *[Tensor("input", shape)] * bool(shape))
    traced = ir.to_proto(source.to_onnx())
    source = replace(source, to_onnx=lambda: ir.from_proto(traced))

    def export(target, precision, effort="fast", **job):
        output = folder / f"{target}-{precision}-{effort}"
        options = ExportOptions(precision=precision, effort=effort, **described)
        return run_export(lambda: source, replace(Job.of(target, output, options), **job))

    return export
