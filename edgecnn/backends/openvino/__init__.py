"""OpenVINO IR, converted by OpenVINO itself from our ONNX."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgecnn.backends.base import Backend, Written, plain_ends
from edgecnn.backends.onnx import file as onnx_file
from edgecnn.backends.onnx.dead_channels import without_dead_channels
from edgecnn.backends.onnx.qdq import QdqWriter, integer_layers, mark, skip_branches
from edgecnn.backends.openvino.passes import (
    dense_as_convolution,
    hard_sigmoid_as_clip,
    maximum_as_pool,
    shield_slices,
)
from edgecnn.board.agent.sensors import Sensors
from edgecnn.board.engines.openvino import OpenVinoEngine
from edgecnn.board.spec import Precision
from edgecnn.calibration.prequantised import prequantised_form
from edgecnn.calibration.scheme import HALF_MAX, HALF_TINY, Form, Plan, Quantisation, Scheme
from edgecnn.core.arrays import Feed
from edgecnn.core.errors import EdgeCNNError, require
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.operators.foreign import foreign_nodes
from edgecnn.graph.unsupported import Objection
from edgecnn.passes import Pass
from edgecnn.passes.convolutions import plain_transposed
from edgecnn.passes.functions import expand_fused

_WIDTH = 8  # of its kernels, in channels
# Opset 13's operators that OpenVINO's ONNX reader lacks.
_MISSING = ("Det", "MaxRoiPool", "NegativeLogLikelihoodLoss", "StringNormalizer", "TfIdfVectorizer")


class OpenVinoBackend(Backend):
    runtime = "openvino"

    @property
    def mixes_floats(self) -> bool:
        return self.device.device != "NPU"

    @property
    def takes_pixels(self) -> bool:
        return True

    def passes(self) -> Sequence[Pass]:
        if self.precision.integer:
            return [expand_fused, plain_transposed, maximum_as_pool]
        return [expand_fused]

    def objections(self, graph: Graph) -> list[Objection]:
        return [Objection(f.op, node.layer) for node, f in foreign_nodes(graph) if f.op in _MISSING]

    def form(self, graph: Graph, prequantised: bool = False) -> Form:
        if prequantised:
            return prequantised_form(graph, 63 if self.device.vnni is False else 127)
        skips, chosen = skip_branches(graph), integer_layers(graph)
        wanted = {node.inputs[0] for node in chosen} | set(skips.values())
        wanted |= {
            node.inputs[0]
            for node in graph.nodes
            if node.op == "ReduceMean" and node.attrs["axes"] == [2, 3]
        }
        # Round before a max-pool and not after it, so that the convolution ahead can write int8.
        for node in reversed(graph.nodes):
            if node.op == "MaxPool" and node.output in wanted:
                wanted.add(node.inputs[0])
        unsigned = graph.non_negative()
        layers = {node.output: self._limit(graph, node, unsigned) for node in chosen}
        paired = frozenset(
            n.output for n in chosen if self._is_paired(graph, n) and n.op != "ConvTranspose"
        )
        graph, marks = mark(graph, lambda node: wanted.intersection(node.inputs))
        groups = _shared_across_pools(graph, marks)
        return Form(graph, Scheme(groups, layers, "asymmetric", paired=paired))

    def _limit(self, graph: Graph, node: Node, unsigned: set[str]) -> int:
        """Without VNNI, x86 adds two 8×8-bit products in 16 bits, which 7-bit weights never exceed.

        Unless the entry says which CPU it is, calibration gives each `paired` layer as much of the
        eighth bit as its inputs allow. Where it does not measure them, a signed input costs the
        bit, since it is shifted to the middle of 0..255. One from a ReLU is seldom large twice.
        """
        if self.device.vnni is not None:
            return 127 if self.device.vnni else 63
        return 63 if self._is_paired(graph, node) and node.inputs[0] not in unsigned else 127

    def _is_paired(self, graph: Graph, node: Node) -> bool:
        """A depthwise kernel widens its products first."""
        unknown = self.device.vnni is None and self.device.device not in ("GPU", "NPU")
        return unknown and node.weighted and not graph.is_depthwise(node)

    def plan(
        self,
        graph: Graph,
        quantisation: Quantisation,
        images: Sequence[Feed],
        in_float: Sequence[Node] = (),
    ) -> Plan:
        """GPUs and NPUs compute in fp16 even between int8 layers. CPUs only store weights so."""
        stored = (HALF_TINY, HALF_MAX) if self.precision is Precision.FP16 else None
        half = self.device.device in ("GPU", "NPU") and self.precision is not Precision.FP32
        floats = sorted(node.output for node in in_float) if self.precision.integer else ()
        return Plan(quantisation, tuple(floats), stored, half)

    def fallback(self) -> tuple[Backend, str] | None:
        if not self.precision.integer or self.device.vnni is False or _runs_with_vnni():
            return None
        return (
            replace(self, device=replace(self.device, vnni=False)),
            "With 8-bit weights the file fails verification here, where OpenVINO runs without VNNI "
            "and int8 sums can saturate. Exporting again with 7-bit weights, which cannot. To "
            "keep all 8 bits for other hardware, export on a CPU with VNNI.",
        )

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        ov = require("openvino", "intel")
        inputs, outputs = plain_ends(graph, plan.pixels)
        # Calibration has fitted the weights of each pair of channels into 16 bits.
        calibrated = not any(node.attrs for node in graph.nodes if node.op == "Quantize")
        paired = calibrated and self.device.vnni is None and self.device.on_cpu
        spelled, quantisation = without_dead_channels(graph, plan.quantisation, _WIDTH, paired)
        spelled = shield_slices(hard_sigmoid_as_clip(spelled))
        if self.device.on_cpu and not self.device.vnni:
            spelled, quantisation = dense_as_convolution(spelled, quantisation)
        file = onnx_file.save(
            onnx_file.to_bytes(QdqWriter(spelled, quantisation).write(), inputs), folder
        )
        try:
            model = ov.convert_model(file)
        except Exception as error:  # OpenVINO's front ends raise types of their own
            raise EdgeCNNError(f"OpenVINO cannot convert this model: {error}") from error
        # OpenVINO names a last layer after its output, and its profile would then hide the layer.
        for port, name in zip(model.outputs, graph.outputs.values(), strict=True):
            port.get_node().input_value(0).get_node().set_friendly_name(name)
        ov.save_model(model, folder / "model.xml", compress_to_fp16=bool(plan.half_constants))
        del model
        file.unlink()
        return Written(inputs, outputs, OpenVinoEngine.read(folder / "model.xml").operators)


def _runs_with_vnni() -> bool:
    """On this machine. The variable holds OpenVINO's kernels to older instructions."""
    return bool(Sensors().machine()["vnni"]) and "ONEDNN_MAX_CPU_ISA" not in os.environ


def _shared_across_pools(graph: Graph, marks: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    """A max-pool copies rounded values, which a scale of its own would round a second time."""
    group_of = {name: [name] for name in marks}
    for node in graph.nodes:
        if node.op in ("MaxPool", "Quantize") and (group := group_of.get(node.inputs[0])):
            group.append(node.output)
            group_of[node.output] = group
    return tuple(dict.fromkeys(map(tuple, group_of.values())))


BACKEND = OpenVinoBackend
