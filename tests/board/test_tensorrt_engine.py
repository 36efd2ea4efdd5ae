"""The TensorRT engine class, its build and its cache.

All but the last test use a stand-in for the GPU, which is itself held to NVIDIA's signatures.
"""

import ctypes
import gc
import importlib
import inspect
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import needs
import numpy as np
import pytest
import tensorrt_stand_in as stand_in
from cli_runner import invoke
from onnx_models import Net, run, small_classifier, snr

from edgecnn.board.bundle import open_bundle
from edgecnn.board.engine import Unavailable, open_engine
from edgecnn.board.engines.tensorrt import build, cuda
from edgecnn.board.engines.tensorrt.build import TensorRt
from edgecnn.core import progress
from edgecnn.core.errors import EdgeCNNError
from edgecnn.export import export_model
from edgecnn.runtime import load

VERSIONS = ("8.5.2.2", "8.6.2", "10.3.0", "10.13.3.9", "11.0.0.114")
ENOUGH_DB = {"fp32": 80, "fp16": 40, "int8": 15}
BATCH = np.random.default_rng(0).random((3, 3, 16, 16), np.float32)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The source file, and its bundles by precision. Two outputs show a mix-up of buffers."""
    folder, net = tmp_path_factory.mktemp("jetson"), Net((1, 3, 16, 16))
    x = net.Relu(net.conv("x", 8, strides=[2, 2]))
    source = net.save(folder / "two.onnx", net.dense(x, 10), net.conv(x, 4))
    options = {"head": "raw", "mean": [0] * 3, "std": [1] * 3, "effort": "fast"}
    return source, {
        precision: export_model(
            source, "jetson-xavier-nx", folder / precision, precision=precision, **options
        )
        for precision in ENOUGH_DB
    }


@pytest.fixture
def half(exported):
    return exported[1]["fp16"]


def check_answers(model, source, precision):
    expected = zip(*(run(source, image[None]) for image in BATCH), strict=True)
    for ours, theirs in zip(model.infer(BATCH), expected, strict=True):
        assert snr(np.concatenate(theirs), ours) > ENOUGH_DB[precision]


def cached():
    return sorted((build.cache_folder() / "engines").glob("*.engine"))


@pytest.mark.parametrize("precision", ENOUGH_DB)
@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_is_told_the_precision_and_runs(monkeypatch, exported, version, precision):
    trt, (source, bundles) = stand_in.install(monkeypatch, version), exported
    check_answers(load(bundles[precision]), source, precision)
    ((network, config),) = trt.builds
    explicit_batch, strongly_typed = 1, 2 if trt.major == 10 else 1
    assert (network.flags, config.flags) == {
        (8, "fp32"): (explicit_batch, set()),
        (8, "fp16"): (explicit_batch, {"TF32", "FP16"}),
        (8, "int8"): (explicit_batch, {"TF32", "FP16", "INT8"}),
        (10, "fp32"): (strongly_typed, set()),
        (10, "fp16"): (strongly_typed, {"TF32"}),
        (10, "int8"): (0, {"TF32", "FP16", "INT8"}),
        (11, "fp32"): (strongly_typed, set()),
        (11, "fp16"): (strongly_typed, {"TF32"}),
        (11, "int8"): (strongly_typed, {"TF32"}),
    }[trt.major, precision]


@pytest.mark.parametrize(("version", "pins"), [("8.5.2.2", True), ("10.3.0", False)])
def test_layers_that_would_overflow_stay_in_fp32(monkeypatch, tmp_path, version, pins):
    net = Net((1, 3, 16, 16))
    large = net.Conv(net.Relu(net.conv("x", 8)), net.weight(8, 8, 1, 1) * 1e6)
    source = net.save(tmp_path / "large.onnx", net.conv(net.Tanh(large), 4))
    bundle = export_model(source, "jetson-xavier-nx", tmp_path / "large", effort="fast")
    trt = stand_in.install(monkeypatch, version)
    open_engine(bundle)
    ((network, config),) = trt.builds
    pinned = {x.name for x in network.layers if x.precision == x.output_type == trt.float32}
    assert bundle.manifest.fp32_layers
    assert pinned == (set(bundle.manifest.fp32_layers) if pins else set())
    assert ("OBEY_PRECISION_CONSTRAINTS" in config.flags) == pins


def test_calls_from_other_threads_and_the_memory_afterwards(monkeypatch, half):
    trt = stand_in.install(monkeypatch)
    model = load(half)
    expected = model.infer(BATCH)[1]
    with ThreadPoolExecutor(3) as pool:
        found = [outputs[1] for outputs in pool.map(model.infer, BATCH[:, None])]
    np.testing.assert_array_equal(np.concatenate(found), expected)
    assert len(trt.driver.memory) == 3
    del model
    gc.collect()
    assert not trt.driver.memory


def test_build_fills_the_cache_that_load_uses(capfd, monkeypatch, half, tmp_path):
    trt, copy = stand_in.install(monkeypatch), tmp_path / "new" / "model.engine"
    before = sorted(half.path.iterdir())
    built = invoke(capfd, "build", half.path, "--json").json
    assert built == {"engine": str(*cached()), "gpu": "Orin (sm_87)", "tensorrt": "10.3.0"}
    assert str(copy) in invoke(capfd, "build", half.path, "-o", copy).out.replace("\n", "")
    assert copy.read_bytes() == cached()[0].read_bytes()
    load(shutil.copytree(half.path, tmp_path / "moved"))
    assert len(trt.builds) == 1
    assert sorted(half.path.iterdir()) == before


@pytest.mark.parametrize("other", [{"gpu": "Xavier"}, {"version": "10.3.1"}])
def test_an_engine_from_another_machine_is_built_again(monkeypatch, exported, half, other):
    stand_in.install(monkeypatch)
    first = open_engine(half).file
    trt = stand_in.install(monkeypatch, **other)
    second = open_engine(half).file
    assert len(trt.builds) == 1 and cached() == sorted([first, second])
    shutil.copy(first, second)  # even under the right name
    check_answers(load(half), exported[0], "fp16")
    assert len(trt.builds) == 2


def test_other_weights_pins_or_platforms_have_engines_of_their_own(monkeypatch, tmp_path):
    first, second = (
        export_model(small_classifier(tmp_path / "a.onnx", seed), "jetson", tmp_path / str(seed))
        for seed in (0, 1)
    )
    pinned = replace(first, manifest=replace(first.manifest, fp32_layers=("a",)))
    stand_in.install(monkeypatch)
    files = {TensorRt().cache_file(bundle) for bundle in (first, second, pinned)}
    monkeypatch.setattr(platform, "machine", lambda: "other")
    assert len(files | {TensorRt().cache_file(first)}) == 4


@pytest.mark.parametrize("content", [b"", b"damaged"])
def test_a_damaged_engine_is_built_again(monkeypatch, exported, half, content):
    stand_in.install(monkeypatch)
    open_engine(half).file.write_bytes(content)
    check_answers(load(half), exported[0], "fp16")


def test_builds_share_a_timing_cache_that_may_be_damaged(monkeypatch, exported):
    trt, bundles = stand_in.install(monkeypatch), exported[1]
    for precision in ("fp32", "fp16"):
        open_engine(bundles[precision])
    [timings] = (build.cache_folder() / "engines").glob("*.timings")
    assert timings.read_bytes() == b"++"
    timings.write_bytes(b"damaged")
    open_engine(bundles["int8"])
    assert timings.read_bytes() == b"+" and len(trt.builds) == 3


def test_a_cached_engine_finds_its_plugins(monkeypatch, tmp_path):
    net = Net((1, 3, 16, 16), opset=13)
    y = net.RoiAlign("x", [[0.0, 0, 8, 8]], [0], output_height=2, output_width=2)
    source = net.save(tmp_path / "roi.onnx", y)
    bundle = export_model(source, "jetson", tmp_path / "roi", head="raw", scale=1 / 255)
    for builds in (1, 0):  # each in a process of its own
        trt = stand_in.install(monkeypatch)
        open_engine(bundle)
        assert len(trt.builds) == builds


def test_tensorrt_11_refuses_a_dla_bundle(capfd, monkeypatch, bundle):
    path, trt = bundle("jetson-orin-dla"), stand_in.install(monkeypatch, VERSIONS[-1])
    result = invoke(capfd, "build", path)
    assert result.status == 1 and "TensorRT 11 cannot build a DLA bundle" in result.err
    assert not trt.builds


def test_a_build_shows_its_progress(monkeypatch, half):
    stand_in.install(monkeypatch)
    shares = []
    monkeypatch.setattr(progress, "percent_bar", lambda label: nullcontext(shares.append))
    open_engine(half)
    assert shares == [0.1, 0.5, 1]


def test_another_models_engine_is_never_run(monkeypatch, bundle, half):
    other = open_bundle(bundle("jetson"))
    stand_in.install(monkeypatch)
    shutil.copy(open_engine(other).file, file := open_engine(half).file)
    with pytest.raises(EdgeCNNError, match=f"no tensor.*Delete '{re.escape(str(file))}'"):
        load(half)


_KILLED = """
import os, sys, pytest, tensorrt_stand_in
from edgecnn.cli import edgecnn
trt = tensorrt_stand_in.install(pytest.MonkeyPatch())
{victim} = lambda *_: os.kill(os.getpid(), 9)
edgecnn(["build", sys.argv[1]])
"""


@pytest.mark.parametrize("victim", ["trt.Builder.build_serialized_network", "os.fsync"])
def test_a_kill_during_a_build_leaves_the_cache_whole(monkeypatch, exported, tmp_path, victim):
    source, bundles = exported
    monkeypatch.setattr(build, "cache_folder", lambda: tmp_path / "edgecnn")
    trt = stand_in.install(monkeypatch)
    earlier = open_engine(bundles["fp32"]).file
    content = earlier.read_bytes()
    more = {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(Path(stand_in.__file__).parent)}
    command = [sys.executable, "-c", _KILLED.format(victim=victim), bundles["fp16"].path]
    assert subprocess.run(command, env=os.environ | more).returncode == -signal.SIGKILL
    assert cached() == [earlier] and earlier.read_bytes() == content
    check_answers(load(bundles["fp16"]), source, "fp16")
    assert len(trt.builds) == len(cached()) == 2


def _refuse(parser, model):
    parser.errors += ["no importer for op Foo", "second reason"]
    return False


@pytest.mark.parametrize(
    ("kind", "method", "fault", "message"),
    [
        (stand_in.OnnxParser, "parse", _refuse, "op Foo; second reason"),
        (stand_in.Builder, "build_serialized_network", lambda *_: None, "could not build"),
        (stand_in.ICudaEngine, "create_execution_context", lambda *_: None, "GPU memory"),
        (stand_in.Driver, "cuMemAlloc_v2", lambda *_: 2, "out of memory"),
    ],
)
def test_a_failure_gives_its_reason(capfd, monkeypatch, half, kind, method, fault, message):
    stand_in.install(monkeypatch)
    monkeypatch.setattr(kind, method, fault)
    result = invoke(capfd, "build", half.path)
    assert (result.status, result.out) == (1, "") and message in result.err


def test_a_failed_call_gives_no_stale_outputs(monkeypatch, half):
    stand_in.install(monkeypatch)
    monkeypatch.setattr(stand_in.IExecutionContext, "execute_async_v3", lambda *_: False)
    with pytest.raises(EdgeCNNError, match="could not run"):
        load(half).infer(BATCH)


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        (None, "--system-site-packages"),
        ({"gpu": None}, "no CUDA-capable device"),
        ({"version": "8.2.1.8"}, "trtexec line"),
    ],
)
def test_what_is_missing_is_said(capfd, monkeypatch, half, machine, message):
    if machine is None:
        monkeypatch.setitem(sys.modules, "tensorrt", None)
    else:
        stand_in.install(monkeypatch, **machine)
    result = invoke(capfd, "build", half.path)
    assert result.status == 1 and message in result.err and not cached()
    monkeypatch.setattr(build, "on_jetson", lambda: False)
    assert open_engine(half, stand_in=True).info.stand_in
    monkeypatch.setattr(build, "on_jetson", lambda: True)  # a CPU must not hide the fault there
    with pytest.raises(EdgeCNNError, match=message):
        load(half)


def test_wrong_usage_of_build_loses_nothing(capfd, monkeypatch, bundle, half):
    other, trt = bundle("arm"), stand_in.install(monkeypatch)
    assert invoke(capfd, "build", other).status == 2
    for name in ("", "model.onnx", "manifest.json"):
        assert invoke(capfd, "build", half.path, "-o", half.path / name).status == 2
    assert not trt.builds and open_bundle(half.path).manifest == half.manifest


@pytest.fixture
def rtx():
    """TensorRT-RTX has the Python interface of TensorRT 11, and builds without a GPU."""
    if not importlib.util.find_spec("tensorrt_rtx"):
        needs.unavailable("tensorrt-rtx is not installed")
    return importlib.import_module("tensorrt_rtx")


def _signatures(method):
    """The parameters' names in each overload that pybind lists, and how many have no default."""
    for text in re.findall(rf"{method.__name__}\((self: .*)\) ->", method.__doc__):
        parameters = re.split(r", (?=\w+: )", text)
        yield [p.partition(":")[0] for p in parameters], sum(" = " not in p for p in parameters)


def test_the_stand_in_has_the_real_modules_signatures(monkeypatch, rtx):
    trt, checked = stand_in.install(monkeypatch, VERSIONS[-1]), 0
    for name, kind in inspect.getmembers(stand_in, inspect.isclass):
        if kind.__module__ != stand_in.__name__ or kind is stand_in.Driver:
            continue
        for member, ours in vars(kind).items():
            constructor = member == "__init__" and hasattr(trt, name)
            # Setting a layer's type went with weak typing, so this module cannot vouch for it.
            if (member.startswith("_") and not constructor) or member == "set_output_type":
                continue
            real = getattr(getattr(rtx, name), member)
            assert callable(real) == callable(ours), (name, member)
            if callable(ours):
                names = list(inspect.signature(ours).parameters)
                assert any(
                    names == theirs[: len(names)] and len(names) >= required
                    for theirs, required in _signatures(real)
                ), (name, member)
                checked += 1
    assert checked >= 17
    for name in ("NetworkDefinitionCreationFlag", "BuilderFlag", "MemoryPoolType"):
        assert getattr(trt, name).__members__.keys() <= getattr(rtx, name).__members__.keys()
    strong = (module.NetworkDefinitionCreationFlag.STRONGLY_TYPED for module in (trt, rtx))
    assert len(set(map(int, strong))) == 1


@pytest.mark.parametrize("precision", ENOUGH_DB)
def test_our_build_drives_nvidias_own_builder(monkeypatch, rtx, exported, precision):
    stand_in.install(monkeypatch)  # for its driver
    monkeypatch.setitem(sys.modules, "tensorrt", rtx)
    monkeypatch.setattr(rtx, "__version__", VERSIONS[-1])
    shares = []
    monkeypatch.setattr(progress, "percent_bar", lambda label: nullcontext(shares.append))
    file = TensorRt().build(exported[1][precision])
    assert cached() == [file] and file.stat().st_size > 1000
    assert 0 < min(shares) < max(shares) <= 1


def _fits(argument, declared):
    """Without prototypes, ctypes passes a Python int as a C int, which would cut an address."""
    scalars = {"int": 4, "unsigned int": 4, "CUdevice": 4, "CUresult": 4, "CUdevice_attribute": 4}
    sizes = scalars | dict.fromkeys(["size_t", "CUdeviceptr", "CUcontext", "CUstream"], 8)
    kind = re.sub(r"const |\s*\w+$", "", declared.strip())
    if kind == "void *":
        return isinstance(argument, ctypes.c_void_p)
    if kind == "char *":
        return isinstance(argument, ctypes.Array)
    if kind.endswith("*"):
        return ctypes.sizeof(argument._obj) == (sizes | {"char *": 8})[kind[:-1].strip()]
    return (4 if isinstance(argument, int) else ctypes.sizeof(argument)) == sizes[kind]


def test_every_cuda_call_fits_its_prototype(monkeypatch, half):
    file = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "include", "cuda.h")
    if not file.exists():
        needs.unavailable("nvidia-cuda-runtime, which has cuda.h, is not installed")
    header, calls = file.read_text(), []
    functions = {name: value for name, value in vars(stand_in.Driver).items() if "cu" in name[:2]}
    del functions["current"]
    for name, function in functions.items():

        def recorded(self, *arguments, name=name, function=function):
            calls.append((name, arguments))
            return function(self, *arguments)

        monkeypatch.setattr(stand_in.Driver, name, recorded)
    stand_in.install(monkeypatch, gpu=None)
    with pytest.raises(Unavailable):
        TensorRt()
    stand_in.install(monkeypatch)
    load(half).infer(BATCH)
    gc.collect()
    assert {name for name, _ in calls} == functions.keys()
    for symbol, arguments in calls:
        # The library keeps each function's first, 32-bit form under its plain name.
        name = symbol.removesuffix("_v2")
        newer = re.search(rf"#define {name} +(?:\w+\()?({name}_v\d)", header)
        assert symbol == (newer[1] if newer else name)
        parameters = re.search(rf"CUresult CUDAAPI {name}\((.*?)\);", header)[1].split(",")
        for argument, declared in zip(arguments, parameters, strict=True):
            assert _fits(argument, declared), (name, declared)
    numbers = re.findall(r"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_M..OR = (\d+)", header)
    assert tuple(map(int, numbers)) == cuda._COMPUTE_CAPABILITY


@pytest.mark.parametrize("precision", ENOUGH_DB)
def test_on_a_real_gpu(capfd, exported, precision):
    try:
        tensorrt = TensorRt()
    except Unavailable as error:
        pytest.skip(f"needs a GPU and TensorRT: {error}")
    source, bundle = exported[0], exported[1][precision]
    built = Path(invoke(capfd, "build", bundle.path, "--json").json["engine"])
    stamp = built.stat().st_mtime_ns
    check_answers(load(bundle), source, precision)
    engine = open_engine(bundle)
    assert (engine.info.runtime, engine.info.device) == ("tensorrt", tensorrt.gpu.name)
    assert sum(step.ms for step in engine.profile(bundle.reference()[0], 5)) > 0
    assert built.stat().st_mtime_ns == stamp
