import io
import itertools
import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np
from rich.console import RenderableType

from edgecnn.board.manifest import Manifest
from edgecnn.cli.command import Terminal, command
from edgecnn.cli.hosts import model_options, open_model
from edgecnn.cli.terminal import table
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.core.files import existing, write_atomically
from edgecnn.core.images import read_image
from edgecnn.data.datasets import read_images
from edgecnn.runtime.decode import DEFAULT_IOU, DEFAULT_SCORE, check_limits
from edgecnn.runtime.draw import draw

log = logging.getLogger(__name__)
Entry = dict[str, Any]


@command
@click.argument("bundle")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@click.option("--draw", "folder", metavar="DIR", help="Write each image with its answers on it.")
@click.option(
    "--score", type=float, metavar="S", help=f"A box's lowest score. [default: {DEFAULT_SCORE}]"
)
@click.option(
    "--iou", type=float, metavar="T", help=f"NMS drops overlaps above it. [default: {DEFAULT_IOU}]"
)
@model_options
def main(
    terminal: Terminal,
    bundle: str,
    images: tuple[str, ...],
    folder: str | None,
    score: float | None,
    iou: float | None,
    **where: Any,
) -> None:
    """Run a bundle on images, or on folders of them.

    An image that cannot be read does not stop the others, but makes the exit status 1.
    """
    given = (score, iou) != (None, None)
    score, iou = DEFAULT_SCORE if score is None else score, DEFAULT_IOU if iou is None else iou
    check_limits(None, score, iou)
    files = [file for image in images for file in _files(image)]
    drawings = {} if folder is None else _drawings(files, Path(folder).expanduser())

    entries: list[Entry] = []
    with open_model(bundle, **where) as opened:
        kind = opened.manifest.head.kind
        if drawings and kind == "raw":
            raise UsageError(f"'{bundle}' has no head to draw. Export it again with --head.")
        if given and kind in ("raw", "classifier"):
            log.warning("'%s' is not a detector, so --score and --iou have no effect.", bundle)
        for file in files:
            try:
                pixels = read_image(file)
            except EdgeCNNError as error:
                entries.append({"image": file, "error": str(error)})
                continue
            answers: list[Any] = opened.model.predict(pixels, score=score, iou=iou)
            entries.append({"image": file, **_describe(answers, opened.manifest)})
            if drawings:
                _save(pixels, answers, drawings[file])
                entries[-1]["drawing"] = str(drawings[file])

    done = [entry for entry in entries if "error" not in entry]
    shown = [_table(done, kind), *([f"Drawn in {folder}"] if drawings else [])]
    terminal.result(entries, *(shown if done else ()))
    if len(done) < len(entries):
        raise EdgeCNNError("\n".join(entry["error"] for entry in entries if "error" in entry))


def _files(image: str) -> list[str]:
    path = existing(image, "image")
    return [sample.name for sample in read_images(path)] if path.is_dir() else [image]


def _drawings(files: Sequence[str], folder: Path) -> dict[str, Path]:
    """A place for each image's drawing that is neither an input nor another's."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--draw needs a folder, but '{folder}' is a file.")
    taken = {str(Path(file).expanduser().resolve()).lower() for file in files}
    places = {}
    for file in dict.fromkeys(files):
        source = Path(file)
        suffix = ".jpg" if source.suffix.lower() in (".jpg", ".jpeg") else ".png"
        for number in itertools.count(1):
            place = folder / f"{source.stem}-drawn{number if number > 1 else ''}{suffix}"
            if (key := str(place.resolve()).lower()) not in taken:
                break
        taken.add(key)
        places[file] = place
    return places


def _save(pixels: Array, answers: list[Any], place: Path) -> None:
    encoded = io.BytesIO()
    draw(pixels, answers).save(encoded, "JPEG" if place.suffix == ".jpg" else "PNG", quality=92)
    write_atomically(place, encoded.getbuffer())


def _describe(answers: list[Any], manifest: Manifest) -> Entry:
    if manifest.head.kind != "raw":
        key = "predictions" if manifest.head.kind == "classifier" else "detections"
        return {key: list(map(asdict, answers))}
    return {
        "outputs": [
            {
                "name": tensor.name,
                "shape": list(values.shape),
                "values": _finite_or_none(values),
            }
            for tensor, values in zip(manifest.outputs, answers, strict=True)
        ]
    }


def _finite_or_none(values: Array) -> Any:
    """JSON has no NaN and no infinity."""
    numbers = values.astype(object)
    numbers[~np.isfinite(values)] = None
    return numbers.tolist()


def _table(entries: Sequence[Entry], kind: str) -> RenderableType:
    rows: list[tuple[object, ...]] = []
    for entry in entries:
        image = entry["image"]
        for output in entry.get("outputs", ()):
            values = np.array(output["values"], float)
            extremes = (f"{values.min():.4g}", f"{values.max():.4g}")
            rows.append((image, output["name"], output["shape"], *extremes))
        for answer in entry.get("predictions") or entry.get("detections", ()):
            corners = (f"{value:.0f}" for value in answer.get("box", ()))
            rows.append((image, answer["label"], f"{answer['score']:.3f}", *corners))
        if entry.get("detections") == []:
            rows.append((image, "(nothing found)"))
    if kind == "raw":
        return table(("image", "output", "shape", "lowest", "highest"), rows, right=2)
    numbers = ("score",) if kind == "classifier" else ("score", "x1", "y1", "x2", "y2")
    return table(("image", "label", *numbers), rows, right=len(numbers))
