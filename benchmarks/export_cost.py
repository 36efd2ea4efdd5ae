"""The time and peak memory of whole commands, imports included.

    python benchmarks/export_cost.py [peer] [best] [yolov1] [growth]

`peer` exports ResNet-18 and MobileNetV2 for arm, beside litert-torch. `best` exports
EfficientNet-B0 at that effort. `growth` takes ten times the images.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import peers
from PIL import Image

from edgecnn.data.datasets import read_images, read_labelled
from edgecnn.models.registry import registry


def show(title: str, cost: peers.Cost, base: peers.Cost | None = None) -> peers.Cost:
    time, peak = f"{cost.seconds:.1f} s", f"{cost.peak_gb:.2f} GB"
    if base:
        time += f" ({cost.seconds / base.seconds:.2f}×)"
        peak += f" ({cost.peak_gb / base.peak_gb:.2f}×)"
    print(f"| {title} | {time} | {peak} |", flush=True)
    return cost


def variants(source: Path, folder: Path, copies: int) -> Path:
    """`copies` slightly different crops of each of 200 labelled photos."""
    for number, sample in enumerate(read_labelled(source)[::4]):
        (folder / str(sample.label)).mkdir(parents=True, exist_ok=True)
        pixels = sample.pixels()
        for copy in range(copies):
            Image.fromarray(pixels[copy:]).save(folder / str(sample.label) / f"{number}-{copy}.jpg")
    return folder


def main(parts: list[str], folder: Path) -> None:
    photos, bundle = peers.data("photos/calibration"), folder / "bundle"

    def edgecnn(*arguments: object) -> peers.Cost:
        return peers.measured([sys.executable, "-m", "edgecnn", *arguments], folder / "log")

    def export(calib: Path, effort: str, model: str = "resnet18") -> peers.Cost:
        where = ("--target", "arm", "-o", bundle)
        return edgecnn("export", model, *where, "--calib", calib, "--effort", effort)

    print("| command | time | peak memory |\n|---|--:|--:|")
    for model in ("resnet18", "mobilenetv2") if "peer" in parts else ():
        base = None
        if peers.python("litert"):
            spec = registry()[model].preprocessing
            subject = peers.Subject(model, None, spec, read_images(photos), folder / model)
            subject.export("litert")  # each side's first run reads its libraries from the disk
            base = show(f"{model}, litert-torch", subject.export("litert")[1])
        if model == "resnet18":
            export(photos, "fast")
            show(f"{model}, `--effort fast`", export(photos, "fast"), base)
        show(f"{model}, `--effort default`", export(photos, "default", model), base)
    if "best" in parts:
        cost = export(photos, "best", "timm:efficientnet_b0.ra_in1k")
        show("EfficientNet-B0, `--effort best`", cost)
    if "yolov1" in parts:
        show(
            "`export yolov1 --target jetson`",
            edgecnn("export", "yolov1", "--target", "jetson", "-o", bundle),
        )
    if "growth" in parts:
        few, many = (variants(peers.data("photos/test"), folder / str(n), n) for n in (1, 10))
        base = show("`export`, 200 images", export(few, "default"))
        show("`export`, 2,000 images", export(many, "default"), base)
        base = show("`eval`, 200 images", edgecnn("eval", bundle, few))
        show("`eval`, 2,000 images", edgecnn("eval", bundle, many), base)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1:] or ["peer", "best", "yolov1", "growth"], Path(scratch))
