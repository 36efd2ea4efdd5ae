from dataclasses import asdict
from typing import Any

import click

from edgecnn.cli.command import Terminal, command
from edgecnn.cli.hosts import model_options, open_model
from edgecnn.evaluation.classification import class_indices, top_k
from edgecnn.evaluation.datasets import read_labelled
from edgecnn.runtime.board.errors import UsageError


@command
@click.argument("bundle")
@click.argument("data")
@model_options
def main(terminal: Terminal, bundle: str, data: str, **where: Any) -> None:
    """Measure a bundle's accuracy on labelled images.

    DATA has one sub-folder per class, or a labels.txt with lines of `file label`.
    """
    samples = read_labelled(data)
    with open_model(bundle, **where) as opened:
        manifest = opened.manifest
        if manifest.head.kind != "classifier":
            raise UsageError(f"'{bundle}' is not a classifier. Compare its outputs with infer().")
        truths = class_indices(samples, manifest.head.classes, manifest.labels)
        score = top_k(opened.model.infer, manifest.preprocessing, samples, truths)
    terminal.result(
        asdict(score) | {"runtime": opened.info.runtime},
        f"top-1 {score.top1:.2%}, top-5 {score.top5:.2%} on {score.images} images, "
        f"in {opened.info.runtime}",
    )
