"""The steps of an export, in order."""

import ctypes
import gc
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgecnn.backends import WRITERS
from edgecnn.backends.base import Plan, Writer, float_ends
from edgecnn.board.bundle import Bundle
from edgecnn.board.engine import Engine, open_engine
from edgecnn.board.manifest import Accuracy, Calibration, Manifest
from edgecnn.calibration.effort import EFFORTS
from edgecnn.calibration.images import Images, ImageSets, run_all, split_images
from edgecnn.calibration.scheme import Quantisation
from edgecnn.core.arrays import Array
from edgecnn.core.options import option
from edgecnn.core.progress import stage
from edgecnn.evaluation.scoring import prepare_evaluation
from edgecnn.export import numbers
from edgecnn.export.convert import convert_and_trace
from edgecnn.export.describe import RAW
from edgecnn.export.destination import check_replaceable, staged
from edgecnn.export.evidence import more_outputs, write_reference
from edgecnn.export.fields import apply_gains, with_fields
from edgecnn.export.gate import Judge, hold
from edgecnn.export.job import Gate, Job
from edgecnn.export.manifest import draft, seal, with_file
from edgecnn.frontend.source import Source
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.verification.board import most_telling
from edgecnn.verification.errors import ArithmeticMismatch
from edgecnn.verification.locate import located
from edgecnn.verification.rewritten import check_rewritten, check_source
from edgecnn.verification.simulation import Simulation, computes_in_half
from edgecnn.verification.structure import Structure
from edgecnn.verification.verdict import Evidence, verify

log = logging.getLogger(__name__)

_FOR_FIELDS = 8
_FOR_OVERFLOW = 32
_FOR_REWRITES = 4
_GENERATED_FOR_FLOAT = 8
_WORTH_COLLECTING = 16 << 20  # bytes of weights: a collection takes longer than a small export
_WORTH_KEEPING = 128 << 20  # bytes of weights that may stay in memory beside the runtime's copy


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
    large = _bytes(graph) > _WORTH_COLLECTING
    _give_back_memory(collect=large)
    manifest = draft(source, graph, structures, job)
    judge = _judge(job.gate, source, manifest) if job.gate else None
    generated = EFFORTS[job.effort].generated if job.precision == "int8" else _GENERATED_FOR_FLOAT
    images = split_images(job.calibration, manifest.preprocessing, generated)
    checked = images.checked
    expected = run_all(source.run, checked, "Running the source model")
    del source
    _give_back_memory(collect=large)
    manifest = _check_graph(graph, manifest, structures, images, expected)
    manifest = apply_gains(graph, manifest, writer)
    del structures

    with staged(folder) as partial:
        quantisation, accuracy = Quantisation({}, {}), None
        if job.precision == "int8":
            graph, quantisation, manifest, accuracy = _integers(
                graph, manifest, images, writer, job, judge, partial
            )
        _give_back_memory()
        plan = _plan(graph, quantisation, images, writer)
        simulation = Simulation(graph, plan, writer)
        simulated = run_all(simulation, checked, "Simulating")
        simulated = [y * t.gains() for y, t in zip(simulated, manifest.outputs, strict=True)]
        overflows = tuple(simulation.overflows)
        del simulation
        bundle = _write(graph, plan, manifest, writer, partial)
        locate = _locator(graph, plan, manifest, writer, checked, partial)
        del graph, plan, quantisation
        engine = _open(bundle)
        exported = run_all(engine.infer, checked, "Verifying")
        evidence = Evidence(
            expected,
            simulated,
            exported,
            f"{engine.info.runtime} {engine.info.version} ({engine.info.device})",
            checked.generated,
            images.borrowed,
            lambda: more_outputs(open_source, (checked[0], expected[0][0]), engine, images.spare),
            engine.info.stand_in and computes_in_half(writer),
            overflows,
        )
        try:
            verification = verify(bundle.manifest, evidence, job.min_agreement)
        except ArithmeticMismatch as error:
            raise locate(error) from None
        held_out = [output[: evidence.held_out] for output in exported]
        write_reference(engine, checked[most_telling(bundle.manifest, held_out)])
        if judge:
            accuracy = accuracy or judge.score(engine)
            if not judge.passes(accuracy):
                raise judge.failure(accuracy, (f"Use a higher {option('precision')}."))
        verification = replace(verification, accuracy=accuracy)
        manifest = seal(replace(bundle.manifest, verification=verification), partial)
    _warn(manifest)
    return Bundle(folder, manifest)


def _check_graph(
    graph: Graph,
    manifest: Manifest,
    structures: list[Structure],
    images: ImageSets,
    expected: list[Array],
) -> Manifest:
    """Finds the outputs' fields and parts, and holds the rewritten graph to the source in each."""
    check_source(manifest, expected)
    samples = run_all(Executor(graph), images.calibration[:_FOR_FIELDS], "Looking at the outputs")
    rewritten = run_all(Executor(graph), images.checked[:_FOR_REWRITES], "Checking the conversion")
    makers = graph.producers()
    layers = {out: makers[n].layer if n in makers else "" for out, n in graph.outputs.items()}
    if all(np.isfinite(values).all() for values in samples):
        manifest = with_fields(manifest, samples, structures)
    check_rewritten(manifest, [y[:_FOR_REWRITES] for y in expected], rewritten, layers)
    check_source(manifest, samples)
    return manifest


def _bytes(graph: Graph) -> int:
    return sum(array.nbytes for array in graph.constants.values())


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


def _locator(
    graph: Graph, plan: Plan, manifest: Manifest, writer: Writer, images: Images, scratch: Path
) -> Callable[[ArithmeticMismatch], ArithmeticMismatch]:
    """Adds the faulty layers to an error, unless a retry follows or the graph is too big."""
    if writer.fallback() or _bytes(graph) > _WORTH_KEEPING:
        return lambda error: error

    def load(part: Graph) -> Engine:
        described = replace(manifest, head=RAW, outputs=float_ends(part)[1])
        with TemporaryDirectory(dir=scratch) as folder:
            return _open(_write(part, plan, described, writer, Path(folder)))

    return lambda error: located(error, graph, plan, writer, images, load)


def _warn(manifest: Manifest) -> None:
    if manifest.weights.warning:
        log.warning("%s", manifest.weights.warning)
    if manifest.calibration and manifest.calibration.generated:
        log.warning(
            "Calibrated on generated images. Real ones are better: add "
            f"{option('calib', 'FOLDER')}, with a hundred or more like those that the model will "
            "see."
        )
    for warning in manifest.verification.warnings if manifest.verification else ():
        log.warning("%s", warning)
