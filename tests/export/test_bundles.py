import errno
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke
from onnx_models import snr

from edgecnn import EdgeCNNError
from edgecnn.board.bundle import open_bundle
from edgecnn.export import export_model, pipeline
from edgecnn.export.destination import staged
from edgecnn.runtime import load

FORMAT_1 = Path(__file__).parents[1] / "released/stored/bundles/net-arm"


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.fixture
def bundle(model):
    return export_model(model, "arm", "out", effort="fast").path


def test_a_stored_bundle_of_format_1_still_opens(capfd):
    """Never export this fixture again: it stands for those that users keep."""
    opened = open_bundle(FORMAT_1)
    stored, outputs = opened.reference()
    tensor = opened.manifest.input
    image = (stored.transpose(0, 3, 1, 2) - np.float32(tensor.zero_point)) * tensor.scale
    expected = opened.manifest.outputs[0].decode(outputs[0])
    assert snr(expected, load(FORMAT_1).infer(image)[0]) > 35
    shown = invoke(capfd, "inspect", FORMAT_1, "--json").json
    assert _holds(shown, json.loads((FORMAT_1 / "manifest.json").read_bytes()))


def _holds(new, old):
    if isinstance(old, dict):
        return all(_holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return all(_holds(*pair) for pair in zip(new, old, strict=True))
    return new == old


def test_using_a_bundle_writes_nothing_into_it(bundle):
    before = contents(bundle)
    assert len(load(bundle).predict(np.zeros((20, 20, 3), np.uint8))) == 5
    assert contents(bundle) == before


def test_the_same_export_gives_the_same_bytes(model, pictures):
    first, second = (export_model(model, "arm", name, calib=pictures) for name in "ab")
    assert contents(first) == contents(second)


def test_a_bundle_is_replaced_whole(model, bundle):
    export_model(model, "intel", bundle, effort="fast")
    assert "model.tflite" not in contents(bundle)
    assert open_bundle(bundle).manifest.target.name == "intel"
    assert sorted(path.name for path in Path().iterdir()) == ["net.onnx", "out"]


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_that_is_not_a_bundle_is_never_replaced(model, name):
    Path("mine").mkdir()
    Path("mine", name).write_text("{}")
    with pytest.raises(EdgeCNNError, match="is not a bundle"):
        export_model(model, "onnx", "mine")
    assert contents("mine") == {name: b"{}"}


def test_a_file_that_the_user_put_in_a_bundle_is_not_lost(model, bundle):
    (bundle / "main.c").write_text("int main;")
    with pytest.raises(EdgeCNNError, match=r"main\.c"):
        export_model(model, "arm", bundle)
    assert (bundle / "main.c").exists()


@pytest.mark.parametrize(
    "fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
def test_a_full_disk_or_ctrl_c_leaves_the_earlier_bundle(capfd, model, bundle, monkeypatch, fault):
    def fail(*_):
        raise fault

    before = contents(bundle)
    monkeypatch.setattr(pipeline, "seal", fail)
    result = invoke(capfd, "export", model, "--target", "onnx", "-o", bundle)
    assert result.status == 1
    assert "No space left" in result.err or "Aborted" in result.err
    assert contents(bundle) == before
    assert sorted(path.name for path in Path().iterdir()) == ["net.onnx", "out"]


def test_a_kill_leaves_the_earlier_bundle_and_the_next_export_clears_up(model, bundle):
    before = contents(bundle)
    script = (
        "import os, pathlib; from edgecnn.export.destination import staged\n"
        "with staged(pathlib.Path('out')) as folder:\n"
        "    (folder / 'model.tflite').write_text('half'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert contents(bundle) == before
    assert len(list(Path().iterdir())) == 3
    export_model(model, "onnx", bundle)
    assert len(list(Path().iterdir())) == 2


def test_exports_at_once_leave_one_whole_bundle(model, bundle):
    versions = [contents(bundle), contents(export_model(model, "onnx", "other"))]

    def write(number):
        with staged(Path("shared")) as folder:
            for name, content in versions[number % 2].items():
                (folder / name).write_bytes(content)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(40)))
    assert contents("shared") in versions


@pytest.mark.parametrize("name", ["model.tflite", "reference_input.bin", "manifest.json"])
def test_a_cut_off_file_is_caught(bundle, name):
    (bundle / name).write_bytes((bundle / name).read_bytes()[:-20])
    with pytest.raises(EdgeCNNError, match=f"{name}' is damaged"):
        load(bundle)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda m: m.update(format=4), "Upgrade edgecnn"),
        (lambda m: m["files"].update({"../net.onnx": "0"}), "outside it"),
        (lambda m: m["files"].update({"/etc/hostname": "0"}), "outside it"),
        (lambda m: m["files"].pop("model.tflite"), "hash is not"),
        (lambda m: m.pop("input"), "is damaged"),
        (lambda m: m["head"].update(classes="ten"), "is damaged"),
        (lambda m: m.update(labels=["x" * 2**24]), "over 16 MiB"),
    ],
)
def test_a_manifest_is_checked(bundle, change, expected):
    manifest = json.loads((bundle / "manifest.json").read_bytes())
    change(manifest)
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(EdgeCNNError, match=expected):
        load(bundle)
