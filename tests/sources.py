"""Exporting one torch model many times, while tracing it only once."""

from dataclasses import replace

import onnx_ir as ir

from edgecnn.devices import find_device
from edgecnn.export.describe import Overrides
from edgecnn.export.job import Job
from edgecnn.export.pipeline import run_export
from edgecnn.frontend.torch_model import torch_source


def exporter(model, folder, shape=None, **overrides):
    """`model` is a LoadedModel. The result takes a target and a precision, and gives the bundle."""
    source = torch_source(model, shape)
    traced = ir.to_proto(source.to_onnx())
    source = replace(source, to_onnx=lambda: ir.from_proto(traced))

    def export(target, precision, effort="fast", **options):
        output = folder / f"{target}-{precision}-{effort}"
        job = Job(find_device(target), precision, output, effort=effort, **options)
        return run_export(lambda: source, replace(job, overrides=Overrides(**overrides)))

    return export
