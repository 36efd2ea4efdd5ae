"""The table in docs/architecture.md: with the files in `extensions` added to a copy of the package,
and none changed, the commands know a new operator, a new head and a new runtime."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from onnx_models import Net
from pictures import picture_folder

from edgecnn.runtime import _native
from edgecnn.runtime.sdk import SDK

TESTS = Path(__file__).parent
_COMMANDS = """
import json, sys
from edgecnn.cli import edgecnn
for words in json.loads(sys.argv[1]):
    edgecnn([*words.split(), "--json"], standalone_mode=False)
    print("\\0", flush=True)
"""


@pytest.mark.slow
def test_new_files_are_all_that_it_takes(tmp_path):
    package = shutil.copytree(TESTS.parent / "edgecnn", tmp_path / "edgecnn")
    shutil.copy(_native.__file__, package / "runtime")
    shutil.copytree(SDK, package / "sdk")
    added = [file.relative_to(TESTS / "extensions") for file in TESTS.glob("extensions/**/*.py")]
    assert len(added) == 5 and not any((package / file).exists() for file in added)
    shutil.copytree(TESTS / "extensions", package, dirs_exist_ok=True)

    net = Net()
    net.save(tmp_path / "net.onnx", net.dense(net.Atan(net.conv("x", 4)), 3))
    picture_folder(tmp_path / "pictures/0", 12)
    (tmp_path / "devices.yaml").write_text("devices: {new: {runtime: evaluator, precisions: fp32}}")
    export = "export net.onnx --head lowest --calib pictures --effort fast --target"
    commands = {
        "float": f"{export} arm --precision fp32",
        "int8": f"{export} arm",
        "intel": f"{export} intel",
        "new": f"{export} new --eval pictures",
        "run": "run net-new pictures --draw drawn",
        "eval": "eval net-new pictures",
        "bench": "bench net-new --duration 0.02",
        "doctor": "doctor",
    }
    # Without `site`, an editable install cannot put the checkout in the copy's place.
    start = f"import sys; sys.path.append({sysconfig.get_path('purelib')!r})\n{_COMMANDS}"
    command = [sys.executable, "-S", "-c", start, json.dumps(list(commands.values()))]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    said = dict(zip(commands, map(json.loads, done.stdout.split("\0")[:-1]), strict=True))

    assert "ATAN2" in {op["name"] for op in said["float"]["operators"]}
    assert {op["precision"] for op in said["int8"]["operators"]} <= {"int8", "int32"}
    assert said["new"]["verification"]["detection_agreement"] == 1
    hits = [entry["picks"][0]["index"] == 0 for entry in said["run"]]
    assert said["eval"]["hits"] == said["new"]["verification"]["accuracy"]["exported"]
    assert said["eval"]["hits"] == sum(hits) / 12
    assert len(list(tmp_path.glob("drawn/*.png"))) == 12
    assert said["bench"]["results"][0]["runtime"]["name"] == "evaluator"
    [machine] = said["doctor"]["machines"]
    assert {"runtime": "evaluator", "usable": True}.items() <= machine["runtimes"][-1].items()
