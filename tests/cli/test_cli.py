import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from cli_runner import invoke, spawn
from PIL import Image

from edgecnn.runtime import load


def test_help_imports_no_framework():
    script = (
        "import sys; from edgecnn.cli import edgecnn\n"
        "for name in edgecnn.commands: edgecnn([name, '--help'], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "--max-drop" in done.stdout, done.stderr
    frameworks = {"torch", "onnx", "onnxruntime", "openvino", "ai_edge_litert", "matplotlib"}
    assert frameworks.isdisjoint(done.stderr.split())


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        ("resnet81 --target arm", 2, "Did you mean 'resnet18'"),
        ("net.onnx --target jetsn", 2, "Did you mean 'jetson'"),
        ("net.onnx --target arm --precision in8", 2, "Did you mean 'int8'"),
        ("net.onnx --target arm --precision fp16", 2, "Use --precision int8 or fp32"),
        ("net.onnx --target jetson-nano --precision int8", 2, "has no int8 arithmetic"),
        ("net.onnx --target arm --effort bset", 2, "Did you mean 'best'"),
        ("net.onnx --target arm --calib photo", 2, "photos"),
        ("net.onnx --target arm --calib photos", 1, "There are no images"),
        ("nets.onnx --target arm", 2, "net.onnx"),
        ("model_best.pth.tar --target arm", 2, "add --weights model_best.pth.tar"),
        ("lenet5 --target arm --weights tuned.pth", 2, "tuned.pt'"),
        ("lenet5 --target arm --weights tuned.pt", 1, "tuned.pt"),
        ("net.onnx --target arm --max-drop 1", 2, "Add --eval"),
        ("net.onnx --target arm --eval photos --max-drop nan", 2, "--max-drop is in points"),
        ("net.onnx --target arm --max-drop 1", 2, "Add --eval"),
        ("net.onnx --target arm --split train", 2, "Add --calib"),
        ("net.onnx --target arm --mean 124,116,104", 2, "Add --scale 1"),
        ("net.onnx --target arm --input-shape 3,16,16", 2, "takes only 1,3,16,16"),
        ("net.onnx --target arm --input-shape 1,3,99999,99999", 2, "at most"),
        ("net.onnx --target arm --head yolov8", 1, "Use --head raw"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(capfd, model, arguments, status, expected):
    Path("photos").mkdir()
    Path("tuned.pt").write_text("not weights")
    before = set(Path().iterdir())
    result = invoke(capfd, "export", *arguments.split())
    assert expected in result.err
    assert (result.status, result.out, result.err.count("Error:")) == (status, "", 1)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("target", ["arm", "intel", "jetson", "onnx"])
def test_export_then_use(capfd, model, pictures, target):
    exported = invoke(capfd, "export", model, "--target", target, "--calib", pictures, "--json")
    bundle, verification = exported.json["bundle"], exported.json["verification"]
    assert (bundle, exported.err) == (f"net-{target}", "")
    assert (verification["images"], verification["generated"]) == (2, False)
    assert verification["outputs"][0]["snr_db"] > 25

    loaded = load(bundle)
    for picture in pictures.iterdir():  # three in four are filed under the model's own answer
        wrong = int(picture.stem) % 4 == 0
        folder = Path("data", str(loaded.predict(picture)[wrong].index))
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(picture, folder)
    score = invoke(capfd, "eval", bundle, "data", "--json").json
    assert (score["top1"], score["top5"], score["images"]) == (0.75, 1, 12)
    assert invoke(capfd, "inspect", bundle, "--json").json == exported.json
    assert "Conv" in invoke(capfd, "inspect", bundle).out.title()


@pytest.mark.slow
def test_libraries_stay_quiet_and_warnings_go_to_stderr(tmp_path):
    result = spawn(
        "export", "lenet5", "--target", "arm", "--effort", "fast", "--json", cwd=tmp_path
    )
    assert result.json["weights"]["source"] == "random"
    weights, images = result.err.splitlines()
    assert "good for timing only" in weights
    assert "--weights FILE" in weights
    assert "Real ones are better" in images
    Image.new("L", (28, 28)).save(tmp_path / "digit.png")
    assert spawn("run", "lenet5-arm", "digit.png", cwd=tmp_path).err.splitlines() == [weights]


def test_the_name_tells_a_precision_that_is_not_the_targets(capfd, model):
    result = invoke(capfd, "export", model, "--target", "rpi5", "--precision", "fp32", "--json")
    assert (result.json["bundle"], result.json["target"]["threads"]) == ("net-rpi5-fp32", 4)


@pytest.mark.parametrize(
    ("target", "command"),
    [("jetson", "edgecnn build net-jetson"), ("jetson-nano", "trtexec --onnx=model.onnx")],
)
def test_without_a_gpu_export_says_how_to_build(capfd, model, monkeypatch, target, command):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    out = invoke(capfd, "export", model, "--target", target).out
    assert "engine is built on the board" in out
    assert command in out
    assert "in onnxruntime" in out


def test_export_marks_what_it_assumed(capfd, model):
    result = invoke(capfd, "export", model, "--target", "onnx", "--std", "0.5", "--bgr", "--json")
    assert result.json["assumed"] == ["resize", "interpolation", "scale", "mean"]
    assert result.json["preprocessing"]["std"] == [0.5] * 3


@pytest.mark.slow
def test_a_failed_download_offers_other_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    result = spawn("export", "resnet18", "--target", "arm", cwd=tmp_path)
    assert result.status == 1
    assert "--weights FILE" in result.err
    assert "--weights random" in result.err
    assert "Traceback" not in result.err


def test_version(capfd):
    assert invoke(capfd, "--version").out == f"edgecnn, version {metadata.version('edgecnn')}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("ex", ["export"]),
        ("export net.onnx --calib-", ["--calib-split"]),
        ("export net.onnx --target rpi", ["rpi4", "rpi5"]),
        ("export net.onnx --precision fp", ["fp32", "fp16"]),
        ("export net.onnx --calib pho", ["-o", "default"]),  # which is bash's own, of paths
        ("run bundle pho", ["-o", "default"]),
    ],
)
def test_the_manuals_line_completes_in_bash(tmp_path, typed, expected):
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text(encoding="utf-8")
    script = f"""{re.search(r"bash . `(.*)`", manual)[1]}
        compopt() {{ echo "$@"; }}
        COMP_WORDS=(edgecnn {typed}) COMP_CWORD={len(typed.split())}
        _edgecnn_completion edgecnn
        echo "${{COMPREPLY[@]}}"
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, env={"PATH": path})
    assert done.decode().split() == expected
