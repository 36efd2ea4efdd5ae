"""A bundle as `export` and `inspect` show it."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from rich.filesize import decimal
from rich.table import Table

from edgecnn.benchmark.wording import number
from edgecnn.board.bundle import MANIFEST, Bundle
from edgecnn.board.manifest import (
    PREQUANTISED,
    Calibration,
    Manifest,
    OutputCheck,
    Regions,
    Verification,
)
from edgecnn.board.spec import Precision, Preprocessing, Tensor
from edgecnn.cli.terminal import facts
from edgecnn.core.errors import first_few, option
from edgecnn.runtime.feeds import setting
from edgecnn.runtime.head import Probe
from edgecnn.runtime.heads import head_of, kinds, metric_title
from edgecnn.verification.agreement import FEW_IMAGES, Agreement
from edgecnn.verification.sqnr import every_view
from edgecnn.verification.thresholds import grade

_WORTH_SHOWING_DB = 6
_USER_SAMPLE = (
    "reference_input.bin holds one of the calibration images or arrays. Export the model again "
    "before you share this bundle."
)
_AGREEING = {
    "top1_agreement": "top-1 agrees with the source model for {} answers",
    "detection_agreement": "{} detections match the source model's",
    "pixel_agreement": "{} marked pixels keep their class",
    "embedding_agreement": "{} vectors match the source model's",
    "keypoint_agreement": "{} keypoints match the source model's",
    "text_agreement": "{} characters match the source model's",
    "picture_agreement": "{} pictures match the source model's",
}


def document(bundle: Bundle) -> dict[str, Any]:
    """The manifest as it is stored, and any keys that it leaves out."""
    stored = json.loads((bundle.path / MANIFEST).read_bytes(), parse_constant=lambda _: None)
    own = {"bundle": str(bundle.path), "bytes": bundle.model_bytes}
    return own | dict(_overlaid(asdict(bundle.manifest), stored))


def _overlaid(whole: Any, stored: Any) -> Any:
    if isinstance(whole, dict) and isinstance(stored, dict):
        return whole | {key: _overlaid(whole.get(key), value) for key, value in stored.items()}
    if isinstance(whole, tuple) and isinstance(stored, list) and len(whole) == len(stored):
        return list(map(_overlaid, whole, stored))
    return stored


def summary(bundle: Bundle) -> Table:
    manifest = bundle.manifest
    target, weights, verified = manifest.target, manifest.weights, manifest.verification
    runtime = f"{target.runtime} {target.version or ''}".strip()
    return facts(
        [
            ("bundle", f"{bundle.path} ({decimal(bundle.model_bytes)})"),
            ("target", f"{target.name}: {runtime}, {manifest.precision}"),
            ("weights", weights.source + ("" if weights.trained else ", good for timing only")),
            ("input", "\n".join(map(tensor_line, manifest.inputs))),
            ("fixed", ", ".join(map(setting, manifest.fixed.items())) or None),
            ("preprocessing", manifest.preprocessing and _preprocessing(manifest.preprocessing)),
            ("assumed", _assumed(manifest)),
            ("outputs", "\n".join(map(tensor_line, manifest.outputs))),
            ("head", _head(manifest)),
            ("kept in fp32", ", ".join(manifest.fp32_layers) or None),
            *bundle.engine.facts(manifest),
            *(_calibration(manifest.calibration) if manifest.calibration else ()),
            *(_verification(verified, manifest) if verified else ()),
            ("private data", _USER_SAMPLE if manifest.holds_user_sample else None),
        ]
    )


def next_step(bundle: Bundle) -> str:
    manifest, path = bundle.manifest, shlex.quote(str(bundle.path))
    if board := manifest.verification and manifest.verification.board:
        return f"Next: edgecnn bench {path} --host {shlex.quote(str(board.machine.host))}"
    given = "IMAGE" if manifest.preprocessing else "SAMPLES.npz"
    return bundle.engine.next_step(bundle) or f"Next: edgecnn run {path} {given}"


def tensor_line(tensor: Tensor) -> str:
    layout = " (NHWC)" if tensor.channels_last else ""
    sizes = ", ".join(str(size) if size >= 0 else "?" for size in tensor.stored_shape)
    return f"{tensor.name}: {tensor.dtype} [{sizes}]{layout}"


def _preprocessing(spec: Preprocessing) -> str:
    crop = f" {spec.crop_fraction:g}" if spec.resize == "crop" else ""
    crop += f" with {spec.pad_value}" if spec.pads else ""
    order = "grey" if spec.channels == 1 else "BGR" if spec.bgr else "RGB"
    order += {16: " of 16 bits", 32: " of floats"}.get(spec.depth, "")
    mean, std = (",".join(f"{value:g}" for value in values) for values in (spec.mean, spec.std))
    scale = "1" if spec.scale == 1 else f"1/{1 / spec.scale:g}"
    return (
        f"{spec.resize}{crop} to {spec.width}×{spec.height}, {spec.interpolation}, {order}\n"
        f"scale {scale}, mean {mean}, std {std}"
    )


def _head(manifest: Manifest) -> str:
    if not head_of(manifest.head).decodes:
        if "head" not in manifest.assumed:
            return "raw"
        outputs = [np.zeros(shape, np.float32) for shape in manifest.sample_outputs.shapes]
        if any(kind.read(Probe(outputs)) for kind in kinds().values() if kind.always_answers):
            return "raw, so outputs are not decoded. If they are logits, give --head classifier."
        return "raw, so outputs are not decoded (see --head)"
    if not manifest.head.classes:
        return manifest.head.kind
    unnamed = "" if manifest.labels else " without names (see --labels)"
    count = f"{manifest.head.classes} classes" if manifest.head.classes > 1 else "1 class"
    return f"{manifest.head.kind}, {count}{unnamed}"


def _assumed(manifest: Manifest) -> str | None:
    flags = ", ".join(map(option, manifest.assumed))
    return f"{flags}: set any that were different in training" if flags else None


def _calibration(calibration: Calibration) -> list[tuple[str, object]]:
    images = f"{calibration.images} {'generated ' if calibration.generated else ''}images"
    text = f"{images}, {calibration.effort} effort"
    if calibration.effort == PREQUANTISED:
        text = "the model's own scales"
        if calibration.images:
            text += f", and {images} for the rest"
    rows: list[tuple[str, object]] = [("calibration", text)]
    if calibration.regions:
        rows.append(("not fully integer", "\n".join(_regions(calibration.regions))))
    if mixed := calibration.mixed_precision:
        cost = f"{mixed.mac_share:.1%} of the MACs; " + (
            f"{mixed.latency_ratio:.2f}× the latency of full int8 on this {mixed.timed_on}"
            if mixed.latency_ratio
            else "this machine cannot time them, so compare with `edgecnn bench` on the board"
        )
        score = mixed.int8_score
        why = "full int8 fails verification" if score is None else f"full int8 scores {score:.2%}"
        rows.append(("kept in float", f"{', '.join(mixed.layers)} ({why})\n{cost}"))
    return rows


def _regions(regions: Regions) -> Iterator[str]:
    how = "" if regions.calibrated else " with plain ranges"
    yield f"static int8 throughout reaches only {regions.static_snr_db:.1f} dB{how}"
    if share := regions.dynamic_share:
        yield f"{share:.1%} of the layers' MACs are dynamic int8, with float between the layers"
    if names := regions.float_layers:
        yield f"{regions.float_share:.1%} are in float: {first_few(names)}"


def _check(check: OutputCheck, half: bool, scores: bool) -> str:
    text = f"{check.name}: {check.snr_db:.1f} dB SQNR, which is {grade(check, scores)}"
    if half and check.simulated_snr_db < check.snr_db - _WORTH_SHOWING_DB:
        text += f"; {check.simulated_snr_db:.1f} dB with fp16 arithmetic simulated"
    worst = check.worst_channel_snr_db
    if check.worst_channel and worst is not None and worst < check.snr_db - _WORTH_SHOWING_DB:
        text += f"; {worst:.1f} dB in {check.worst_channel}"
    return text


def _agreement(result: Verification) -> Iterator[str]:
    """Older bundles have the share without its counts."""
    images = result.answered_images or result.images
    for key, text in _AGREEING.items():
        if (share := getattr(result, key)) is None or (images < FEW_IMAGES and not result.answers):
            continue
        answers = result.answers or 100
        line = text.format(Agreement(round(share * answers), answers, images))
        borrowed = f", over {images} images that include calibration's"
        yield line + (borrowed if images > result.images else "")


def _verification(result: Verification, manifest: Manifest) -> list[tuple[str, object]]:
    kind, half = (
        "generated" if result.generated else "held-out",
        manifest.precision is Precision.FP16,
    )
    scores = {view.name for _, view in every_view(manifest) if view.part.scores}
    lines = [f"in {result.runtime}, on {result.images} {kind} images"]
    lines += [_check(check, half, check.name in scores) for check in result.outputs]
    lines += _agreement(result)
    rows: list[tuple[str, object]] = [("verified", "\n".join(lines))]
    if speed := result.speed:
        where = "the board's" if result.board else "one thread of this machine's"
        rows.append(("speed", f"{speed.over_fp32:.2f}× the speed of fp32, on {where} {speed.cpu}"))
    elif manifest.precision is not Precision.FP32:
        rows.append(("speed", "not timed beside fp32"))
    if board := result.board:
        times = f"p50 {number(board.p50_ms)} ms, p90 {number(board.p90_ms)} ms"
        rows.append(("board", f"{board.machine.label}: {times}"))
        rows.append(("wrong there, so in float", ", ".join(board.kept) or None))
    rows.append(("thin evidence", "\n".join(result.thin_evidence) or None))
    if score := result.accuracy:
        text = f"{score.exported:.2%}, and {score.source:.2%} in float, on {score.images} images"
        rows.append((metric_title(score.metric), text))
    return rows
