"""The rules of docs/architecture.md, as far as the source shows them."""

import ast
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from edgecnn.backends.base import Backend
from edgecnn.board.engine import engines
from edgecnn.cli import edgecnn
from edgecnn.core.plugins import modules_in
from edgecnn.runtime.heads import kinds

PACKAGE = Path(__file__).parents[1] / "edgecnn"
ROWS = (
    "core",
    "board __init__",
    "devices",
    "graph data runtime",
    "frontend passes models remote emulator",
    "calibration evaluation",
    "lowering",
    "backends verification",
    "export training",
    "benchmark",
    "fit",
    "cli",
    "__main__",
)
LEVELS = {name: level for level, row in enumerate(ROWS) for name in row.split()}
FILES = sorted(file.relative_to(PACKAGE) for file in PACKAGE.rglob("*.py"))
FLAGS = {flag for c in edgecnn.commands.values() for p in c.params for flag in p.opts}


@cache
def nodes(file):
    return list(ast.walk(ast.parse((PACKAGE / file).read_bytes())))


def package(file):
    return file.parts[0].removesuffix(".py")


def imports(file):
    """Each module or name that it imports, in full, and whether it does so relatively."""
    for node in nodes(file):
        if isinstance(node, ast.Import):
            yield from ((alias.name.split("."), False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = ("edgecnn", *file.parts)[: -node.level] if node.level else ()
            parts = [*start, *filter(None, (node.module or "").split("."))]
            yield from (([*parts, alias.name], bool(node.level)) for alias in node.names)


def strings(node):
    return [n.value for n in ast.walk(node) if isinstance(getattr(n, "value", None), str)]


def test_imports_point_down():
    edges = {
        (package(file), name[1])
        for file in FILES
        for name, _ in imports(file)
        if name[0] == "edgecnn"
    }
    assert {("export", "calibration"), ("board", "core"), ("verification", "remote")} <= edges
    assert not {(a, b) for a, b in edges if a != b and LEVELS[a] <= LEVELS[b]}


def test_the_manual_has_the_same_rows():
    page = (PACKAGE.parent / "docs/architecture.md").read_text("utf-8")
    table = page.partition("## Packages")[2].partition("\n## ")[0]
    rows = [re.findall(r"`(\w+)`", cell) for cell in re.findall(r"^\| (`.*?) \|", table, re.M)]
    public = ([name for name in row.split() if name[0] != "_"] for row in reversed(ROWS))
    assert rows == list(filter(None, public))


def test_the_board_side_needs_only_numpy_and_what_is_sent_with_it():
    sent, outside = [file for file in FILES if package(file) == "board"], set()
    for file in sent:
        for name, relative in imports(file):
            if not relative:
                outside.add(name[0])
            elif name[1] == "core" and (other := Path("core", f"{name[2]}.py")) not in sent:
                sent.append(other)
    assert Path("core/errors.py") in sent
    assert outside - sys.stdlib_module_names == {"numpy"}


def test_only_the_command_line_uses_click_or_names_a_flag():
    users = {package(file) for file in FILES for name, _ in imports(file) if name[0] == "click"}
    assert users == {"cli"}
    named = {
        (str(file), word)
        for file in FILES
        if package(file) != "cli"
        for text in strings(nodes(file)[0])
        for word in re.findall(r"(?<![\w-])--?[a-z-]+(?![\w=-]|$)", text)
        if word in FLAGS
    }
    assert not named


def test_every_option_in_a_message_is_a_flag():
    calls = (node for file in FILES for node in nodes(file) if isinstance(node, ast.Call))
    first = (call.args[0] for call in calls if getattr(call.func, "id", "") == "option")
    names = {node.value for node in first if isinstance(node, ast.Constant)}
    assert "calib" in names
    assert {f"--{name.replace('_', '-')}" for name in names} <= FLAGS


def asks(tree, names, modules, attributes):
    """Lines that single out one of `names`: by comparing with it or looking it up, by importing its
    module, by testing for its class, or by reading an attribute that only it has."""
    for node in tree:
        if isinstance(node, ast.Compare | ast.Subscript | ast.MatchValue):
            sides = ast.iter_child_nodes(node)
            sides = [x for side in sides for x in getattr(side, "elts", [side])]
            found = any(getattr(side, "value", None) in names for side in sides)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            found = node.func.attr in ("startswith", "get") and names.intersection(
                strings(node)[:1]
            )
        elif isinstance(node, ast.ImportFrom):
            found = any(f"{node.module}.{x.name}".startswith(modules) for x in node.names)
        else:
            found = isinstance(node, ast.Attribute) and re.search(attributes, ast.unparse(node))
        if found and "dtype" not in ast.unparse(node):
            yield ast.unparse(node)


def names_in(package):
    return tuple(
        f"edgecnn.{package}.{file.stem}."
        for file in (PACKAGE / package.replace(".", "/")).glob("[a-z]*")
    )


HEADS = (
    {*kinds(), "pairs", "objects", "tags", "figures"} - {"boxes", "image", "text"},  # common keys
    (*names_in("runtime.heads"), "edgecnn.runtime.detector.Detector"),
    r"(head|head\.spec)\.(softmax|traits|grid|boxes|keypoints)$",
)
LOSSES = ("training/losses.py", "training/anchor_free.py")
RUNTIMES = (
    set(engines()),
    names_in("board.engines") + tuple(x for x in names_in("backends") if ".base" not in x),
    r"manifest\.(trtexec|fallbacks|tiling|npu)$",
)


@pytest.mark.parametrize(
    ("kind", "allowed"),
    [
        # A built-in model states its own head, its loss reads that, and COCO has a like word.
        (HEADS, ("runtime/", "models/", *LOSSES, "data/layouts/coco.py")),
        # These drive TensorRT's own tools.
        (
            RUNTIMES,
            (
                "backends/",
                "board/engines/",
                "cli/build.py",
                "remote/board.py",
                "remote/trtexec.py",
                "benchmark/trtexec.py",
            ),
        ),
        (({"int8", "fp16", "fp32"}, (), "(?!)"), ("backends/", "board/engines/")),
    ],
    ids=["head", "runtime", "precision"],
)
def test_nothing_else_asks_which_kind_it_has(kind, allowed):
    others = (file for file in FILES if not str(file).startswith(allowed))
    assert not {(str(file), line) for file in others for line in asks(nodes(file), *kind)}


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        (HEADS, "spec.kind in ('ssd', 'x')"),
        (HEADS, "head.labelled_by == 'objects'"),
        (HEADS, "if manifest.head.softmax: pass"),
        (HEADS, "from edgecnn.runtime.detector import Detector"),
        (HEADS, "from edgecnn.runtime.heads.yolov8 import Poser"),
        (RUNTIMES, "found['openvino']"),
        (RUNTIMES, "name.startswith('tensorrt')"),
        (RUNTIMES, "bool(bundle.manifest.trtexec)"),
        (RUNTIMES, "from edgecnn.board.engines.tensorrt import TensorRtEngine"),
    ],
)
def test_each_way_of_asking_is_seen(kind, line):
    assert list(asks(ast.walk(ast.parse(line)), *kind))


def test_no_backend_inherits_from_another():
    found = [x.BACKEND for x in modules_in("edgecnn.backends") if hasattr(x, "BACKEND")]
    assert len(found) == 10 and {backend.__bases__ for backend in found} == {(Backend,)}


@pytest.mark.parametrize("module", ["edgecnn.runtime", "edgecnn.export", "edgecnn.models"])
def test_a_public_module_loads_no_framework_and_turns_telemetry_off(module):
    script = f"import os, sys, {module}; print(*sys.modules, *map('='.join, os.environ.items()))"
    words = subprocess.check_output([sys.executable, "-c", script], text=True, env={}).split()
    assert {"torch", "onnx", "click"}.isdisjoint(words)
    assert {"ORT_DISABLE_TELEMETRY=1", "OPENVINO_TELEMETRY_OPTOUT=1"} <= set(words)


def test_nor_does_the_command_line_before_a_command_needs_one():
    script = "import sys, edgecnn.cli; print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "click" in words and {"torch", "onnx"}.isdisjoint(words)
