"""Export ResNet-18 for Jetson, Intel and ARM, and show what came out. `make demo` runs this."""

import platform
from pathlib import Path

import click
from quick import quick_p50

from edgecnn import EdgeCNNError
from edgecnn.cli.command import command
from edgecnn.cli.terminal import Terminal, table
from edgecnn.export import export_model
from edgecnn.models import create

TARGETS = ("jetson", "intel", "arm")


@command
@click.option("--calib", metavar="DATA", help="Photos to calibrate on. [default: generated ones]")
@click.option("-o", "--output", default="demo", metavar="DIR", help="Where the bundles go.")
def main(terminal: Terminal, calib: str | None, output: str) -> None:
    weights, notes = None, []
    try:
        create("resnet18")
    except EdgeCNNError:
        weights = "random"
        notes.append("The model hub is out of reach, so the weights are random: timing only.")
    bundles = [
        export_model("resnet18", t, Path(output, f"resnet18-{t}"), weights=weights, calib=calib)
        for t in TARGETS
    ]
    rows = []
    for bundle, latency in zip(bundles, quick_p50(bundles), strict=True):
        verification = bundle.manifest.verification
        assert verification is not None
        rows.append(
            (
                str(bundle.path),
                bundle.manifest.precision,
                verification.runtime,
                f"{verification.outputs[0].snr_db:.1f} dB",
                f"{bundle.model_bytes / 1e6:.1f} MB",
                f"{latency:.1f} ms" if latency else "needs the board",
            )
        )
    columns = ("bundle", "precision", "verified in", "signal to noise", "size", "latency")
    notes.append(f"Latencies are this {platform.machine()} machine's, and not a board's.")
    terminal.result(rows, table(columns, rows, right=3), "", *notes)


if __name__ == "__main__":
    main()
