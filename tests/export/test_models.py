"""One built-in model of each family, for every target."""

import boards
import pytest
import tensorrt_rtx_builder
from onnx_models import snr
from reduced import load_reduced
from sources import exporter

pytestmark = pytest.mark.slow

FAMILIES = (
    *("lenet5", "alexnet", "vgg16", "googlenet", "resnet50", "seresnet50", "xception"),
    *("mobilenetv2", "mixer-s16", "capsnet", "yolov1", "yolov1-darknet", "yolov1-resnet18"),
)


@pytest.fixture(scope="module", params=FAMILIES)
def export(request, tmp_path_factory):
    return exporter(load_reduced(request.param), tmp_path_factory.mktemp(request.param))


def fidelity(bundle):
    return min(check.snr_db for check in bundle.manifest.verification.outputs)


@pytest.mark.parametrize(("precision", "least"), [("fp16", 35), ("int8", 12)])
def test_jetson(export, precision, least):
    bundle = export("jetson-xavier-nx", precision)
    assert fidelity(bundle) > least
    assert tensorrt_rtx_builder.build(bundle.model_files[0])


def test_intel(export):
    assert fidelity(export("intel", "int8")) > 12


def test_arm_is_all_integer_and_runs_in_the_old_runtime(export, tmp_path):
    bundle = export("arm", "int8")
    assert fidelity(bundle) > 12
    assert {op.precision for op in bundle.manifest.operators} <= {"int8", "int32"}
    assert {t.dtype for t in (bundle.manifest.input, *bundle.manifest.outputs)} == {"int8"}
    [(runtime, there, here)] = boards.run_references(boards.old_python(), [bundle], tmp_path)
    assert runtime == "tflite-runtime"
    assert snr(here[0], there[0]) > 15
