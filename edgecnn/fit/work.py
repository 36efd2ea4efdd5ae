"""Doing one task, in a process of its own: `python -m edgecnn.fit.work FOLDER`.

The task is a line of JSON on stdin, and the end of stdin means that nobody waits for it any more.
"""

import gc
import hashlib
import json
import logging
import os
import resource
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from edgecnn.board.engine import open_engine
from edgecnn.board.manifest import Manifest
from edgecnn.calibration.images import generated_feed
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, TooLarge, UsageError, as_flag, option, spelling
from edgecnn.evaluation import evaluation_for
from edgecnn.export.options import Job, Options
from edgecnn.export.pipeline import described, run_export
from edgecnn.export.source import open_source, prepared
from edgecnn.fit.agreement import Version, agreement
from edgecnn.fit.tasks import BUNDLE, FACTS, Facts, Kind, Task
from edgecnn.fit.turns import turn
from edgecnn.frontend.source import Source
from edgecnn.runtime.heads import head_of

_ROUGH_IMAGES = 4


def perform(task: Task, folder: Path) -> Facts:
    job = Job.of(task.target, folder / BUNDLE, Options(**task.options))
    if task.kind == Kind.PROBE:
        return _probe(_source(task, job))
    if task.kind == Kind.SOURCE:
        return _score(task, job, *_float_version(task, job))
    unscored = replace(job, options=replace(job.options, eval=None, split=None))
    if task.kind == Kind.ROUGH:
        images = (job.calibration or ())[:_ROUGH_IMAGES] or None
        unscored = replace(unscored, calibration=images, for_timing=True)
    bundle = run_export(lambda: _source(task, job), unscored)
    if task.kind != Kind.SCORE:
        return {}
    engine = open_engine(bundle, 1, stand_in=True)
    return _score(task, job, bundle.manifest, engine.infer)


def _source(task: Task, job: Job) -> Source:
    return open_source(task.model, job.options.weights, job.options.shapes)


def _probe(source: Source) -> Facts:
    """A factory's file does not say where its weights come from, but its outputs show a change."""
    if not source.takes_pictures:
        raise UsageError("It takes arrays, and a frame rate is for pictures. Use `edgecnn bench`.")
    outputs = source.run(generated_feed(0, source.inputs, None))
    computes = hashlib.sha256(b"".join(y.tobytes() for y in outputs)).hexdigest()
    return {
        "name": source.name,
        "shape": source.shape,
        "identity": [source.weights.sha256 or computes, repr(source.preprocessing), source.labels],
        "warning": source.weights.warning,
        "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10,
    }


def _float_version(task: Task, job: Job) -> Version:
    source = prepared(_source(task, job), job.options.head)
    return Version(described(source, job), source.run)


def _score(
    task: Task, job: Job, manifest: Manifest, infer: Callable[[Array], list[Array]]
) -> Facts:
    if not head_of(manifest.head).decodes:
        raise UsageError(f"Its outputs are not decoded, so nothing ranks it. Add {option('head')}.")
    if job.options.eval is None:
        largest = replace(job, options=replace(job.options, input_shape=task.reference))
        value, images = agreement(
            _float_version(task, largest), Version(manifest, infer), job.calibration or ()
        )
        return {"metric": "agreement", "images": images, "value": value}
    evaluation = evaluation_for(manifest, job.options.eval, job.options.split)
    score = evaluation.score(infer)
    return {
        "metric": score.metric or evaluation.head.metric,
        "images": score.images,
        "value": score.value,
    }


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.texts.append(record.getMessage())


def _end_with_stdin() -> None:
    os.read(0, 1)
    os._exit(1)


def main(folder: Path) -> None:
    task = Task(**json.loads(sys.stdin.readline()))
    threading.Thread(target=_end_with_stdin, daemon=True).start()
    logging.getLogger("edgecnn").addHandler(warnings := _Warnings())
    spelling.set(as_flag)
    try:
        os.chdir(task.folder)
        with turn(alone=False):
            facts = perform(task, folder) | {"warnings": warnings.texts}
    except (EdgeCNNError, OSError) as error:
        facts = {"error": str(error), "too_large": isinstance(error, TooLarge)}
    (folder / FACTS).write_text(json.dumps(facts), "utf-8")


if __name__ == "__main__":
    gc.set_threshold(50_000)  # as the command line does
    main(Path(sys.argv[1]))
    os._exit(0)  # which spares the second that torch takes to wind down
