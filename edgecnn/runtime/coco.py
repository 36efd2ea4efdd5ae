"""COCO's mAP for boxes, masks and keypoints, by pycocotools, and its way of writing a mask."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgecnn.core.arrays import Array, Box, Outline
from edgecnn.core.errors import require
from edgecnn.runtime.answers import Detection, Size
from edgecnn.runtime.matching import IOU, Truth

# Without a mask, a figure's area is this share of its box, as in xtcocotools and Ultralytics.
_FIGURE_SHARE = 0.53
_MOST = {"bbox": 100, "segm": 100, "keypoints": 20}  # answers per image and class


@dataclass(frozen=True)
class Outlined(Detection):
    """An instance whose mask is run-length encoded: `edges` are where its runs start and end,
    counting the image's pixels column by column."""

    edges: Array = field(compare=False, repr=False)

    @staticmethod
    def of(found: Detection, mask: Array) -> "Outlined":
        """Reads only the box, beyond which `mask` is false."""
        left, top, right, bottom = found.box
        left, top = int(left), int(top)
        inside = mask[top : int(bottom) + 1, left : int(right) + 1]
        rows, columns = np.nonzero(np.diff(inside, axis=0, prepend=False, append=False))
        edges, counts = np.unique((columns + left) * len(mask) + rows + top, return_counts=True)
        # A run goes on from the end of one column to the start of the next.
        return Outlined(**vars(found), edges=edges[counts == 1].astype(np.int32))

    def overlap(self, other: "Outlined") -> tuple[int, int]:
        """How many pixels are in both masks, and how many in either."""
        cuts = np.union1d(self.edges, other.edges)
        own, others = (np.searchsorted(x.edges, cuts[:-1], "right") % 2 for x in (self, other))
        return int(np.diff(cuts) @ (own & others)), int(np.diff(cuts) @ (own | others))


def run_lengths(mask: Array) -> dict[str, Any]:
    """Column by column, starting with the pixels outside."""
    edges = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    return {"size": list(mask.shape), "counts": np.diff([0, *edges, mask.size]).tolist()}


def mask_of(outline: Outline, size: Size) -> Array:
    return np.asarray(require("pycocotools.mask", "eval").decode(_packed(outline, size)), bool)


def _packed(outline: Outline, size: Size) -> Any:
    masks = require("pycocotools.mask", "eval")
    if not isinstance(outline, dict):
        return masks.merge(masks.frPyObjects(list(map(list, outline)), size[1], size[0]))
    packed = isinstance(outline["counts"], str)
    return dict(outline) if packed else masks.frPyObjects(outline, *outline["size"])


def _placed(box: Box) -> dict[str, Any]:
    width, height = box[2] - box[0], box[3] - box[1]
    return {"bbox": [*box[:2], width, height], "area": max(width * height, 0)}


class Tally:
    """Takes one image at a time, and keeps only the masks that could match, packed."""

    def __init__(self) -> None:
        self._sizes: list[Size] = []
        self._found: list[dict[str, Any]] = []
        self._truths: list[dict[str, Any]] = []

    def add(self, size: Size, found: Sequence[Detection], truths: Sequence[Truth]) -> None:
        self._sizes.append(size)
        earlier = len(self._truths)
        for truth in truths:
            entry = self._entry(truth, self._truths) | {"iscrowd": int(truth.crowd)}
            entry["num_keypoints"] = sum(point[2] > 0 for point in truth.keypoints)
            entry["area"] = truth.area or entry["area"] * _FIGURE_SHARE
            if truth.difficult and not truth.crowd:
                entry["area"] = -1  # what is outside the range of areas counts for nothing
            if truth.outline:
                entry["segmentation"] = _packed(truth.outline, size)
            self._truths.append(entry)
        for answer in found:
            entry = self._entry(answer, self._found) | {"score": answer.score}
            if isinstance(answer, Outlined):
                entry["segmentation"] = _mask_to_keep(answer, self._truths[earlier:], size)
            self._found.append(entry)

    def _entry(self, item: Detection | Truth, earlier: Sequence[object]) -> dict[str, Any]:
        ids = {"id": len(earlier) + 1, "image_id": len(self._sizes), "category_id": item.index}
        points = np.ravel(getattr(item, "keypoints", ())).tolist()
        return ids | _placed(item.box) | {"keypoints": points, "iscrowd": 0}

    def precisions(self, kind: str) -> tuple[float, float]:
        """The mAP at 0.5, and its mean from 0.5 to 0.95. `kind` is bbox, segm or keypoints."""
        truths, count = self._truths, max(len(t["keypoints"]) for t in self._truths)
        if kind == "segm":  # an object without an outline can only be ignored
            truths = [t if "segmentation" in t else _unoutlined(t) for t in truths]
        if kind == "keypoints":
            truths = [t | {"keypoints": t["keypoints"] or [0] * count} for t in truths]
        with contextlib.redirect_stdout(io.StringIO()):
            sides = map(self._data_set, (truths, self._found))
            judge = require("pycocotools.cocoeval", "eval").COCOeval(*sides, kind)
            settings = judge.params
            settings.areaRng, settings.areaRngLbl = [[0, np.inf]], ["all"]
            settings.maxDets = [_MOST[kind]]
            if kind == "keypoints" and 3 * len(settings.kpt_oks_sigmas) != count:
                settings.kpt_oks_sigmas = np.full(count // 3, 3 / count)  # as Ultralytics does
            judge.evaluate()
            judge.accumulate()
        curves = np.ma.masked_less(judge.eval["precision"], 0)
        return float(curves[0].mean() or 0), float(curves.mean() or 0)

    def _data_set(self, entries: Sequence[dict[str, Any]]) -> Any:
        data = require("pycocotools.coco", "eval").COCO()
        data.dataset = {
            "images": [
                {"id": number, "width": width, "height": height}
                for number, (width, height) in enumerate(self._sizes, 1)
            ],
            "categories": [{"id": index} for index in {t["category_id"] for t in self._truths}],
            "annotations": list(map(dict, entries)),
        }
        data.createIndex()
        return data


def _mask_to_keep(answer: Outlined, truths: Sequence[dict[str, Any]], size: Size) -> Any:
    """An empty one scores the same as one that is too far from every object of its class."""

    def packed(edges: Sequence[int]) -> Any:
        counts = np.diff([0, *edges, size[0] * size[1]]).tolist()
        return _packed({"size": list(size[::-1]), "counts": counts}, size)

    own = packed(answer.edges.tolist())
    for truth in (each for each in truths if each["category_id"] == answer.index):
        if "segmentation" not in truth:
            return own
        iou = require("pycocotools.mask", "eval").iou
        if iou([own], [truth["segmentation"]], [truth["iscrowd"]]).max() >= IOU:
            return own
    return packed([])


def _unoutlined(truth: dict[str, Any]) -> dict[str, Any]:
    x, y, width, height = truth["bbox"]
    corners = [x, y, x + width, y, x + width, y + height, x, y + height]
    return truth | {"segmentation": [corners], "iscrowd": 1}
