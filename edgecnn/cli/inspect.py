import click
from rich.console import RenderableType

from edgecnn.cli.command import Terminal, command
from edgecnn.cli.summary import document, summary
from edgecnn.cli.terminal import table
from edgecnn.runtime.board.bundle import open_bundle


@command
@click.argument("bundle")
def main(terminal: Terminal, bundle: str) -> None:
    """Show a bundle's size, operators, precisions and verification."""
    opened = open_bundle(bundle)
    manifest = opened.manifest
    rows = ((op.name, op.precision, op.count) for op in manifest.operators)
    shown: list[RenderableType] = [summary(opened), ""]
    shown.append(table(("operator", "precision", "count"), rows, right=1))
    if manifest.trtexec:
        shown.append(f"\nTo build without edgecnn, in the bundle's folder:\n  {manifest.trtexec}")
    warnings = manifest.verification.warnings if manifest.verification else ()
    shown += [f"Warning: {text}" for text in (manifest.weights.warning, *warnings) if text]
    terminal.result(document(opened), *shown)
