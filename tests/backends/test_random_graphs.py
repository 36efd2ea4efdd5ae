"""Each writer against ONNX Runtime, on seeded random graphs."""

import os

import boards
import numpy as np
import pytest
import tensorrt_rtx_builder
from onnx_models import run, snr
from pictures import picture_folder
from random_graphs import random_graph

from edgecnn.core.images import read_image
from edgecnn.export import export_model
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

SEEDS = range(int(os.environ.get("EDGECNN_TEST_GRAPHS", 24)))
LEAST_DB = {"fp32": 115, "fp16": 50, "int8": 15}
# By seed, for the worst channel on the worst target. Further seeds have only the bound above.
INT8_DB = (26, 24, 28, 31, 26, 17, 31, 31, 31, 32, 28, 32)
INT8_DB += (16, 25, 26, 24, 30, 40, 24, 23, 34, 26, 18, 28)
PRECISIONS = {"onnx": ["fp32"], "arm": ["fp32", "int8"], "intel": LEAST_DB, "jetson": LEAST_DB}


def worst_channel(source, exported):
    """Each index of the first axis after the batch, on its own scale. Faint ones get a floor."""
    source, errors = (
        np.square(np.float64(x)).reshape(len(x), x.shape[1] if x.ndim > 2 else 1, -1).mean((0, 2))
        for x in (source, exported - source)
    )
    return 10 * np.log10(np.min(np.maximum(source, source.mean() / 10) / errors.clip(1e-300)))


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    return picture_folder(tmp_path_factory.mktemp("pictures"), 16, (24, 24))


@pytest.mark.parametrize("target", PRECISIONS)
@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n > 3)) for n in SEEDS]
)
def test_the_file_computes_what_onnx_runtime_does(tmp_path, calibration, seed, target):
    model = random_graph(seed, tmp_path / "graph.onnx")
    for precision in PRECISIONS[target]:
        options = {"precision": precision, "calib": calibration, "head": "raw"}
        options["effort"] = "fast" if seed % 3 == 0 else "default"
        bundle = export_model(model, target, tmp_path / precision, **options)
        spec = bundle.manifest.preprocessing
        images = [preprocess(read_image(file), spec) for file in sorted(calibration.iterdir())[:4]]
        expected = map(np.concatenate, zip(*(run(model, x) for x in images), strict=True))
        for source, exported in zip(
            expected, load(bundle, 1).infer(np.concatenate(images)), strict=True
        ):
            assert exported.shape == source.shape
            least = (
                INT8_DB[seed]
                if precision == "int8" and seed < len(INT8_DB)
                else LEAST_DB[precision]
            )
            assert worst_channel(source, exported) > least, precision


@pytest.mark.slow
def test_the_boards_own_tools_take_them(tmp_path, calibration):
    models = [random_graph(seed, tmp_path / f"{seed}.onnx") for seed in SEEDS]

    def export(model, target, precision):
        folder = tmp_path / f"{model.stem}-{target}-{precision}"
        return export_model(
            model, target, folder, precision=precision, calib=calibration, effort="fast", head="raw"
        )

    for model in models[::2]:
        for precision in ("fp16", "int8"):
            assert tensorrt_rtx_builder.build(export(model, "jetson", precision).model_files[0])
    bundles = [
        export(model, "arm", precision) for model in models for precision in ("int8", "fp32")
    ]
    results = boards.run_references(boards.old_python(), bundles, tmp_path)
    for bundle, (runtime, there, here) in zip(bundles, results, strict=True):
        assert runtime == "tflite-runtime"
        assert min(map(snr, here, there)) > 20, bundle.path
