"""Rockchip's NPUs. Their toolkit compiles a Q/DQ graph, and keeps its scales."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from edgecnn.backends.base import Backend, Written, plain_ends
from edgecnn.backends.onnx import file as onnx_file
from edgecnn.backends.onnx.qdq import QdqWriter
from edgecnn.backends.rknn import passes
from edgecnn.backends.rknn.roundings import roundings_in
from edgecnn.backends.rknn.simulator import SOURCE, Simulator
from edgecnn.board.bundle import Bundle
from edgecnn.board.engine import Engine
from edgecnn.board.engines.rknn import CHIPS
from edgecnn.board.engines.rknn.toolkit import toolkit_python
from edgecnn.calibration.fake_quantisation import real_bias
from edgecnn.calibration.observers import observe, saturations
from edgecnn.calibration.prequantised import prequantised_form
from edgecnn.calibration.scheme import HALF_MAX, Affine, Form, IntegerLayer, Plan, Quantisation
from edgecnn.core.arrays import Array, Feed
from edgecnn.core.errors import UsageError
from edgecnn.graph.build import Builder
from edgecnn.graph.core import Graph, Node
from edgecnn.passes import Pass, accelerators, affine, convolutions, functions, shapes

_LAYERS = "layers.json"
_KERNEL = 15  # the widest for a dense layer that reads a feature map
_HEADROOM = 1.25  # for a nominal scale, which comes from few images


@dataclass(frozen=True)
class _Plan(Plan):
    nominal: Mapping[str, Affine] = field(default_factory=dict)


class RknnBackend(Backend):
    runtime, rounds_before_activations = "rknn", True

    @property
    def takes_pixels(self) -> bool:
        return True

    def check_tools(self) -> None:
        if self.device.npu not in CHIPS:
            raise UsageError(
                f"'{self.device.name}' needs an `npu` of {', '.join(CHIPS)}. Give its entry one of "
                "those as its `base`."
            )
        toolkit_python()

    def passes(self) -> Sequence[Pass]:
        return [
            functions.name_functions,  # and then spelled as the toolkit knows them
            functions.expand_fused,
            convolutions.plain_transposed,
            accelerators.narrow_maxima,
            accelerators.dense_as_convolution(_KERNEL),
            passes.focus_as_convolution,
            passes.levels_joined_as_maps,
            passes.functions_before_moves,
            affine.fold_into_previous,
            affine.fold_into_next,
            *([affine.as_depthwise, passes.means_in_stages] if self.precision.integer else []),
            shapes.merge_moves,
        ]

    def form(self, graph: Graph, prequantised: bool = False) -> Form:
        return prequantised_form(graph) if prequantised else Form(graph, roundings_in(graph).scheme)

    def plan(
        self,
        graph: Graph,
        quantisation: Quantisation,
        images: Sequence[Feed],
        in_float: Sequence[Node] = (),
    ) -> Plan:
        """A nominal scale covers its tensor all the same, in case a chip's table goes by it."""
        names = [x for x in roundings_in(graph).nominal if x in quantisation.layers]
        observed = observe(graph, dict.fromkeys(names, ()), images, "Calibrating")
        flat, nominal = saturations(graph, observed), {}
        for name, seen in observed.items():
            low, high = seen.within(*flat[name]).bounds if name in flat else seen.bounds
            nominal[name] = Affine.covering(low * _HEADROOM, high * _HEADROOM, "asymmetric")
        floats = sorted(node.output for node in in_float) if self.precision.integer else ()
        half = None if self.precision.integer else (0, HALF_MAX)
        return _Plan(quantisation, tuple(floats), half, True, nominal=nominal)

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        """model.onnx is for the workstation. `open` compiles a graph that has more pairs."""
        inputs, outputs = plain_ends(graph, plan.pixels)
        inputs = tuple(replace(x, channels_last=len(x.shape) == 4) for x in inputs)
        model = _Writer(*_with_pairs(graph, plan.quantisation, {})).write()
        onnx_file.save(onnx_file.to_bytes(model, inputs), folder)
        nominal = plan.nominal if isinstance(plan, _Plan) else {}
        shorter = graph.ending_at(passes.before_reshapes(graph))
        model = _Writer(*_with_pairs(shorter, plan.quantisation, nominal)).write()
        (folder / SOURCE).write_bytes(onnx_file.to_bytes(model))
        (folder / _LAYERS).write_text(json.dumps({n.output: n.layer for n in graph.nodes}))
        return Written(inputs, outputs, ())

    def open(self, bundle: Bundle, threads: int | None) -> Engine:
        layers = json.loads((bundle.path / _LAYERS).read_bytes())
        (bundle.path / _LAYERS).unlink()
        return Simulator(bundle, str(self.device.npu), layers)


def _with_pairs(
    graph: Graph, quantisation: Quantisation, nominal: Mapping[str, Affine]
) -> tuple[Graph, Quantisation]:
    """With a Quantize after each tensor that has a scale, unless it is the output of one."""
    b, scales = Builder(replace(graph, nodes=())), {**nominal, **quantisation.tensors}
    marks, tensors = dict[str, str](), dict(quantisation.tensors)

    def mark(names: Sequence[str]) -> None:
        for name in filter(scales.__contains__, names):
            marks[name] = b.add("Quantize", name)
            tensors[marks[name]] = scales[name]

    mark(graph.inputs)
    for node in graph.nodes:
        b.nodes.append(replace(node, inputs=[marks.get(x, x) for x in node.inputs]))
        b.layer = node.layer
        mark([] if node.op == "Quantize" else node.outputs)
    outputs = {public: marks.get(name, name) for public, name in graph.outputs.items()}
    layers = {
        node.output: replace(layer, bias=real_bias(layer, scales.get(node.inputs[0])))
        for node in graph.nodes
        if (layer := quantisation.layers.get(node.output))
    }
    return b.graph.ending_at(outputs), Quantisation(tensors, layers)


class _Writer(QdqWriter):
    def integers(self, layer: IntegerLayer) -> tuple[Array, int]:
        """The toolkit rounds weights anew, in steps of 128/127 of theirs, if their zero point is 0.
        With any other it keeps them."""
        return (layer.weight - 1, -1) if layer.weight.min() > -128 else (layer.weight, 0)


BACKEND = RknnBackend
