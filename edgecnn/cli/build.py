from pathlib import Path

import click

from edgecnn.board.bundle import MANIFEST, open_bundle
from edgecnn.board.engines.tensorrt import TensorRtEngine
from edgecnn.cli.command import command
from edgecnn.cli.terminal import Terminal
from edgecnn.core.errors import UsageError
from edgecnn.core.files import write_atomically


@command
@click.argument("bundle")
@click.option("-o", "--output", metavar="ENGINE", help="Save a copy, such as for a C program.")
def main(terminal: Terminal, bundle: str, output: str | None) -> None:
    """Build a Jetson bundle's TensorRT engine, on the board.

    The engine goes to the cache, where `run` and `load` find it.
    """
    opened = open_bundle(bundle)
    if opened.engine is not TensorRtEngine:
        raise UsageError(
            f"'{bundle}' is for {opened.engine.runtime}, which needs no building. Use `edgecnn "
            "run`."
        )
    copy = Path(output).expanduser() if output else None
    if copy and (copy.is_dir() or copy.name in (MANIFEST, *opened.manifest.files)):
        raise UsageError(f"-o needs a file of its own, such as model.engine, not '{output}'.")
    engine = TensorRtEngine(opened, None)
    if copy:
        write_atomically(copy, engine.file.read_bytes())
    file, info = copy or engine.file, engine.info
    terminal.result(
        {"engine": str(file), "gpu": info.device, "tensorrt": info.version},
        f"The engine for {info.device} and TensorRT {info.version} is {file}",
    )
