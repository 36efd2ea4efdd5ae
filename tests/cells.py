"""BCCD in Ultralytics' layout. It has only boxes, so each gets the ellipse inside it as its mask,
and that ellipse's four ends as its keypoints."""

import numpy as np
import yaml

from edgecnn.data.datasets import read_labelled

NAMES = ["Platelets", "RBC", "WBC"]


def write_cells(bccd, folder, task):
    """Returns its data.yaml. `task` is detect, segment or pose."""
    for split, source in (("train", "trainval"), ("val", "test")):
        images, labels = folder / "images" / split, folder / "labels" / split
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for sample in read_labelled(bccd, source):
            file = bccd / "JPEGImages" / sample.name.rpartition("/")[2]
            (images / file.name).write_bytes(file.read_bytes())
            lines = filter(None, (_line(cell, task) for cell in sample.objects))
            (labels / f"{file.stem}.txt").write_text("".join(lines))
    described = {"train": "images/train", "val": "images/val", "names": NAMES}
    described |= {"kpt_shape": [4, 3]} if task == "pose" else {}
    (folder / "data.yaml").write_text(yaml.safe_dump(described))
    return folder / "data.yaml"


def _line(cell, task):
    first, last = (np.reshape(cell.box, (2, 2)) / (640, 480)).clip(0, 1)
    centre, size = (first + last) / 2, last - first
    if size.min() < 0.01:
        return ""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ellipse = centre + size / 2 * np.stack([np.cos(angles), np.sin(angles)], 1)
    ends = [number for point in ellipse[::6] for number in (*point, 2)]
    numbers = {
        "detect": [*centre, *size],
        "segment": ellipse.ravel(),
        "pose": [*centre, *size, *ends],
    }
    return (
        " ".join([str(NAMES.index(cell.label)), *(f"{abs(x):.5f}" for x in numbers[task])]) + "\n"
    )
