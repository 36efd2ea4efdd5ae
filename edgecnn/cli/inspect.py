from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path

import click
from rich.console import RenderableType
from rich.filesize import decimal

from edgecnn.benchmark.files import engine_for, read_file
from edgecnn.board.engine import Engine
from edgecnn.board.manifest import Manifest, Operator, Target
from edgecnn.cli.command import command
from edgecnn.cli.summary import document, summary, tensor_line
from edgecnn.cli.terminal import Terminal, facts, table
from edgecnn.core.errors import UsageError
from edgecnn.runtime.opening import checked_bundle


@command
@click.argument("bundle", metavar="BUNDLE|FILE")
@click.option("--layers", is_flag=True, help="Show where int8's error arises, worst first.")
def main(terminal: Terminal, bundle: str, layers: bool) -> None:
    """Show a bundle's size, operators, precisions and verification.

    A FILE is a .tflite, an OpenVINO .xml or an .onnx that another tool wrote.
    """
    if engine := engine_for(Path(bundle)):
        if layers:
            raise UsageError("--layers needs a bundle, since calibration measures those errors.")
        _show_file(terminal, Path(bundle), engine)
        return
    opened = checked_bundle(bundle)
    manifest = opened.manifest
    shown: list[RenderableType] = [summary(opened), ""]
    shown.append(_errors(manifest) if layers else _operators(manifest.operators))
    if by_hand := opened.engine.build_by_hand(manifest):
        shown.append(f"\nTo build without edgecnn, in the bundle's folder:\n  {by_hand}")
    warnings = manifest.verification.warnings if manifest.verification else ()
    shown += [f"Warning: {text}" for text in (manifest.weights.warning, *warnings) if text]
    terminal.result(document(opened), *shown)


def _show_file(terminal: Terminal, file: Path, engine: type[Engine]) -> None:
    """Its JSON has those of a bundle's keys that a file alone can fill."""
    contents = read_file(file, engine)
    size = sum(each.stat().st_size for each in (file, *contents.beside.values()))
    first, *more = [*map(asdict, contents.inputs)] or [{}]
    described = {
        "bundle": str(file),
        "bytes": size,
        "model": file.stem,
        "target": asdict(Target(engine.extra, engine.runtime)),
        "precision": contents.precision,
        "input": first,
        "more_inputs": more,
        "outputs": list(map(asdict, contents.outputs)),
        "operators": list(map(asdict, contents.operators)),
    }
    rows = [
        ("file", f"{file} ({decimal(size)})"),
        ("runtime", f"{engine.runtime}, {contents.precision}"),
        ("input", "\n".join(map(tensor_line, contents.inputs))),
        ("outputs", "\n".join(map(tensor_line, contents.outputs))),
    ]
    terminal.result(described, facts(rows), "", _operators(contents.operators))


def _operators(operators: Sequence[Operator]) -> RenderableType:
    return table(("operator", "precision", "count"), map(astuple, operators), right=1)


def _errors(manifest: Manifest) -> RenderableType:
    if manifest.calibration is None:
        return f"--layers traces the error of int8, and this bundle is {manifest.precision}."
    rows = (
        (e.layer, f"{e.weights + e.activations:.1%}", f"{e.weights:.1%}", f"{e.activations:.1%}")
        for e in manifest.calibration.errors
    )
    return table(("layer", "share of the error", "its weights", "its output"), rows, right=3)
