import sys
from typing import Any

import click

from edgecnn.board.spec import INTERPOLATIONS, RESIZES, Precision
from edgecnn.calibration.effort import EFFORTS
from edgecnn.cli import values
from edgecnn.cli.command import command, delegate_option, devices_option, runtime_option
from edgecnn.cli.hosts import F
from edgecnn.cli.summary import document, next_step, summary
from edgecnn.cli.terminal import Terminal
from edgecnn.export import exported
from edgecnn.export.options import BOX_ORDERS, ExportOptions
from edgecnn.runtime.heads import head_names
from edgecnn.verification.errors import MIN_AGREEMENT

_DESCRIBING = (
    click.option(
        "--fix",
        metavar="NAME=VALUE",
        multiple=True,
        callback=values.fixed,
        help="Make an input a constant, such as sr=16000.",
    ),
    click.option("--scale", metavar="S", callback=values.number, help="Multiplies pixels."),
    click.option(
        "--mean", metavar="R,G,B", callback=values.numbers, help="Subtracted after --scale."
    ),
    click.option("--std", metavar="R,G,B", callback=values.numbers, help="Divides after --mean."),
    click.option("--bgr/--rgb", default=None, help="The model's channel order."),
    click.option("--resize", metavar="RULE", help=", ".join(RESIZES) + "."),
    click.option("--crop-fraction", type=float, metavar="F", help="The part that crop keeps."),
    click.option(
        "--pad-value", type=int, metavar="LEVEL", help="The grey that letterbox pads with."
    ),
    click.option("--interpolation", metavar="NAME", help=", ".join(INTERPOLATIONS) + "."),
    click.option("--labels", metavar="FILE", help="Class names, one per line."),
    click.option("--head", metavar="KIND", help=", ".join(head_names()) + "."),
    click.option("--box-order", metavar="|".join(BOX_ORDERS), help="Which comes first in a box."),
    click.option("--decode", metavar="FILE.py:FUNCTION", help="Any other detector's decoding."),
)


def describing_options(function: F) -> F:
    for decorate in reversed(_DESCRIBING):
        function = decorate(function)
    return function


@command
@click.argument("model")
@click.option("--target", required=True, metavar="T", help="jetson, intel, arm, onnx, or a board.")
@click.option("-o", "--output", metavar="DIR", help="The bundle. [default: MODEL-TARGET]")
@click.option("--weights", metavar="FILE|random", help="[default: the public ones]")
@runtime_option
@delegate_option
@click.option("--prefix", metavar="NAME", help="For the names in that C. [default: network]")
@click.option("--precision", metavar="|".join(Precision), help="[default: the target's]")
@click.option(
    "--calib",
    metavar="DATA",
    help="A hundred or more real images, a video, or a .npy or .npz file.",
)
@click.option("--calib-split", metavar="NAME", help="A part of --calib. [default: train]")
@click.option("--effort", metavar="|".join(EFFORTS), default="default", help="For int8's accuracy.")
@click.option("--eval", metavar="DATA", help="Labelled images to score the result on.")
@click.option("--split", metavar="NAME", help="A part of --eval, or without it of --calib.")
@click.option("--max-drop", type=float, metavar="POINTS", help="The most accuracy to lose.")
@click.option(
    "--allow-float/--no-allow-float",
    default=None,
    help="Keep layers in float if int8 fails, or demand full int8.",
)
@click.option(
    "--min-agreement",
    type=float,
    default=MIN_AGREEMENT,
    metavar="FRACTION",
    help=f"The least share of answers to keep. [default: {MIN_AGREEMENT}]",
)
@click.option("--host", metavar="H", help="Also verify and time it on this board, over SSH.")
@devices_option
@click.option(
    "--input-shape",
    metavar="[NAME=]SHAPE",
    multiple=True,
    callback=values.shapes,
    help=("The size to export at, such as 1,3,224,224. Repeat it for several inputs."),
)
@describing_options
def main(terminal: Terminal, model: str, target: str, output: str | None, **options: Any) -> None:
    """Convert a model for a target, and verify the result.

    MODEL is a name from `edgecnn models`, timm:NAME, torchvision:NAME, hf:NAME, a Hugging Face
    folder, FILE.py:FACTORY, FILE.onnx or FILE.tflite. The options from --input-shape on describe
    your own model.
    """
    if ".py:" not in model:
        # torch's exporter loads this GPU compiler if it finds it, and never uses its 80 MB.
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    bundle = exported(model, target, output, ExportOptions(**options), timed=True)
    terminal.result(document(bundle), summary(bundle), "", next_step(bundle))
