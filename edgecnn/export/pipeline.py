"""The steps of an export, in order."""

import ctypes
import gc
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from edgecnn.calibration.effort import EFFORTS
from edgecnn.calibration.scheme import Quantisation
from edgecnn.evaluation.scoring import prepare_evaluation
from edgecnn.export import numbers
from edgecnn.export.convert import convert_and_trace
from edgecnn.export.destination import check_replaceable, staged
from edgecnn.export.fields import apply_gains, with_fields
from edgecnn.export.gate import Judge, hold
from edgecnn.export.images import Images, ImageSets, run_all, split_images
from edgecnn.export.job import Gate, Job
from edgecnn.export.manifest import draft, seal, with_file
from edgecnn.export.simulation import simulation
from edgecnn.export.source import Source
from edgecnn.export.targets import WRITERS
from edgecnn.export.targets.base import Plan, Writer
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.progress import stage
from edgecnn.runtime.board.bundle import REFERENCE_INPUT, REFERENCE_OUTPUT, Bundle
from edgecnn.runtime.board.engines import open_engine
from edgecnn.runtime.board.engines.base import Engine
from edgecnn.runtime.board.manifest import Accuracy, Calibration, Manifest
from edgecnn.runtime.board.spec import Array
from edgecnn.verification.verdict import (
    ArithmeticMismatch,
    Evidence,
    check_simplified,
    inference,
    verify,
)

log = logging.getLogger(__name__)

_FOR_FIELDS = 8
_FOR_OVERFLOW = 32
_GENERATED_FOR_FLOAT = 8
_WORTH_COLLECTING = 16 << 20  # bytes of weights: a collection takes longer than a small export


def run_export(open_source: Callable[[], Source], job: Job) -> Bundle:
    """Opens the source itself, so that it can let go of each copy of the weights in turn."""
    writer = WRITERS[job.device.runtime](job.device, job.precision)
    try:
        return _export(open_source, job, writer)
    except ArithmeticMismatch:
        if not (fallback := writer.fallback()):
            raise
    log.warning("%s", fallback.reason)
    return _export(open_source, job, fallback.writer)


def _export(open_source: Callable[[], Source], job: Job, writer: Writer) -> Bundle:
    with stage("Loading the model"):
        source = open_source()
    folder = job.destination(source.name)
    check_replaceable(folder)
    graph, structures = convert_and_trace(source, writer)
    large = sum(array.nbytes for array in graph.constants.values()) > _WORTH_COLLECTING
    _give_back_memory(collect=large)
    manifest = draft(source, graph, structures, job)
    judge = _judge(job.gate, source, manifest) if job.gate else None
    generated = EFFORTS[job.effort].generated if job.precision == "int8" else _GENERATED_FOR_FLOAT
    images = split_images(job.calibration, manifest.preprocessing, generated)
    expected = run_all(source.run, images.held_out, "Running the source model")
    del source
    _give_back_memory(collect=large)
    simplified = run_all(Executor(graph), images.held_out[:2], "Checking the conversion")
    check_simplified([output[:2] for output in expected], simplified, list(graph.outputs))
    samples = run_all(Executor(graph), images.calibration[:_FOR_FIELDS], "Looking at the outputs")
    manifest = apply_gains(graph, with_fields(manifest, samples, structures), writer)
    del samples, structures

    with staged(folder) as partial:
        quantisation, accuracy = Quantisation({}, {}), None
        if job.precision == "int8":
            graph, quantisation, manifest, accuracy = _integers(
                graph, manifest, images, writer, job, judge, partial
            )
        _give_back_memory()
        plan = _plan(graph, quantisation, images, writer)
        simulated = run_all(simulation(graph, plan, job.precision), images.held_out, "Simulating")
        simulated = [y * t.gains() for y, t in zip(simulated, manifest.outputs, strict=True)]
        bundle = _write(graph, plan, manifest, writer, partial)
        del graph, plan, quantisation
        engine = _open(bundle)
        runtime = f"{engine.info.runtime} {engine.info.version} ({engine.info.device})"
        exported = _run_file(engine, images.held_out)
        evidence = Evidence(expected, simulated, exported, runtime, images.held_out.generated)
        verification = verify(bundle.manifest, evidence)
        if judge:
            accuracy = accuracy or judge.score(engine)
            if not judge.passes(accuracy):
                raise judge.failure(accuracy, "Use a higher --precision.")
        verification = replace(verification, accuracy=accuracy)
        manifest = seal(replace(bundle.manifest, verification=verification), partial)
    _warn(manifest)
    return Bundle(folder, manifest)


def _give_back_memory(collect: bool = False) -> None:
    """torch's exporter leaves the weights in reference cycles, and glibc keeps what is freed."""
    if collect:
        gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _judge(gate: Gate, source: Source, manifest: Manifest) -> Judge:
    described = (manifest.head, manifest.labels, manifest.preprocessing)
    evaluation = prepare_evaluation(gate.data, *described, gate.split)
    return Judge(gate, evaluation, evaluation.score(source.run, "Evaluating the source").value)


def _integers(
    graph: Graph,
    manifest: Manifest,
    images: ImageSets,
    writer: Writer,
    job: Job,
    judge: Judge | None,
    scratch: Path,
) -> tuple[Graph, Quantisation, Manifest, Accuracy | None]:
    """The graph is the calibrator's form of it. The accuracy is there if the gate measured it."""
    sample = images.calibration
    calibrator = numbers.calibrator(graph, manifest, sample, writer, EFFORTS[job.effort])
    graph, quantisation, accuracy, mixed = calibrator.graph, calibrator.quantise(), None, None

    def load(trial: Quantisation) -> Engine:
        with TemporaryDirectory(dir=scratch) as folder:
            return _open(
                _write(graph, _plan(graph, trial, images, writer), manifest, writer, Path(folder))
            )

    if judge and judge.gate.max_drop is not None:
        may_use_float = judge.gate.allow_float or not writer.integer_outputs
        outcome = hold(judge, calibrator, quantisation, load, may_use_float)
        quantisation, accuracy, mixed = outcome.quantisation, outcome.accuracy, outcome.mixed
    _give_back_memory()
    errors = numbers.layer_errors(graph, calibrator.sites(quantisation))
    record = Calibration(len(sample), sample.generated, images.sha256, job.effort, mixed, errors)
    return graph, quantisation, replace(manifest, calibration=record), accuracy


def _plan(graph: Graph, quantisation: Quantisation, images: ImageSets, writer: Writer) -> Plan:
    sample = images.calibration[:_FOR_OVERFLOW]
    return Plan(quantisation, writer.fp32_layers(graph, sample, quantisation.layers))


def _write(graph: Graph, plan: Plan, manifest: Manifest, writer: Writer, folder: Path) -> Bundle:
    with stage("Writing the model"):
        manifest = with_file(manifest, graph, writer.write(graph, plan, folder))
    return Bundle(folder, replace(manifest, fp32_layers=plan.fp32_layers))


def _open(bundle: Bundle) -> Engine:
    with stage("Loading the exported model"):
        return open_engine(bundle, stand_in=True)


def _run_file(engine: Engine, images: Images) -> list[Array]:
    """The file's float outputs. The first image becomes the bundle's reference."""
    folder, manifest = engine.bundle.path, engine.bundle.manifest
    reference = manifest.input.encode(images[0])
    reference.tofile(folder / REFERENCE_INPUT)
    for index, output in enumerate(engine.run(reference)):
        output.tofile(folder / REFERENCE_OUTPUT.format(index))
    return run_all(inference(engine), images, "Verifying")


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
