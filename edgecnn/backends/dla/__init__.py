"""A Jetson's DLA. It takes no Q/DQ, so int8 is a float graph with a file of scales beside it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgecnn.backends.base import Backend, Written
from edgecnn.backends.dla import passes
from edgecnn.backends.dla.limits import KERNEL, obstacle
from edgecnn.backends.onnx.qdq import QdqWriter, integer_layers
from edgecnn.backends.tensorrt.file import TensorRtFile
from edgecnn.board.manifest import DLA, Fallback, count_operators
from edgecnn.board.scales import SCALES, as_cache
from edgecnn.calibration.fake_quantisation import real_layer
from edgecnn.calibration.scheme import Form, Plan, Quantisation, Scheme
from edgecnn.core.arrays import Feed
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.unsupported import Objection
from edgecnn.passes import Pass, accelerators, affine, convolutions, functions, shapes
from edgecnn.passes.roundings import symmetric_roundings


class DlaBackend(Backend):
    runtime, processor, rounds_before_activations = "tensorrt", DLA, True

    @property
    def _file(self) -> TensorRtFile:
        return TensorRtFile(self.device, self.precision)

    def objections(self, graph: Graph) -> list[Objection]:
        return self._file.objections(graph)

    def passes(self) -> Sequence[Pass]:
        return [
            functions.expand_fused,
            convolutions.plain_transposed,
            passes.cropped_afterwards,
            passes.reductions_as_pools,
            accelerators.narrow_maxima,
            passes.plain_functions,
            accelerators.dense_as_convolution(KERNEL),
            shapes.merge_moves,
            affine.fold_into_previous,
        ]

    def form(self, graph: Graph, prequantised: bool = False) -> Form:
        """The DLA rounds every tensor between its layers, except ahead of a ReLU."""
        graph = symmetric_roundings(graph) if prequantised else graph
        nodes, fused = self._in_int8(graph), _fusions(graph)
        fused = {n.output: fused[n.output] for n in nodes if n.output in fused}
        groups: dict[str, list[str]] = {}
        for node in nodes:
            names = [x for x in (*graph.activations(node), node.output) if x not in fused]
            for name in names:
                groups.setdefault(name, [name])
            if node.moves or node.op == "MaxPool":
                merged = [*dict.fromkeys(x for name in names for x in groups[name])]
                groups |= dict.fromkeys(merged, merged)
        layers = {node.output: 127 for node in nodes if node.weighted}
        scheme = Scheme(tuple(dict.fromkeys(map(tuple, groups.values()))), layers, "symmetric")
        return Form(graph, replace(scheme, fused=fused))

    def _in_int8(self, graph: Graph) -> list[Node]:
        """The last layers stay in fp16 with all that follows them: an answer needs finer steps."""
        able = {node for node in graph.nodes if not obstacle(graph, node, self._file.version)}
        read, layers = set[str](), set(integer_layers(graph))
        for node in reversed(graph.nodes):
            if (node in layers and node in able) or read.intersection(node.outputs):
                read.update(graph.activations(node))
        chosen = (node for node in graph.nodes if node in able and node.output in read)
        return [n for n in chosen if graph.exact.isdisjoint([*n.inputs, n.output])]

    def plan(
        self,
        graph: Graph,
        quantisation: Quantisation,
        images: Sequence[Feed],
        in_float: Sequence[Node] = (),
    ) -> Plan:
        """TensorRT runs any layer in int8 that has scales on both sides, unless it is pinned."""
        scales = _scales(graph, quantisation)
        floats = (node for node in graph.layers() if node.output not in quantisation.layers)
        between = [node for node in floats if scales.keys() >= {node.inputs[0], node.output}]
        return self._file.plan(graph, quantisation, images, [*in_float, *between])

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        writer = QdqWriter(_on_grids(graph, plan.quantisation), Quantisation(), plan.fp32_layers)
        written = self._file.write(graph, plan, writer, folder)
        scales = _scales(graph, plan.quantisation)
        if self.precision.integer:
            (folder / SCALES).write_bytes(as_cache(scales, str(self.device.version)))
        reasons, operators = dict[Fallback, None](), []
        for node in (node for node in graph.nodes if node.op != "Quantize"):
            pinned = node.output in plan.fp32_layers
            whole = scales.keys() >= {*graph.activations(node), node.output}
            operators.append((node.op, "fp32" if pinned else "int8" if whole else "fp16"))
            reason = "it stays in fp32" if pinned else obstacle(graph, node, self._file.version)
            if reason and node.op != "Reshape":  # which moves nothing
                reasons[Fallback(node.layer, reason)] = None
        return replace(written, operators=count_operators(operators), fallbacks=tuple(reasons))


def _on_grids(graph: Graph, quantisation: Quantisation) -> Graph:
    """The weights are floats that lie on their int8 grids already."""
    for node in graph.layers():
        if layer := quantisation.layers.get(node.output):
            real = zip(node.inputs[1:], real_layer(node, layer, None), strict=True)
            graph = graph.with_constants(dict(real))
    return graph


def _fusions(graph: Graph) -> dict[str, str]:
    """The ReLU's output, for each tensor that only a ReLU reads."""
    sole, producers = graph.sole_readers(), graph.producers()
    return {
        name: node.output
        for name, node in sole.items()
        if name in producers and (producers[name].weighted or producers[name].op == "Add")
        if node.op == "Relu"
        or (node.op == "Clip" and node.attrs["min"] == 0 and 1 <= node.attrs["max"] <= 127)
    }


def _scales(graph: Graph, quantisation: Quantisation) -> dict[str, float]:
    """A tensor ahead of a ReLU needs one too. With the ReLU's, it loses only what that would."""
    scales = {name: grid.scale for name, grid in quantisation.tensors.items()}
    ahead = {name: scales[after] for name, after in _fusions(graph).items() if after in scales}
    names = {*graph.inputs, *graph.producers()}
    return {name: scale for name, scale in (ahead | scales).items() if name in names}


BACKEND = DlaBackend
