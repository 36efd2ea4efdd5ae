from dataclasses import asdict
from typing import Any

import click

from edgecnn.cli.command import Terminal, command
from edgecnn.cli.hosts import model_options, open_model
from edgecnn.cli.terminal import table
from edgecnn.runtime import Prediction


@command
@click.argument("bundle")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@model_options
def main(terminal: Terminal, bundle: str, images: tuple[str, ...], **where: Any) -> None:
    """Run a bundle on images."""
    with open_model(bundle, **where) as opened:
        answers = [opened.model.predict(image) for image in images]
    document, rows = [], []
    for image, answer in zip(images, answers, strict=True):
        found = [item for item in answer if isinstance(item, Prediction)]
        document.append({"image": image, "predictions": list(map(asdict, found))})
        rows += [(image, item.label, f"{item.score:.3f}") for item in found]
    terminal.result(document, table(("image", "label", "score"), rows, right=1))
