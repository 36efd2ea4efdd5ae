"""What int8 costs the YOLO heads, with Ultralytics' smallest models trained briefly on BCCD.

    .ci/boards && python benchmarks/yolo.py [MODEL...] [--target T...] [--effort E]

The trained models are kept in build/yolo. docs/results.md has the measure.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

import peers  # noqa: E402
import with_ultralytics  # noqa: E402
from cells import write_cells  # noqa: E402

from edgecnn.evaluation import prepare_evaluation  # noqa: E402
from edgecnn.export import export_model  # noqa: E402
from edgecnn.runtime import load  # noqa: E402

WORK, SIZE, FIRST = ROOT / "build/yolo", 256, "yolo11n"
# The task, and the epochs. The others begin with what the first has learnt.
MODELS = {
    FIRST: ("detect", 20),
    "yolo26n": ("detect", 20),
    "yolo11n-seg": ("segment", 10),
    "yolo11n-pose": ("pose", 15),
}


def cells(task: str) -> Path:
    folder = WORK / task
    return (
        folder / "data.yaml" if folder.exists() else write_cells(peers.data("bccd"), folder, task)
    )


def trained(name: str) -> Path:
    task, epochs = MODELS[name]
    file, weights = WORK / f"{name}.onnx", WORK / name / "weights/last.pt"
    if not file.exists():
        start = None if name == FIRST else trained(FIRST).with_suffix("") / "weights/last.pt"
        given = {"data": cells(task), "folder": WORK / name, "epochs": epochs, "start": start}
        with_ultralytics.call(with_ultralytics.train, model=f"{name}.yaml", size=SIZE, **given)
        files = {str(file): False if name == "yolo26n" else None}
        with_ultralytics.call(with_ultralytics.export, weights=weights, size=SIZE, files=files)
    return file


def scores(file: Path, data: Path, target: str, effort: str) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        bundle = export_model(file, target, Path(folder, "bundle"), calib=data, effort=effort)
        manifest = bundle.manifest
        evaluation = prepare_evaluation(data, manifest.head, manifest.labels, manifest.frame)
        score = evaluation.score(load(bundle).infer)
    found = {score.metric or evaluation.head.metric: score.value, **score.details}
    return {key: 100 * found[key] for key in sorted(found) if key.endswith(("map", "map50_95"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--target", nargs="*", default=["onnx", "arm", "intel"])
    parser.add_argument("--effort", default="default")
    options = parser.parse_args()
    for name in options.models:
        file, data = trained(name), cells(MODELS[name][0])
        for target in options.target:
            found = scores(file, data, target, options.effort)
            print(name, target, *(f"{key} {x:.2f}" for key, x in found.items()), flush=True)


if __name__ == "__main__":
    main()
