"""What the C runner checked on opening is what runs. TensorRT is a stand-in."""

import shutil
import subprocess
from pathlib import Path

import boards
import needs
import numpy as np
import pytest
import tensorrt_stand_in
from c_runner import BAD_BUNDLE, RUNTIME_FAILED, STAND_IN, check_runner, numbers, start
from cli_runner import invoke
from onnx_models import Net
from overwriting import NANO_BUNDLES, OVERWRITES, exported, with_reference
from released.questions import BUNDLES

from edgecnn.board.bundle import open_bundle
from edgecnn.board.engines.tensorrt.options import TIE
from edgecnn.export import export_model
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)


@pytest.fixture
def runner(sanitised):
    return [sanitised / "runner"]


@pytest.mark.parametrize("target", ["arm", "intel", "onnx"])
def test_what_runs_is_what_was_verified(runner, tmp_path, target):
    old, new = (exported(tmp_path, target, seed) for seed in (0, 1))
    expected = np.float32(numbers(load(old, 1).predict(PIXELS)))
    for number, command in enumerate(OVERWRITES):
        live = shutil.copytree(old, tmp_path / str(number))
        done = start(runner, live, PIXELS, tmp_path, AFTER_OPENING=command, OLD=live, NEW=new)
        assert done.returncode == 0, done.stderr
        assert np.array_equal(np.float32(done.stdout.split()), expected)

    half_way = shutil.copytree(old, tmp_path / "half")
    shutil.copy(new / "manifest.json", half_way)
    done = start(runner, half_way, PIXELS, tmp_path)
    assert done.returncode == BAD_BUNDLE and "a copy is under way" in done.stderr

    other = with_reference(old, tmp_path / "other", lambda y: y[:, ::-1])
    done = start(runner, other, PIXELS, tmp_path)
    assert done.returncode == RUNTIME_FAILED and "gives the wrong" in done.stderr


def test_openvino_2024_numbers_its_types_differently(runner, tmp_path):
    [packages] = boards.folder("python3.8-intel").glob("lib/python3.8/site-packages")
    path = exported(tmp_path, "intel", 0)
    settings = {"EDGECNN_RUNTIME_PATH": packages, "ASAN_OPTIONS": "detect_leaks=0"}
    check_runner(runner, path, PIXELS, tmp_path, 1e-5, **settings)


def test_openvino_opens_a_model_without_weights(runner, tmp_path):
    net = Net((1, 3, 16, 16))
    source, options = net.save(tmp_path / "net.onnx", net.Relu("x")), {"head": "raw", "scale": 1}
    bundle = export_model(source, "intel", tmp_path / "net", precision="fp32", **options)
    assert not bundle.model_files[1].stat().st_size
    check_runner(runner, bundle, PIXELS, tmp_path)


def test_random_weights_are_told(runner, tmp_path):
    random = export_model("lenet5", "onnx", tmp_path / "random")
    said = check_runner(runner, random, PIXELS, tmp_path, 1e-6).stderr
    assert f"untrained: {random.manifest.weights.warning}\n" in said
    trained = exported(tmp_path, "onnx", 0)
    assert "untrained" not in check_runner(runner, trained, PIXELS, tmp_path).stderr


def test_an_old_bundle_that_a_nano_misreads_is_refused(runner, tmp_path):
    for name in ("clip", "pad"):
        done = start(runner, NANO_BUNDLES / name, PIXELS, tmp_path)
        assert done.returncode == BAD_BUNDLE
        assert (
            f"TensorRT 8.2, which misreads the fp16 constants of its {name.title()}" in done.stderr
        )
    done = start(runner, NANO_BUNDLES / "reflect", PIXELS, tmp_path)
    assert done.returncode != BAD_BUNDLE and "misreads" not in done.stderr


class Jetson:
    """A bundle in `folder` whose model gives its input's first values times a gain, as the
    stand-in's engines do."""

    def __init__(self, runner, libraries, scratch):
        self.runner, self.libraries, self.scratch = runner, libraries, scratch
        self.folder = scratch / "live"
        self.export(2.0)

    def export(self, gain):
        """It arrives as scp brings it, which leaves the engine there."""
        net = Net((1, 3, 16, 16))
        y = net.Mul(net.Slice(net.Flatten("x"), [0], [100], [1]), gain)
        source, options = net.save(self.scratch / "net.onnx", y), {"head": "raw", "scale": 1 / 255}
        path = export_model(
            source, "jetson", self.scratch / "new", precision="fp32", **options
        ).path
        shutil.copytree(path, self.folder, dirs_exist_ok=True)
        self.plan = f"x 768 {y} 100 {gain}"
        self.expected = np.float32(numbers(load(path).predict(PIXELS)))

    def build(self, plan):
        (self.folder / "model.engine").write_text(plan)
        subprocess.run(TIE, shell=True, cwd=self.folder, check=True)

    def start(self, **settings):
        settings["EDGECNN_RUNTIME_PATH"] = self.libraries
        return start(self.runner, self.folder, PIXELS, self.scratch, **settings)

    def check_answers(self, **settings):
        done = self.start(**settings)
        assert np.array_equal(np.float32(done.stdout.split()), self.expected), done.stderr
        return done

    def refusal(self, **settings):
        done = self.start(**settings)
        assert (done.returncode, done.stdout) == (RUNTIME_FAILED, ""), done.stderr
        return done.stderr


@pytest.fixture(scope="module")
def libraries(run, tmp_path_factory):
    library = tmp_path_factory.mktemp("nvidia") / "libnvinfer.so.10"
    compiler = needs.program("c++")
    run(compiler, "-shared", "-fPIC", "-I", STAND_IN, STAND_IN / "library.cpp", "-o", library)
    for name in ("libcuda.so.1", "libnvinfer_plugin.so.10"):
        library.with_name(name).symlink_to(library)
    return library.parent


@pytest.fixture
def jetson(runner, libraries, tmp_path):
    return Jetson(runner, libraries, tmp_path)


def test_tensorrt_runs_an_engine_or_says_why_not(jetson):
    assert "model.engine' is missing" in jetson.refusal()
    for plan, fault in (("?", "not a plan"), ("x 1 y 1 1", "another model's")):
        jetson.build(plan)
        assert fault in (said := jetson.refusal()) and "edgecnn build" in said
    jetson.build(f"{jetson.plan} plugin")
    jetson.check_answers()
    jetson.build(jetson.plan)
    assert "cuMemAlloc_v2 failed: out of memory" in jetson.refusal(FULL="1")
    done = jetson.check_answers(AFTER_OPENING=OVERWRITES[1], OLD=jetson.folder)
    count, _, _, earlier, *_ = done.stderr.split()
    assert int(count) == 0 < int(earlier)


def test_an_engine_is_tied_to_its_export(jetson):
    engine, last_weeks = jetson.folder / "model.engine", jetson.plan
    engine.write_text(last_weeks)
    said = jetson.refusal()
    assert "model.engine.sha256 is missing" in said and said.endswith(f"{TIE}\n")
    assert f"edgecnn build '{jetson.folder}' -o '{engine}'" in said
    jetson.build(last_weeks)
    jetson.export(2.001)  # too close for the reference outputs to tell
    assert "was built from another export" in jetson.refusal()
    jetson.build(jetson.plan)
    jetson.check_answers()
    engine.write_text(last_weeks)
    assert "is not the engine that model.engine.sha256 names" in jetson.refusal()
    jetson.export(3.0)
    jetson.build(last_weeks)
    assert "gives the wrong" in jetson.refusal()


def test_an_engine_that_was_stored_with_a_release_needs_no_hashes(jetson):
    """Those releases wrote none. The reference outputs still show another model's engine."""
    stored = BUNDLES["doubled-jetson"]
    shutil.copytree(stored, jetson.folder, dirs_exist_ok=True)
    jetson.expected = 2 * preprocess(PIXELS, open_bundle(stored).manifest.frame).ravel()[:20]
    engine, plan = jetson.folder / "model.engine", "x 192 Mul2_0 20"
    engine.write_text(f"{plan} 3")
    assert "gives the wrong" in jetson.refusal()
    engine.write_text(f"{plan} 2")
    jetson.check_answers()
    jetson.build(f"{plan} 2")
    jetson.check_answers()
    engine.write_text(f"{plan} 2.001")
    assert "is not the engine that" in jetson.refusal()


def test_the_build_command_ties_its_engine(capfd, monkeypatch, jetson):
    trt = tensorrt_stand_in.install(monkeypatch)
    graph = (jetson.folder / "model.onnx").read_bytes()
    loaded = trt.Runtime(None).deserialize_cuda_engine(trt.signature + graph)
    monkeypatch.setattr(trt.Runtime, "deserialize_cuda_engine", lambda *_: loaded)
    cached = Path(invoke(capfd, "build", jetson.folder, "--json").json["engine"])
    cached.write_text(jetson.plan)  # in the form that the C stand-in reads
    assert invoke(capfd, "build", jetson.folder, "-o", jetson.folder / "model.engine").status == 0
    jetson.check_answers()
    subprocess.run(["sha256sum", "-c", "model.engine.sha256"], cwd=jetson.folder, check=True)
