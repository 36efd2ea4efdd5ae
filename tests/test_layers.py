"""The import directions of docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "edgecnn"
ROWS = (
    "runtime",
    "text progress __init__",
    "graph devices",
    "calibration models evaluation",
    "verification",
    "export training",
    "benchmark",
    "cli",
    "__main__",
)
LEVELS = {name: level for level, row in enumerate(ROWS) for name in row.split()}


def imports(folder):
    """Each file with each module that it imports by its full name."""
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from ((file, f"{node.module}.{alias.name}") for alias in node.names)


def test_imports_point_down():
    edges = {
        (file.relative_to(PACKAGE).parts[0].removesuffix(".py"), name.split(".")[1])
        for file, name in imports(PACKAGE)
        if name.startswith("edgecnn.")
    }
    assert ("export", "calibration") in edges
    assert not {(a, b) for a, b in edges if a != b and LEVELS[a] <= LEVELS[b]}


def test_the_board_side_stands_alone():
    found = {name.split(".")[0] for _, name in imports(PACKAGE / "runtime" / "board")}
    assert found - sys.stdlib_module_names == {"numpy"}


def test_only_the_command_line_uses_click():
    users = {file.parent.name for file, name in imports(PACKAGE) if name.split(".")[0] == "click"}
    assert users == {"cli"}


@pytest.mark.parametrize("module", ["edgecnn.runtime", "edgecnn.export", "edgecnn.models"])
def test_a_public_module_loads_no_framework_and_turns_telemetry_off(module):
    script = f"import os, sys, {module}; print(*sys.modules, *map('='.join, os.environ.items()))"
    words = subprocess.check_output([sys.executable, "-c", script], text=True, env={}).split()
    assert {"torch", "onnx", "click"}.isdisjoint(words)
    assert {"ORT_DISABLE_TELEMETRY=1", "OPENVINO_TELEMETRY_OPTOUT=1"} <= set(words)
