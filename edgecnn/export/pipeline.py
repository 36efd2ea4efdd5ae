"""The stages of an export, in order. Each gives a new value, and changes none that it is given."""

import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from edgecnn.backends import backend_for
from edgecnn.board.bundle import Bundle
from edgecnn.board.engine import Engine
from edgecnn.board.manifest import Accuracy, Manifest, Verification
from edgecnn.calibration.effort import EFFORTS
from edgecnn.calibration.images import Images, ImageSets, run_all, split_images
from edgecnn.calibration.scheme import Quantisation
from edgecnn.core.errors import option
from edgecnn.core.memory import give_back_memory
from edgecnn.core.progress import stage
from edgecnn.export.advice import Advice
from edgecnn.export.cells import giving_cell_boxes, with_cell_boxes
from edgecnn.export.convert import convert
from edgecnn.export.describe import describe
from edgecnn.export.destination import check_replaceable, staged
from edgecnn.export.draft import Draft, open_written, seal
from edgecnn.export.fields import with_fields, with_gains
from edgecnn.export.gate import Judge
from edgecnn.export.numbers import calibrated
from edgecnn.export.on_board import Trials
from edgecnn.export.options import Job, Options
from edgecnn.export.preprocessing import with_pictures
from edgecnn.export.reference_input import candidates, plain
from edgecnn.export.room import check_memory
from edgecnn.export.source import prepared
from edgecnn.frontend.source import Source
from edgecnn.graph.core import Node
from edgecnn.remote.board import Board
from edgecnn.remote.opening import connected
from edgecnn.verification.board import most_telling
from edgecnn.verification.errors import ArithmeticMismatch
from edgecnn.verification.evidence import Reference
from edgecnn.verification.locate import located, suspects
from edgecnn.verification.rewritten import check_rewritten, check_source
from edgecnn.verification.simulation import Simulated, simulate
from edgecnn.verification.verdict import verify

log = logging.getLogger(__name__)

_GENERATED_FOR_FLOAT = 8
_WORTH_COLLECTING = 16 << 20  # bytes of weights: a collection takes longer than a small export
_WORTH_KEEPING = 128 << 20  # bytes of weights that may stay in memory beside the runtime's copy


def run_export(open_source: Callable[[], Source], job: Job) -> Bundle:
    """Opens the source itself, so that it can let go of each copy of the weights in turn."""
    if job.host is None:
        return _export(open_source, job, None)
    with connected(job.host, job.device.runtime) as board:  # first, so that a fault costs no time
        return _export(open_source, job, board)


def _export(open_source: Callable[[], Source], job: Job, board: Board | None) -> Bundle:

    def opened() -> Source:
        return prepared(open_source(), job.options.head)

    with stage("Loading the model"):
        source = opened()
    folder, backend = job.destination(source.name), backend_for(job.device, job.precision)
    check_replaceable(folder)
    job = with_pictures(job, source)
    graph, structures = convert(source, backend, job.without)
    large = graph.nbytes > _WORTH_COLLECTING
    give_back_memory(collect=large)
    check_memory(graph, job)

    draft = Draft(graph, describe(source, graph, structures, job), backend, steps=source.steps)
    draft = with_cell_boxes(draft)
    draft = replace(draft, backend=backend.serving(draft.manifest))
    draft.backend.check_room(draft.graph)
    manifest = draft.manifest
    judge = Judge.of(source, manifest, job.options)
    effort = EFFORTS[job.options.effort]
    to_generate = effort.generated if job.precision.integer else _GENERATED_FOR_FLOAT
    images = split_images(
        job.arrays or job.calibration, source.inputs, manifest.preprocessing, to_generate
    )
    if job.for_timing:
        return _unverified(
            with_gains(with_fields(draft, images.calibration, structures)), images, job
        )
    source = giving_cell_boxes(source, manifest)
    expected = run_all(source.run, images.checked, "Running the source model")
    del source, graph
    give_back_memory(collect=large)

    check_source(manifest, expected)
    draft = with_fields(draft, images.calibration, structures)
    check_rewritten(draft.manifest, expected, draft.graph, images.checked)
    reference = Reference(
        images, expected, lambda: giving_cell_boxes(opened(), manifest), draft.offsets
    )
    drafts, fallback = [with_gains(draft)], backend.fallback()
    del draft, structures

    if fallback:
        drafts.append(replace(drafts[0], backend=fallback[0]))
        with suppress(ArithmeticMismatch):
            return _finish(drafts, reference, judge, job, folder, board)
        log.warning("%s", fallback[1])
    return _finish(drafts, reference, judge, job, folder, board)


def described(source: Source, job: Job) -> Manifest:
    """How the source sees a picture and what its outputs mean, as its export would have it."""
    graph, structures = convert(source, backend_for(job.device, job.precision), job.without)
    return describe(source, graph, structures, with_pictures(job, source))


def _unverified(draft: Draft, images: ImageSets, job: Job) -> Bundle:
    with staged(folder := job.destination(draft.manifest.model)) as scratch:
        draft, _ = _with_numbers(draft, images, job.options, None, lambda engine: None, scratch)
        feed = plain(draft.manifest, images.calibration)[0]
        manifest = seal(draft.backend, open_written(draft.write(scratch)), feed, None)
    return Bundle(folder, manifest)


def _with_numbers(
    draft: Draft,
    images: ImageSets,
    options: Options,
    judge: Judge | None,
    check: Callable[[Engine], object],
    scratch: Path,
) -> tuple[Draft, Accuracy | None]:
    if draft.manifest.precision.integer:
        return calibrated(draft, images, options, judge, check, scratch)
    return draft.planned(Quantisation(), images.calibration), None


def _finish(
    drafts: list[Draft],
    reference: Reference,
    judge: Judge | None,
    job: Job,
    folder: Path,
    board: Board | None,
) -> Bundle:
    """Takes the first of `drafts` out of the list, so that its weights can be freed."""
    images, backend, options = reference.images, drafts[0].backend, job.options
    advice = Advice.of(drafts[0], job, images.calibration)

    def check(engine: Engine, simulated: Simulated | None = None) -> Verification:
        evidence = reference.evidence(simulated, engine, thorough=job.precision.integer)
        return verify(engine.bundle.manifest, evidence, options.min_agreement, advice.on_noise)

    with staged(folder) as scratch, advice.given():
        draft, accuracy = _with_numbers(drafts.pop(0), images, options, judge, check, scratch)
        advice.calibration = draft.manifest.calibration
        give_back_memory()
        generated = candidates(draft.graph, draft.manifest, images.calibration)
        simulated, on_generated = (
            simulate(draft.graph, draft.plan, each, draft.manifest.outputs)
            for each in (images.checked, generated)
        )
        bundle = draft.write(scratch)
        kept = draft if board or draft.graph.nbytes <= _WORTH_KEEPING else None
        del draft

        engine = open_written(bundle)
        try:
            verification = check(engine, simulated)
        except ArithmeticMismatch as error:
            if kept is None or drafts:
                raise
            raise located(error, _suspects(error, kept, images.checked, scratch)) from None
        if board and kept:
            trials = Trials(board, reference, options.min_agreement, advice.on_noise, scratch)
            mended, verification = trials.passed(kept)
            if mended is not kept:
                del engine
                engine, accuracy = open_written(mended.write(scratch)), None
        if judge:
            judge.check(accuracy := accuracy or judge.score(engine))

        verification = replace(verification, accuracy=accuracy)
        verified = replace(engine.bundle.manifest, verification=verification)
        outputs = run_all(engine.infer, generated, "Choosing the reference input")
        feed = generated[most_telling(verified, outputs, on_generated.outputs)]
        manifest = seal(backend, engine, feed, verification)
    _warn(manifest, verification)
    return Bundle(folder, manifest)


def _suspects(error: ArithmeticMismatch, draft: Draft, images: Images, scratch: Path) -> list[Node]:
    graph, plan = draft.graph, draft.plan
    return suspects(
        error, graph, plan, images, lambda part: nullcontext(draft.trial(scratch, part))
    )


def _warn(manifest: Manifest, verification: Verification) -> None:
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
    for warning in verification.warnings:
        log.warning("%s", warning)
