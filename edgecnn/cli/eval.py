from typing import Any

import click

from edgecnn.cli.command import Terminal, command
from edgecnn.cli.hosts import model_options, open_model
from edgecnn.cli.terminal import table
from edgecnn.core.files import existing
from edgecnn.evaluation.scoring import prepare_evaluation


@command
@click.argument("bundle")
@click.argument("data")
@click.option("--split", metavar="NAME", help="A list or sub-set of DATA. [default: test, or val]")
@model_options
def main(terminal: Terminal, bundle: str, data: str, split: str | None, **where: Any) -> None:
    """Measure a bundle's accuracy on labelled images: top-1, or a detector's mAP.

    DATA has class folders, a labels.txt with lines of `file label`, MNIST's IDX files, PASCAL VOC
    files or YOLO labels.
    """
    existing(data, "data folder")  # Opening the model may build an engine, which takes minutes.
    with open_model(bundle, **where) as opened:
        manifest, labels = opened.manifest, opened.manifest.labels
        evaluation = prepare_evaluation(data, manifest.head, labels, manifest.preprocessing, split)
        score = evaluation.score(opened.model.infer)

    document = {
        "images": score.images,
        "split": evaluation.split or None,
        "runtime": opened.info.runtime,
        score.metric: score.value,
    }
    part = f" of the split '{evaluation.split}'" if evaluation.split else ""
    scope = f"on {score.images} images{part}, in {opened.info.runtime}"
    if score.metric == "top1":
        summary = f"top-1 {score.value:.2%}, top-5 {score.top5:.2%} {scope}"
        terminal.result(document | {"top5": score.top5}, summary)
        return
    classes = [
        {
            "label": labels[entry.index] if labels else str(entry.index),
            "objects": entry.objects,
            "ap": entry.ap,
            "ap_11_point": entry.ap_11_point,
        }
        for entry in score.classes
    ]
    rows = (
        (c["label"], c["objects"], f"{c['ap']:.2%}", f"{c['ap_11_point']:.2%}") for c in classes
    )
    terminal.result(
        document | {"map_11_point": score.map_11_point, "classes": classes},
        table(("class", "objects", "AP", "11-point AP"), rows, right=3),
        "",
        f"mAP {score.value:.2%} (11-point {score.map_11_point:.2%}) at IoU 0.5 {scope}",
    )
