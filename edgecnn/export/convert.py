"""From a source model to the graph that a target can run."""

from edgecnn.backends import WRITERS
from edgecnn.backends.base import Writer
from edgecnn.core.progress import stage
from edgecnn.devices import Device, load_devices
from edgecnn.frontend.importer import import_graph
from edgecnn.frontend.source import Source
from edgecnn.graph.build import rewrite
from edgecnn.graph.core import Graph
from edgecnn.graph.unsupported import refusal
from edgecnn.passes import affine, convolutions, shapes
from edgecnn.verification.structure import Structure, output_structures


def convert(source: Source, writer: Writer) -> Graph:
    """Raises an error that lists every operator that the target cannot take."""
    return convert_and_trace(source, writer)[0]


def convert_and_trace(source: Source, writer: Writer) -> tuple[Graph, list[Structure]]:
    """`convert`, and how the source model makes each of its outputs."""
    with stage("Converting to ONNX"):
        graph, objections = import_graph(source.to_onnx(), source.shape)
    others = [] if objections else _other_targets(graph, writer.device)
    structures = []
    if not objections:
        rewrite(
            graph,
            shapes.merge_moves,
            shapes.fold_pad,
            convolutions.matrices_as_groups,
            affine.fold_into_previous,
        )
        structures = output_structures(graph)
        writer.prepare(graph)
    if objections := [*objections, *writer.objections(graph)]:
        raise refusal(writer.device.name, objections, others)
    return graph, structures


def _other_targets(graph: Graph, device: Device) -> list[str]:
    devices = load_devices()
    candidates = (devices[name] for name in ("jetson", "intel", "onnx") if name != device.name)
    return [d.name for d in candidates if not WRITERS[d.runtime](d, "fp32").objections(graph)]
