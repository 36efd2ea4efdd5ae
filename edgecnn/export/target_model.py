"""A model on its way to a bundle, and writing it out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from edgecnn.backends.base import Backend, plain_ends
from edgecnn.board.bundle import MANIFEST, Bundle, reference_files
from edgecnn.board.engine import Engine
from edgecnn.board.manifest import Accuracy, Layer, Manifest, Regions, Verification
from edgecnn.board.spec import Tensor
from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.images import Images
from edgecnn.calibration.scheme import Plan, Quantisation
from edgecnn.core.arrays import Array, Feed, arrays_of
from edgecnn.core.files import files_in, sha256
from edgecnn.core.progress import stage
from edgecnn.export.destination import write_manifest
from edgecnn.export.header import HEADER, render_header
from edgecnn.export.options import ExportOptions
from edgecnn.graph.core import Graph, Node
from edgecnn.runtime.heads import RAW
from edgecnn.verification.offsets import Offsets

_FOR_OVERFLOW = 32


@dataclass(frozen=True)
class TargetModel:
    graph: Graph
    manifest: Manifest
    backend: Backend
    plan: Plan = field(default_factory=Plan)
    weight_scales: tuple[Array, ...] | None = None  # of a pre-quantised source
    offsets: Offsets = field(default_factory=Offsets)
    accuracy: Accuracy | None = None  # if the search for mixed precision has measured it
    why: str = ""  # for the user, if this is a second attempt
    calibrator: Calibrator | None = None  # if the choice of its form has needed one
    regions: Regions | None = None
    pixels: Tensor | None = None  # for its plan

    def may_use_float(self, options: ExportOptions) -> bool:
        """For its noisiest layers. A limit on accuracy allows that, unless the file would stop
        being fully integer."""
        if options.allow_float is not None:
            return options.allow_float
        return options.max_drop is not None and not self.backend.integer_outputs

    def planned(self, quantisation: Quantisation, images: Images) -> "TargetModel":
        return replace(
            self, plan=self.backend.plan(self.graph, quantisation, images[:_FOR_OVERFLOW])
        )

    def with_in_float(self, nodes: Sequence[Node], images: Images) -> "TargetModel":
        """Also without any Q/DQ pair that only those nodes read."""
        names, readers = {node.output for node in nodes}, self.graph.readers()
        marks = [node.output for node in self.graph.nodes if node.op == "Quantize"]
        if self.backend.integer_outputs:  # there a Quantize changes a scale, and is no Q/DQ pair
            marks = []
        idle = {mark for mark in marks if names.issuperset(n.output for n in readers[mark])}
        old = self.plan.quantisation
        quantisation = Quantisation(
            {name: grid for name, grid in old.tensors.items() if name not in idle},
            {name: layer for name, layer in old.layers.items() if name not in names},
            {name: axis for name, axis in old.dynamic.items() if name not in idle},
        )
        plan = self.backend.plan(self.graph, quantisation, images[:_FOR_OVERFLOW], nodes)
        return replace(self, plan=plan)

    def write(self, folder: Path) -> Bundle:
        """The model file alone, with a manifest in memory that says what it holds."""
        graph = self.graph
        with stage("Writing the model"):
            written = self.backend.write(graph, replace(self.plan, pixels=self.pixels), folder)
        outputs = tuple(
            replace(stored, channel_axis=found.channel_axis, parts=found.parts)
            for stored, found in zip(written.outputs, self.manifest.outputs, strict=True)
        )
        kinds = {n: "DepthwiseConv" if graph.is_depthwise(n) else n.op for n in graph.layers()}
        layers = tuple(Layer(node.output, kind, graph.macs(node)) for node, kind in kinds.items())
        first, *more = written.inputs
        manifest = replace(self.manifest, input=first, more_inputs=tuple(more), outputs=outputs)
        manifest = replace(
            manifest, operators=written.operators, trtexec=written.trtexec, layers=layers
        )
        manifest = replace(manifest, fallbacks=written.fallbacks, **written.facts)
        return Bundle(folder, replace(manifest, fp32_layers=self.plan.fp32_layers))

    def trial(self, scratch: Path, part: Graph | None = None, threads: int | None = None) -> Engine:
        """The file in its runtime, and nowhere on disk. `part` is a graph that ends earlier."""
        with TemporaryDirectory(dir=scratch) as folder:
            return open_written(self.backend, self.up_to(part).write(Path(folder)), threads)

    def up_to(self, part: Graph | None) -> "TargetModel":
        if part is None:
            return self
        manifest = replace(self.manifest, head=RAW, outputs=plain_ends(part)[1], source_outputs=())
        return replace(self, graph=part, manifest=manifest)


def open_written(backend: Backend, bundle: Bundle, threads: int | None = None) -> Engine:
    with stage("Loading the exported model"):
        return backend.open(bundle, threads)


def seal(
    backend: Backend, engine: Engine, feed: Feed, verification: Verification | None
) -> Manifest:
    """Writes the reference for `feed`, the header, and last the manifest with all hashes.

    Bundles go to customers, so `feed` is never one of the user's.
    """
    folder, manifest = engine.bundle.path, backend.finish(engine.bundle)
    reference, (inputs, outputs) = manifest.encode(feed), reference_files(manifest)
    for name, array in zip(
        (*inputs, *outputs), (*arrays_of(reference), *engine.run(reference)), strict=True
    ):
        array.tofile(folder / name)
    (folder / HEADER).write_text(render_header(manifest), "utf-8", "replace")
    manifest = backend.complete(Bundle(folder, manifest), folder / HEADER)
    files = {name: sha256(folder / name) for name in files_in(folder) if name != MANIFEST}
    return write_manifest(replace(manifest, verification=verification, files=files), folder)
