"""The stages of an export, in order.

Each gives a new value, and changes none that it is given. What a stage does not return is freed, so
few copies of the weights exist at once.
"""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from edgecnn.backends import backend_for
from edgecnn.backends.base import Backend
from edgecnn.board.bundle import Bundle
from edgecnn.board.manifest import Accuracy, Manifest
from edgecnn.board.spec import Precision
from edgecnn.calibration.effort import EFFORTS
from edgecnn.calibration.images import Images, ImageSets, run_all, split_images
from edgecnn.core.errors import option
from edgecnn.core.memory import give_back_memory
from edgecnn.core.progress import stage
from edgecnn.export.advice import Advice
from edgecnn.export.checks import AccuracyCheck, Checks
from edgecnn.export.convert import Imported
from edgecnn.export.describe import describe
from edgecnn.export.destination import check_replaceable, staged
from edgecnn.export.memory_check import check_memory
from edgecnn.export.on_board import OnBoard
from edgecnn.export.options import Job
from edgecnn.export.outputs import with_outputs
from edgecnn.export.pixels import pixel_input
from edgecnn.export.preprocessing import with_pictures
from edgecnn.export.quantisation import quantised
from edgecnn.export.reference_input import candidates, plain
from edgecnn.export.regions import best_regions
from edgecnn.export.source import prepared
from edgecnn.export.speed import Baseline, SlowerThanFloat
from edgecnn.export.target_model import TargetModel, open_written, seal
from edgecnn.frontend.session import with_model
from edgecnn.frontend.source import Source
from edgecnn.graph.core import Graph
from edgecnn.remote.board import Board
from edgecnn.remote.opening import connected
from edgecnn.verification.board import best_reference
from edgecnn.verification.errors import ArithmeticMismatch
from edgecnn.verification.evidence import Reference, Simulated, simulate
from edgecnn.verification.parity import located, suspects
from edgecnn.verification.rewritten import check_rewritten, check_source
from edgecnn.verification.sqnr import Runs

log = logging.getLogger(__name__)

_GENERATED_FOR_FLOAT = 8
_WORTH_COLLECTING = 16 << 20  # bytes of weights: a collection takes longer than a small export
_WORTH_KEEPING = 128 << 20  # bytes of weights that may stay in memory beside the runtime's copy


def run_export(open_source: Callable[[], Source], job: Job) -> Bundle:
    """Opens the source itself, so that it can let go of it."""

    def opened() -> Source:
        with stage("Loading the model"):
            return prepared(open_source(), job.options)

    backend_for(job.device, job.precision).check_tools()
    if job.for_timing:
        return _unverified(*_converted(opened(), job)[:2], job)
    # The board comes first, so that a fault of the connection costs no time.
    with connected(job.host, job.device.runtime) if job.host else nullcontext() as board:
        try:
            return _export(opened, job, board)
        except SlowerThanFloat as finding:
            insisting = option("precision", job.precision)
            log.warning(
                f"%s. Exporting that instead. To keep the smaller file, give {insisting}.", finding
            )
        exact = replace(job.device, precisions=(Precision.FP32,))
        return _export(opened, replace(job, device=exact, precision=Precision.FP32), board)


def described(source: Source, job: Job) -> Manifest:
    """How the source sees a picture and what its outputs mean, as its export would have it."""
    imported = Imported.of(source, backend_for(job.device, job.precision))
    return describe(source, imported.for_target(), imported.structures, with_pictures(job, source))


def _export(opened: Callable[[], Source], job: Job, board: Board | None) -> Bundle:
    attempts, checks = _prepared(opened, job)
    give_back_memory(collect=attempts[0].graph.nbytes > _WORTH_COLLECTING)
    folder, images = job.destination(attempts[0].manifest.model), checks.reference.images
    while True:
        try:
            with staged(folder) as scratch:
                file = _written(
                    quantised(attempts.pop(0), images, job, checks, scratch), images, scratch, board
                )
                with checks.advice.given(file.bundle.manifest.calibration):
                    manifest = _verified(file, checks, board, locate=not attempts)
        except ArithmeticMismatch:
            if not attempts:
                raise
            log.warning("%s", attempts[0].why)
        else:
            _warn(manifest)
            return Bundle(folder, manifest)


def _converted(source: Source, job: Job) -> tuple[TargetModel, ImageSets, Baseline]:
    """The float graph for the target, with its description, and the images to work on."""
    check_replaceable(job.destination(source.name))
    job, backend = with_pictures(job, source), backend_for(job.device, job.precision)
    imported = Imported.of(source, backend)
    graph = imported.for_target()
    give_back_memory(collect=graph.nbytes > _WORTH_COLLECTING)
    check_memory(graph, job)

    manifest = describe(source, graph, imported.structures, job)
    effort = EFFORTS[job.options.effort]
    to_generate = effort.generated if job.precision.integer else _GENERATED_FOR_FLOAT
    images = split_images(
        job.arrays or job.calibration, source.inputs, manifest.preprocessing, to_generate
    )

    def on_backend(backend: Backend, graph: Graph | None = None) -> TargetModel:
        own = replace(imported, backend=backend)
        graph = graph or own.for_target()
        model = TargetModel(graph, manifest, backend, weight_scales=source.weight_scales)
        model = with_outputs(model, own, images.calibration)
        return replace(model, backend=backend.sized_for(model.graph, model.manifest))

    model = on_backend(backend, graph)
    model = best_regions(model, imported.graph, on_backend, images.calibration, job)
    if model.backend.takes_pixels and source.weight_scales is None and not job.arrays:
        model = replace(model, pixels=pixel_input(manifest))
    user, calibrates = job.options, source.weights.trained and source.weight_scales is None
    ours = user.precision is None and user.allow_float is not False and calibrates
    return model, images, Baseline(lambda: imported, manifest, job.device, ours)


def _prepared(opened: Callable[[], Source], job: Job) -> tuple[list[TargetModel], Checks]:
    """The models to try in turn, and what they are held to."""
    model, images, baseline = _converted(source := opened(), job)
    manifest, backend = model.manifest, model.backend
    if model.graph.nbytes > _WORTH_KEEPING:
        baseline = replace(baseline, imported=lambda: Imported.of(opened(), backend))
    timed = job.timed and Precision.FP32 in {*job.device.precisions} - {job.precision}
    accuracy_check = AccuracyCheck.of(source, manifest, job.options)

    def outputs_of(source: Source) -> Runs:
        return run_all(
            lambda feed: manifest.output_map.cut(source.run(feed)),
            images.checked,
            "Running the source model",
        )

    expected = outputs_of(source)
    unrounded = outputs_of(with_model(source, source.to_onnx())) if source.rounds else None
    check_source(manifest, expected)
    check_rewritten(manifest, unrounded or expected, model.graph, images.checked)
    reference = Reference(images, expected, opened, model.offsets, unrounded)
    advice = Advice.of(model, job, images.calibration)
    attempts = [model]
    if fallback := model.backend.fallback():
        attempts.append(replace(model, backend=fallback[0], why=fallback[1]))
    least = job.options.min_agreement
    return attempts, Checks(reference, accuracy_check, advice, least, baseline if timed else None)


@dataclass(frozen=True)
class _File:
    """A model file, and what its simulation gives for the checked and the `generated` inputs. The
    `model` is kept to find a fault with, unless it is very large."""

    bundle: Bundle
    backend: Backend
    simulated: Simulated
    generated: Images
    on_generated: Runs
    accuracy: Accuracy | None
    model: TargetModel | None


def _written(model: TargetModel, images: ImageSets, scratch: Path, board: Board | None) -> _File:
    give_back_memory()
    generated = candidates(model.graph, model.manifest, images.calibration)
    simulated = simulate(model.graph, model.plan, images.checked)
    on_generated = simulate(model.graph, model.plan, generated).outputs
    kept = model if board or model.graph.nbytes <= _WORTH_KEEPING else None
    bundle = model.write(scratch)
    return _File(bundle, model.backend, simulated, generated, on_generated, model.accuracy, kept)


def _verified(file: _File, checks: Checks, board: Board | None, locate: bool) -> Manifest:
    """Runs the file here and on any board, and completes its bundle."""
    engine, accuracy = open_written(file.backend, file.bundle), file.accuracy
    scratch = file.bundle.path
    try:
        verification = checks.verify(engine, file.simulated)
    except ArithmeticMismatch as error:
        if locate and file.model:
            raise _located(error, file.model, checks.reference.images.checked, scratch) from None
        raise
    if board and file.model:
        mended, verification = OnBoard(board, checks, scratch).passed(file.model)
        if mended is not file.model:
            engine, accuracy = open_written(mended.backend, mended.write(scratch)), None
    if checks.accuracy_check:
        checks.accuracy_check.check(accuracy := accuracy or checks.accuracy_check.score(engine))

    verification = replace(verification, accuracy=accuracy)
    if checks.baseline and not (board or engine.info.stand_in):
        verification = replace(verification, speed=checks.baseline.speed_here(engine.bundle))
    outputs = run_all(engine.run_real, file.generated, "Choosing the reference input")
    verified = replace(engine.bundle.manifest, verification=verification)
    feed = file.generated[best_reference(verified, outputs, file.on_generated)]
    return seal(file.backend, engine, feed, verification)


def _located(
    error: ArithmeticMismatch, model: TargetModel, images: Images, scratch: Path
) -> ArithmeticMismatch:
    nodes = suspects(
        error, model.graph, model.plan, images, lambda part: nullcontext(model.trial(scratch, part))
    )
    return located(error, nodes)


def _unverified(model: TargetModel, images: ImageSets, job: Job) -> Bundle:
    with staged(folder := job.destination(model.manifest.model)) as scratch:
        model = quantised(model, images, job, None, scratch)
        feed = plain(model.manifest, images.calibration)[0]
        engine = open_written(model.backend, model.write(scratch))
        manifest = seal(model.backend, engine, feed, None)
    return Bundle(folder, manifest)


def _warn(manifest: Manifest) -> None:
    if manifest.weights.warning:
        log.warning("%s", manifest.weights.warning)
    if manifest.calibration and manifest.calibration.generated and not manifest.preprocessing:
        log.warning(
            f"Calibrated on noise, so real samples may be clipped. Give {option('calib')} a "
            "hundred or more, in a .npy or .npz file."
        )
    elif manifest.calibration and manifest.calibration.generated:
        log.warning(
            "Calibrated on generated images. Real ones are better: add "
            f"{option('calib', 'FOLDER')}, with a hundred or more like those that the model will "
            "see."
        )
    for warning in manifest.verification.warnings if manifest.verification else ():
        log.warning("%s", warning)
