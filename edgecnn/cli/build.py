import hashlib
from pathlib import Path

import click

from edgecnn.board.bundle import MANIFEST, Bundle, open_bundle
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

    The engine goes to the cache, where `run` and `load` find it. A copy gets a file of
    checksums beside it, ENGINE.sha256, which ties it to this bundle.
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
        _save(engine.file.read_bytes(), opened, copy)
    file, info = copy or engine.file, engine.info
    terminal.result(
        {"engine": str(file), "gpu": info.device, "tensorrt": info.version},
        f"The engine for {info.device} and TensorRT {info.version} is {file}",
    )


def _save(plan: bytes, bundle: Bundle, file: Path) -> None:
    """With the checksums that `TIE` writes after trtexec."""
    hashes = {MANIFEST: bundle.manifest_sha256(), "model.engine": hashlib.sha256(plan).hexdigest()}
    sums = "".join(f"{digest}  {name}\n" for name, digest in hashes.items())
    write_atomically(file, plan)
    write_atomically(file.with_name(f"{file.name}.sha256"), sums.encode())
