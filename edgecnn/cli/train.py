import logging
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from edgecnn.cli import values
from edgecnn.cli.command import command
from edgecnn.cli.terminal import Terminal
from edgecnn.core.errors import importing
from edgecnn.core.files import existing
from edgecnn.runtime.heads import metric_title

log = logging.getLogger(__name__)
_PER_MODEL = "[default: the model's]"


@command
@click.argument("model")
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="FILE", help="The .safetensors to write.")
@click.option("--split", metavar="NAME", help="A list or sub-set of DATA. [default: train]")
@click.option("--weights", metavar="FILE|random", help="To start from. [default: the public ones]")
@click.option("--resume", is_flag=True, help="Go on with the run that was stopped.")
@click.option("--input-shape", metavar="1,C,H,W", callback=values.shape, help=_PER_MODEL)
@click.option("--epochs", type=click.IntRange(1), metavar="N", help=_PER_MODEL)
@click.option("--batch-size", type=click.IntRange(2), metavar="N", help=_PER_MODEL)
@click.option(
    "--learning-rate", type=click.FloatRange(0, 1, min_open=True), metavar="R", help=_PER_MODEL
)
@click.option(
    "--flip",
    type=click.Choice(["none", "horizontal", "both"]),
    help="Mirror images at random. [default: horizontal, or none for grey models]",
)
@click.option("--seed", type=click.IntRange(0, 2**32), metavar="N", help="[default: 0]")
@click.option("--device", metavar="cpu|cuda", help="[default: a GPU if there is one]")
def main(terminal: Terminal, model: str, data: str, output: str, **options: Any) -> None:
    """Train a built-in model on labelled images.

    DATA has class folders, a labels.txt with lines of `file label`, MNIST's IDX files, PASCAL VOC
    files or YOLO labels. The weights carry the class names and preprocessing for `export`.
    """
    folder, file = existing(data, "data folder"), Path(output).expanduser()
    with importing("export"):
        from edgecnn.training.state import state_path
        from edgecnn.training.train import TrainOptions, train
    try:
        trained = train(model, folder, file, TrainOptions(**options))
    except (KeyboardInterrupt, SystemExit, OSError, MemoryError):
        if state_path(file).exists():
            log.info("The finished epochs are saved. To go on, repeat the command with --resume.")
        raise

    run, figure = trained.run, trained.run.history[-1].validation
    split = ["--split", options["split"]] if options["split"] else []
    export = ["export", model, "--weights", output, "--target", "arm", "--calib", data, *split]
    terminal.result(
        {
            "model": model,
            "weights": str(file),
            "labels": run.card.labels,
            "training_images": trained.training_images,
            "validation_images": trained.validation_images,
            trained.metric: figure,
            "settings": asdict(run.settings),
            "history": list(map(asdict, run.history)),
        },
        f"Wrote {file}: {metric_title(trained.metric)} {figure:.2%} on {trained.validation_images} "
        "validation images.",
        f"Next: edgecnn {shlex.join(export)}",
    )
