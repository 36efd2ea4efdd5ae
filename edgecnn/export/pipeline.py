"""The steps of an export, in order."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata
from pathlib import Path

import torch

from edgecnn.calibration import calibrate
from edgecnn.calibration.generated import generated_image
from edgecnn.calibration.simulate import simulator
from edgecnn.devices import Device
from edgecnn.evaluation.datasets import Sample
from edgecnn.export import describe
from edgecnn.export.convert import convert
from edgecnn.export.destination import check_replaceable, staged
from edgecnn.export.fields import find_fields
from edgecnn.export.header import HEADER, render_header
from edgecnn.export.images import Images, ImageSets, split_images
from edgecnn.export.passes.gains import scale_output
from edgecnn.export.source import Source
from edgecnn.export.targets import WRITERS
from edgecnn.export.targets.base import Plan, Writer, float_ends
from edgecnn.export.verify import Evidence, check_simplified, stacked, verify
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.progress import stage, track
from edgecnn.runtime.board.bundle import MANIFEST, REFERENCE_INPUT, REFERENCE_OUTPUT, Bundle
from edgecnn.runtime.board.engines import open_engine
from edgecnn.runtime.board.files import sha256
from edgecnn.runtime.board.manifest import FORMAT, Calibration, Layer, Manifest
from edgecnn.runtime.board.spec import Array, Tensor
from edgecnn.runtime.preprocess import preprocess

log = logging.getLogger(__name__)

_GENERATED = {"int8": 32, "fp16": 8, "fp32": 8}
_FOR_FIELDS = 8
_TOOLS = ("edgecnn", "torch", "onnx", "onnxruntime", "openvino", "ai-edge-litert")


@dataclass(frozen=True)
class Job:
    """An export's options, checked. Without a `folder`, the bundle is named after the model."""

    device: Device
    precision: str
    folder: Path | None = None
    calibration: Sequence[Sample] | None = None
    overrides: describe.Overrides = field(default_factory=describe.Overrides)


def run_export(open_source: Callable[[], Source], job: Job) -> Bundle:
    """Opens the source itself, so that it can let go of each copy of the weights in turn."""
    with stage("Loading the model"):
        source = open_source()
    folder = job.folder or _default_folder(source.name, job)
    check_replaceable(folder)
    writer = WRITERS[job.device.runtime](job.device, job.precision)
    graph = convert(source, writer)
    manifest = _describe(source, graph, job)
    images = split_images(job.calibration, manifest.preprocessing, _GENERATED[job.precision])
    expected = _outputs(source.run, images.held_out, "Running the source model")
    del source
    simplified = stacked(list(map(Executor(graph), images.held_out[:2])))
    check_simplified([output[:2] for output in expected], simplified, list(graph.outputs))

    outputs = _with_fields(graph, manifest, images.calibration, writer)
    plan = _plan(graph, writer, images)
    simulated = _outputs(_simulation(graph, plan, job.precision), images.held_out, "Simulating")
    simulated = [values * tensor.gains() for values, tensor in zip(simulated, outputs, strict=True)]
    with staged(folder) as partial:
        with stage("Writing the model"):
            written = writer.write(graph, plan, partial)
        manifest = replace(
            manifest,
            input=written.input,
            outputs=tuple(
                replace(stored, field_axis=found.field_axis, fields=found.fields)
                for stored, found in zip(written.outputs, outputs, strict=True)
            ),
            operators=written.operators,
            trtexec=written.trtexec,
            fp32_layers=plan.fp32_layers,
            layers=_layers(graph),
            calibration=_calibration(images) if job.precision == "int8" else None,
        )
        del graph, plan
        exported, runtime = _run_file(Bundle(partial, manifest), images.held_out)
        evidence = Evidence(expected, simulated, exported, runtime, images.held_out.generated)
        manifest = _seal(replace(manifest, verification=verify(manifest, evidence)), partial)
    _warn(manifest)
    return Bundle(folder, manifest)


def _default_folder(name: str, job: Job) -> Path:
    own = job.precision == job.device.precisions[0]
    return Path(f"{name}-{job.device.name}" + ("" if own else f"-{job.precision}"))


def _describe(source: Source, graph: Graph, job: Job) -> Manifest:
    user = job.overrides
    describe.check_shape(source.shape)
    labels = source.labels if user.labels is None else describe.read_labels(user.labels)
    head = source.head
    if head is None or user.head not in (None, head.kind):
        plain, _ = describe.choose_preprocessing(None, False, source.shape, describe.RAW, user)
        probe = preprocess(generated_image(0, plain.height, plain.width), plain)
        head = describe.choose_head(user.head, source.run(probe), labels)
    if labels is not None:
        describe.check_labels(labels, head)
    preprocessing, assumed = describe.choose_preprocessing(
        source.preprocessing, not source.assumed, source.shape, head, user
    )
    if source.head is None and user.head is None:
        assumed += ("head",)
    return Manifest(
        FORMAT,
        source.name,
        job.device.target,
        job.precision,
        source.weights,
        preprocessing,
        head,
        *float_ends(graph),
        assumed=assumed,
        tools={d.name: d.version for name in _TOOLS for d in metadata.distributions(name=name)},
        labels=labels,
    )


def _outputs(run: Callable[[Array], list[Array]], images: Images, description: str) -> list[Array]:
    return stacked([run(image) for image in track(images, description, len(images))])


def _with_fields(graph: Graph, manifest: Manifest, images: Images, writer: Writer) -> list[Tensor]:
    """The outputs with their fields. Where the outputs are int8, the graph gets the gains."""
    if manifest.head.kind not in ("raw", "yolov8"):
        return list(manifest.outputs)
    samples = _outputs(Executor(graph), images[:_FOR_FIELDS], "Looking at the outputs")
    outputs = []
    for tensor, values in zip(manifest.outputs, samples, strict=True):
        tensor = find_fields(tensor, values, manifest.head)
        if writer.integer_outputs and writer.precision == "int8":
            scale_output(graph, tensor.name, 1 / tensor.gains())
        else:
            tensor = replace(tensor, fields=tuple(replace(f, gain=1.0) for f in tensor.fields))
        outputs.append(tensor)
    return outputs


def _plan(graph: Graph, writer: Writer, images: ImageSets) -> Plan:
    plan = Plan(fp32_layers=writer.fp32_layers(graph, images.calibration[:32]))
    if writer.precision != "int8":
        return plan
    return replace(plan, quantisation=calibrate(graph, writer.scheme(graph), images.calibration))


def _simulation(graph: Graph, plan: Plan, precision: str) -> Executor:
    if precision != "fp16":
        return simulator(graph, plan.quantisation)
    full = {
        name for node in graph.nodes if node.output in plan.fp32_layers for name in node.outputs
    }

    def round_to_half(name: str, value: torch.Tensor) -> torch.Tensor:
        return value if name in full or name in graph.non_float else value.half().float()

    return Executor(graph, hook=round_to_half)


def _layers(graph: Graph) -> tuple[Layer, ...]:
    def kind(op: str, groups: int, inputs: int) -> str:
        return "DepthwiseConv" if op == "Conv" and groups > 1 and inputs == 1 else op

    return tuple(
        Layer(
            n.output,
            kind(n.op, n.attrs.get("group", 1), graph.shapes[n.inputs[1]][1]),
            graph.macs(n),
        )
        for n in graph.nodes
        if n.weighted
    )


def _calibration(images: ImageSets) -> Calibration:
    return Calibration(len(images.calibration), images.calibration.generated, images.sha256)


def _run_file(bundle: Bundle, images: Images) -> tuple[list[Array], str]:
    """The file's outputs and the runtime's name. The first image becomes the bundle's reference."""
    manifest = bundle.manifest
    with stage("Loading the exported model"):
        engine = open_engine(bundle, stand_in=True)
    runs = [engine.run(manifest.input.encode(x)) for x in track(images, "Verifying", len(images))]
    manifest.input.encode(images[0]).tofile(bundle.path / REFERENCE_INPUT)
    for index, output in enumerate(runs[0]):
        output.tofile(bundle.path / REFERENCE_OUTPUT.format(index))
    decoded = [[t.decode(x) for t, x in zip(manifest.outputs, run, strict=True)] for run in runs]
    return stacked(decoded), f"{engine.info.runtime} {engine.info.version} ({engine.info.device})"


def _seal(manifest: Manifest, folder: Path) -> Manifest:
    (folder / HEADER).write_text(render_header(manifest), "utf-8")
    manifest = replace(
        manifest, files={file.name: sha256(file) for file in sorted(folder.iterdir())}
    )
    document = json.dumps(asdict(manifest), indent=1, ensure_ascii=False, allow_nan=False)
    (folder / MANIFEST).write_text(document + "\n", "utf-8")
    return manifest


def _warn(manifest: Manifest) -> None:
    if manifest.weights.warning:
        log.warning("%s", manifest.weights.warning)
    if manifest.calibration and manifest.calibration.generated:
        log.warning(
            "Calibrated on generated images. Real ones are better: add --calib FOLDER, with a "
            "hundred or more like those that the model will see."
        )
    for warning in manifest.verification.warnings if manifest.verification else ():
        log.warning("%s", warning)
