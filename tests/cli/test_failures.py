"""Commands that fail, or run in odd places, and what they must not lose."""

import json
import os
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from cli_runner import invoke
from data_sets import save_image
from onnx import helper, numpy_helper, save
from PIL import Image
from released.recorded import STORED

from edgecnn import EdgeCNNError
from edgecnn.cli import edgecnn
from edgecnn.export import export_model
from edgecnn.runtime import load

BUNDLE = STORED / "bundles/net-arm"
LATIN = os.fsdecode(b"caf\xe9")


def save_model(file):
    """A 1×1 convolution, for images of any size."""
    x, y = (helper.make_tensor_value_info(name, 1, [1, 3, "h", "w"]) for name in "xy")
    weights = numpy_helper.from_array(np.eye(3, dtype="f4")[..., None, None], "w")
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"])], "", [x], [y], [weights]
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), file)
    return file


@pytest.fixture
def export(tmp_path):
    def export(output, side=8, target="onnx", **options):
        model = save_model(tmp_path / "m.onnx")
        options = {"input_shape": (1, 3, side, side), "scale": 1 / 255} | options
        return export_model(model, target, output, **options).path

    return export


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("run nope a.jpg", 2),
        ("inspect .", 1),
        ("export lenet5 --target nope", 2),
        ("export lenet5", 2),
        ("bench a --duration soon", 2),
        ("nope", 2),
    ],
)
def test_a_failure_is_one_json_document(line, status, capfd):
    result = invoke(capfd, *line.split(), "--json")
    assert result.status == status and json.loads(result.out)["error"] in result.err


def test_a_result_that_fails_holds_its_error(capfd):
    result = invoke(capfd, "bench", BUNDLE, "--duration", 0.1, "--budget", 1e-6, "--json")
    document = json.loads(result.out)
    assert result.status == 1 and document["results"] and "over the budget" in document["error"]


def test_a_run_goes_on_after_a_bad_image(tmp_path, capfd):
    files = [tmp_path / name for name in ("a.png", "cut.png", "empty.png", "deep.tif", "b.png")]
    for file in files[::4]:
        save_image(file)
    files[1].write_bytes(files[0].read_bytes()[:30])
    files[2].touch()
    Image.new("F", (8, 8)).save(files[3])
    result = invoke(capfd, "run", BUNDLE, *files, "--json")
    assert result.status == 1 and all(file.name in result.err for file in files[1:4])
    assert ["error" in entry for entry in json.loads(result.out)] == [0, 1, 1, 1, 0]
    assert "b.png" in invoke(capfd, "run", BUNDLE, *files).out


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_run_keeps_no_outputs(flags, export, tmp_path):
    bundle, peaks = export(tmp_path / "b", 32), []
    save_image(image := tmp_path / "a.png")
    for count in (2, 2, 12):
        tracemalloc.start()
        with pytest.raises(SystemExit, match="0"):
            edgecnn(["run", str(bundle), *[str(image)] * count, *flags])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_escape_codes_do_not_reach_the_terminal(tmp_path, capfd):
    bundle = shutil.copytree(BUNDLE, tmp_path / "b")
    manifest, codes = json.loads((bundle / "manifest.json").read_bytes()), "\x1b]0;x\x07\x9b2J"
    manifest["labels"] = [f"cat{codes}"] * manifest["head"]["classes"]
    manifest["model"] = manifest["weights"]["warning"] = codes
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    save_image(image := tmp_path / "a.png")
    for line in (["run", bundle, image], ["inspect", bundle], ["run", bundle, f"{codes}.png"]):
        result = invoke(capfd, *line)
        assert "]0;x2J" in result.out + result.err
        assert not set("\x1b\x07\x9b") & set(result.out + result.err)


@pytest.mark.parametrize(
    ("ending", "status"), [(">&-", 0), ("2>&-", 0), ("<&- >&- 2>&-", 0), (">/dev/full", 1)]
)
def test_a_closed_stream_gives_no_traceback(ending, status):
    line = ["sh", "-c", f'"$0" -m edgecnn inspect "$1" {ending}', sys.executable, BUNDLE]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr
    assert ("net" in done.stdout) == (ending == "2>&-")


def test_work_goes_on_when_its_warnings_cannot_be_printed(tmp_path):
    save_image(tmp_path / "a.png")
    (tmp_path / "b.heic").touch()
    line = [
        "sh",
        "-c",
        '"$0" -m edgecnn run "$1" "$2" 2>/dev/full',
        sys.executable,
        BUNDLE,
        tmp_path,
    ]
    assert "a.png" in subprocess.check_output(line, text=True)


@pytest.mark.parametrize("target", ["onnx", "arm", "intel"])
def test_paths_that_are_not_utf8(target, tmp_path, capfd):
    save_image(image := tmp_path / LATIN / f"{LATIN}.png")
    model, bundle = save_model(image.with_suffix(".onnx")), image.with_suffix("")
    given = ["--input-shape", "1,3,8,8", "--precision", "fp32", "--std", "1"]
    for line in (
        ["export", model, "--target", target, "-o", bundle, *given],
        ["run", bundle, image],
        ["inspect", model],
        ["bench", bundle, "--duration", 0.1, "--layers", "-o", image.with_suffix(".json")],
    ):
        result = invoke(capfd, *line)
        assert result.status == 0, result.err


def test_the_current_folder_is_not_replaced(export, tmp_path, monkeypatch):
    (folder := tmp_path / "out").mkdir()
    monkeypatch.chdir(folder)
    with pytest.raises(EdgeCNNError, match="is the current folder"):
        export(".")
    assert not any(folder.iterdir()) and sorted(x.name for x in tmp_path.iterdir()) == [
        "m.onnx",
        "out",
    ]


@pytest.mark.parametrize("name", ["", "model.onnx"])
def test_nor_is_a_write_protected_bundle(name, export, tmp_path):
    (export(bundle := tmp_path / "b") / name).chmod(0o555)
    with pytest.raises(EdgeCNNError, match="write-protected"):
        export(bundle, 16)
    assert load(bundle).infer(np.zeros((1, 3, 8, 8))) and not list(tmp_path.glob(".*"))


def test_an_export_says_what_it_replaced(export, tmp_path, caplog):
    export(export(tmp_path / "b"), 16)
    assert "which held m for onnx in fp32, with the input shape 1,3,8,8" in caplog.text


@pytest.mark.parametrize("text", [None, "", '{"format": 1', "[]", "files"])
def test_a_damaged_bundle_can_be_exported_again(text, export, tmp_path):
    file = export(bundle := tmp_path / "b") / "manifest.json"
    if text is None:
        file.unlink()
    else:
        emptied = json.dumps(json.loads(file.read_bytes()) | {"files": {}})
        file.write_text(emptied if text == "files" else text)
    (bundle / "model.tflite").write_text("the user's")
    with pytest.raises(EdgeCNNError, match="would be lost"):
        export(bundle)
    (bundle / "model.tflite").unlink()
    assert load(export(bundle)).infer(np.zeros((1, 3, 8, 8)))


@pytest.mark.parametrize(
    ("scale", "brightest", "warned"), [(1 / 255, 255, 1), (1 / 255, 1, 0), (1, 255, 0), (1, 1, 1)]
)
def test_infer_warns_once_of_other_units(scale, brightest, warned, export, tmp_path, caplog):
    model = load(export(tmp_path / "b", scale=scale))
    for _ in range(2):
        model.infer(np.linspace(0, brightest, 192).reshape(1, 3, 8, 8))
    assert caplog.text.count("but this model takes") == warned


def test_pillows_limit_is_left_alone(tmp_path):
    save_image(image := tmp_path / "a.png")
    code = (
        "import sys; from PIL import Image; usual = Image.MAX_IMAGE_PIXELS; import edgecnn.runtime;"
        "edgecnn.runtime.load(sys.argv[1]).predict(sys.argv[2]);"
        "assert Image.MAX_IMAGE_PIXELS == usual"
    )
    subprocess.run([sys.executable, "-c", code, BUNDLE, image], check=True)
