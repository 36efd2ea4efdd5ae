"""Export every model for every target, and write docs/matrix.md. `make matrix` runs this.

Rows are kept in build/matrix until a table is done, so that `--resume` can finish a run.
"""

import argparse
import json
import logging
import platform
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "tests"), str(ROOT / "examples")]

import boards  # noqa: E402
import tensorrt_rtx_builder  # noqa: E402
from fidelity import snr_db  # noqa: E402
from published import entries, export_published  # noqa: E402
from quick import quick_p50  # noqa: E402
from sources import exporter  # noqa: E402

from edgecnn import EdgeCNNError  # noqa: E402
from edgecnn.board.bundle import Bundle, open_bundle  # noqa: E402
from edgecnn.models.loading import load_model  # noqa: E402
from edgecnn.models.registry import registry  # noqa: E402

WORK, PAGE = ROOT / "build" / "matrix", ROOT / "docs" / "matrix.md"
TARGETS = (("jetson", "fp16"), ("jetson", "int8"), ("intel", "int8"), ("arm", "int8"))
INTRODUCTION = """\
# Every model on every target

`make matrix` writes this page. TensorRT-RTX also built every `jetson` graph, and every `arm` file
also ran in tflite-runtime 2.14.

A cell gives the model file's size, its worst output's signal to noise against the source model,
and the median latency on one thread. **The latencies are the workstation's, and no board's.**
Each is timed alone for half a second, so on a shared machine it can be off by a factor
of two: compare bundles with `edgecnn bench`.
No `jetson` file was timed, and ONNX Runtime verified them.
"""
TABLES = {
    "published": """\
## Published models

These are [other people's ONNX files](datasets.md#data-for-tests-and-benchmarks), with their trained
weights. Each is exported at the default effort, on {samples} photos, digits or synthesised tunes.
The photos show few faces, so the figures for face models rest on faint scores. The text detector's
photos have three lines of text drawn on them.
Every `arm` file is fully integer, except for `basic_pitch`'s
[log spectrum](calibration.md#what-stays-in-float).
""",
    "built-in": """\
## Built-in models

Each is exported at `--effort {effort}` on generated images, so the figures show that a conversion
is sound, and not how accurate it can be: for that, see [the results](results.md#int8-accuracy).
Every `arm` file is fully integer. * marks random weights.
""",
}
HEADING = """
The machine: {cpu}, OpenVINO {openvino}, LiteRT {litert}.

| model | jetson fp16 | jetson int8 | intel int8 | arm int8 |
|---|---|---|---|---|
"""
SAMPLES = 60


@dataclass
class Cell:
    bundle: str
    megabytes: float
    decibels: float
    trained: bool
    milliseconds: float | None = None


def check_on_board_tools(bundle: Bundle) -> None:
    runtime = bundle.manifest.target.runtime
    if runtime == "tensorrt":
        tensorrt_rtx_builder.build(bundle.model_files[0])
        bundle.model_files[0].unlink()  # it cannot be timed here, and the disk may be small
    elif runtime == "tflite":
        floats = [op for op in bundle.manifest.operators if not op.precision.startswith("int")]
        if floats and bundle.manifest.model != "basic_pitch":
            raise EdgeCNNError(f"'{bundle.path}' has float operators: {floats}")
        [(_, there, here)] = boards.run_references(boards.old_python(), [bundle], WORK)
        if (decibels := snr_db(here[0], there[0], bundle.manifest.head)) < 10:
            raise EdgeCNNError(f"tflite-runtime 2.14 is {decibels:.1f} dB from LiteRT's answer.")


def bundles(name: str, public: bool, effort: str) -> Iterator[Bundle]:
    if name in registry():
        export = exporter(load_model(name, None if public else "random"), WORK / name)
        return (export(target, precision, effort) for target, precision in TARGETS)
    (WORK / name).mkdir(parents=True, exist_ok=True)
    return (export_published(name, t, WORK / name, SAMPLES, precision=p)[0] for t, p in TARGETS)


def export_row(name: str, public: bool, effort: str) -> list[Cell]:
    cells = []
    for bundle in bundles(name, public, effort):
        manifest = bundle.manifest
        assert manifest.verification is not None
        decibels = min(check.snr_db for check in manifest.verification.outputs)
        cells.append(
            Cell(bundle.path.name, bundle.model_bytes / 1e6, decibels, manifest.weights.trained)
        )
        check_on_board_tools(bundle)
    return cells


def time_row(name: str, cells: list[Cell]) -> None:
    for cell, (target, _) in zip(cells, TARGETS, strict=True):
        if target != "jetson" and cell.milliseconds is None:
            [cell.milliseconds] = quick_p50([open_bundle(WORK / name / cell.bundle)], 1, 0.5)


def line(name: str, cells: list[Cell]) -> str:
    def text(cell: Cell) -> str:
        latency = f", {cell.milliseconds:.3g} ms" if cell.milliseconds else ""
        size = f"{cell.megabytes:.{(cell.megabytes < 10) + (cell.megabytes < 0.05)}f}"
        return f"{size} MB, {cell.decibels:.0f} dB{latency}"

    return f"| `{name}`{'' if cells[0].trained else ' *'} | {' | '.join(map(text, cells))} |\n"


def rows(names: Iterable[str], options: argparse.Namespace) -> Iterator[str]:
    for name in names:
        row = WORK / f"{name}.json"
        if row.exists():
            cells = [Cell(**cell) for cell in json.loads(row.read_bytes())]
        else:
            cells = export_row(name, name in options.public, options.effort)
        if not options.only:
            time_row(name, cells)
        row.write_text(json.dumps(list(map(asdict, cells))))
        print(text := line(name, cells), end="", flush=True)
        yield text


def write_table(table: str, lines: list[str], effort: str) -> None:
    """The page's other table stays as it is."""
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    facts = {"openvino": version("openvino"), "litert": version("ai-edge-litert")}
    facts |= {"cpu": named[1] if named else platform.machine(), "effort": effort}
    sections = dict(zip(TABLES, re.split(r"\n(?=## )", PAGE.read_text())[1:], strict=True))
    sections[table] = (TABLES[table] + HEADING).format(samples=SAMPLES, **facts) + "".join(lines)
    PAGE.write_text("\n".join([INTRODUCTION, *sections.values()]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="fast")
    parser.add_argument("--only", nargs="+", metavar="MODEL", help="Export these, and stop.")
    parser.add_argument(
        "--public",
        nargs="*",
        default=["resnet18", "resnet50"],
        metavar="MODEL",
        help="Download these models' weights. The others get random ones.",
    )
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    logging.getLogger("edgecnn").setLevel(logging.ERROR)  # the page has what the warnings say
    if not options.resume:
        shutil.rmtree(WORK, ignore_errors=True)
    if options.only:
        list(rows(options.only, options))
        return
    for table in options.tables:
        names = entries() if table == "published" else registry()
        write_table(table, list(rows(names, options)), options.effort)
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
