"""torchvision's segmenters and SSDs, as modules that take a tensor and give tensors."""

from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from edgecnn.board.spec import HeadSpec, Preprocessing
from edgecnn.core.errors import require
from edgecnn.models.base import State

_WIDE_TAIL = (960, 160, 1, 1)  # the last weights of a whole MobileNetV3-large


class MainOutput(nn.Module):
    def __init__(self, segmenter: nn.Module) -> None:
        super().__init__()
        self.net = segmenter

    @staticmethod
    def head(classes: int) -> HeadSpec:
        return HeadSpec("segmentation", max(classes, 2), traits=("logits",))

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.net(x)["out"]
        return logits


class BoxesAndScores(nn.Module):
    """An SSD up to its choice of boxes: their corners as fractions of the input, and scores."""

    centres: Tensor
    sizes: Tensor

    def __init__(self, ssd: Any, spec: Preprocessing) -> None:
        super().__init__()
        self.backbone, self.outputs, self.coder = ssd.backbone, ssd.head, ssd.box_coder
        blank = torch.zeros(spec.shape)
        with torch.no_grad():
            images = SimpleNamespace(tensors=blank, image_sizes=[spec.shape[2:]])
            [anchors] = ssd.anchor_generator(images, list(self.backbone(blank).values()))
        first, last = (anchors / torch.tensor([spec.width, spec.height] * 2)).chunk(2, 1)
        self.register_buffer("centres", (first + last) / 2)
        self.register_buffer("sizes", last - first)

    @staticmethod
    def head(classes: int) -> HeadSpec:
        return HeadSpec("ssd", classes, traits=("corners", "relative", "background"))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        raw = self.outputs(list(self.backbone(x).values()))
        shift, growth = raw["bbox_regression"].chunk(2, 2)
        per_shift, _, per_growth, _ = self.coder.weights
        centres = shift * (self.sizes / per_shift) + self.centres
        halves = (growth / per_growth).clamp(max=self.coder.bbox_xform_clip).exp() * (
            self.sizes / 2
        )
        corners = torch.cat([centres - halves, centres + halves], 2)
        return corners.clamp(0, 1), raw["cls_logits"].softmax(2)


def ssd_preprocessing(ssd: Any) -> Preprocessing:
    (width, height), transform = ssd.transform.fixed_size, ssd.transform
    mean, std = tuple(transform.image_mean), tuple(transform.image_std)
    return Preprocessing(height, width, interpolation="opencv-linear", mean=mean, std=std)


def segmenter_preprocessing(transform: Any) -> Preprocessing:
    """torchvision scales the shorter side to this size. A fixed input has both at it."""
    [size] = transform.resize_size
    return Preprocessing(size, size, mean=tuple(transform.mean), std=tuple(transform.std))


def without_aux_classifier(state: State) -> State:
    return {key: value for key, value in state.items() if not key.startswith("aux_classifier.")}


def has_wide_tail(state: State) -> bool:
    """An SSDLite that began with an ImageNet backbone has twice the channels at its end."""
    return any(value.shape == _WIDE_TAIL for value in state.values())


def wide_tail() -> AbstractContextManager[Any]:
    """torchvision itself builds that form only while it downloads the backbone's weights."""
    ssdlite = require("torchvision.models.detection.ssdlite", "export")
    usual = ssdlite.mobilenet_v3_large
    return patch.object(
        ssdlite, "mobilenet_v3_large", lambda **given: usual(**given | {"reduced_tail": False})
    )
