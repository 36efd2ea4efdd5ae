import click
from rich.console import RenderableType

from edgecnn.board.bundle import open_bundle
from edgecnn.board.manifest import Manifest
from edgecnn.cli.command import command
from edgecnn.cli.summary import document, summary
from edgecnn.cli.terminal import Terminal, table


@command
@click.argument("bundle")
@click.option("--layers", is_flag=True, help="Show where int8's error arises, worst first.")
def main(terminal: Terminal, bundle: str, layers: bool) -> None:
    """Show a bundle's size, operators, precisions and verification."""
    opened = open_bundle(bundle)
    manifest = opened.manifest
    rows = ((op.name, op.precision, op.count) for op in manifest.operators)
    shown: list[RenderableType] = [summary(opened), ""]
    operators = table(("operator", "precision", "count"), rows, right=1)
    shown.append(_errors(manifest) if layers else operators)
    if manifest.trtexec:
        shown.append(f"\nTo build without edgecnn, in the bundle's folder:\n  {manifest.trtexec}")
    warnings = manifest.verification.warnings if manifest.verification else ()
    shown += [f"Warning: {text}" for text in (manifest.weights.warning, *warnings) if text]
    terminal.result(document(opened), *shown)


def _errors(manifest: Manifest) -> RenderableType:
    if manifest.calibration is None:
        return f"--layers traces the error of int8, and this bundle is {manifest.precision}."
    rows = (
        (e.layer, f"{e.weights + e.activations:.1%}", f"{e.weights:.1%}", f"{e.activations:.1%}")
        for e in manifest.calibration.errors
    )
    return table(("layer", "share of the error", "its weights", "its output"), rows, right=3)
