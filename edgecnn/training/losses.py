"""One loss per family. Each is a mean over the batch."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgecnn.board.spec import HeadSpec, Preprocessing
from edgecnn.models.architectures import capsnet
from edgecnn.models.architectures.lenet import LeNet5
from edgecnn.models.base import Network
from edgecnn.runtime.heads import head_of
from edgecnn.runtime.heads.yolov1 import YoloV1

PRESENT, ABSENT, ABSENT_WEIGHT, RECONSTRUCTION_WEIGHT = 0.9, 0.1, 0.5, 0.0005
COORDINATE_WEIGHT, NO_OBJECT_WEIGHT, PAPERS_GRID = 5.0, 0.5, 7
# LeNet's outputs are squared distances in 84 dimensions, far too steep for a softmax as they are.
DISTANCE_TEMPERATURE = 16.0


class Objective(nn.Module):
    """A model with its loss, and with any layers that only training needs.

    `targets` is a class for each image. For a detector it is a row for each object: the image's
    place in the batch, the class, and x1, y1, x2, y2 as fractions of the image.
    """

    def __init__(self, model: Network) -> None:
        super().__init__()
        self.model = model


class CrossEntropy(Objective):
    def __init__(self, model: Network, temperature: float = 1.0) -> None:
        super().__init__(model)
        self.temperature = temperature

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(self.model(images).float() / self.temperature, targets)


class MarginWithReconstruction(Objective):
    """The decoder must redraw the image from the true class's capsule alone."""

    model: capsnet.CapsNet

    def __init__(self, model: capsnet.CapsNet, pixels: int) -> None:
        super().__init__(model)
        self.decoder = nn.Sequential(
            *(nn.Linear(model.classes * capsnet.CLASS_VALUES, 512), nn.ReLU()),
            *(nn.Linear(512, 1024), nn.ReLU()),
            *(nn.Linear(1024, pixels), nn.Sigmoid()),
        )

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        poses = self.model.poses(images).float()
        lengths, present = capsnet.squashed_length(poses), F.one_hot(targets, poses.shape[1])
        missed, imagined = (PRESENT - lengths).relu() ** 2, (lengths - ABSENT).relu() ** 2
        margin = (present * missed + ABSENT_WEIGHT * (1 - present) * imagined).sum()
        drawn = self.decoder((capsnet.squash(poses) * present[..., None]).flatten(1)).float()
        error = F.mse_loss(drawn, images.flatten(1), reduction="sum")
        loss: Tensor = (margin + RECONSTRUCTION_WEIGHT * error) / len(images)
        return loss


@dataclass(frozen=True)
class YoloTerms:
    """The five lines of the paper's equation 3, with their weights, summed over the batch."""

    centre: Tensor
    size: Tensor
    confidence: Tensor
    no_object: Tensor
    classes: Tensor


class YoloLoss(Objective):
    def __init__(self, model: Network, head: HeadSpec) -> None:
        super().__init__(model)
        self.head = head

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        terms = yolo_terms(self.model(images).float(), targets, self.head)
        return torch.stack(list(vars(terms).values())).sum() / len(images)


def objective(model: Network, spec: Preprocessing) -> Objective:
    if isinstance(model, capsnet.CapsNet):
        return MarginWithReconstruction(model, spec.channels * spec.height * spec.width)
    if isinstance(model, LeNet5):
        return CrossEntropy(model, DISTANCE_TEMPERATURE)
    head = model.describe(spec)
    return YoloLoss(model, head) if head_of(head).detects else CrossEntropy(model)


def yolo_terms(output: Tensor, objects: Tensor, head: HeadSpec) -> YoloTerms:
    boxes, confidences, classes = _fields(output, head)
    grid = objects.new_tensor(head.grid[::-1])
    centres = (objects[:, 2:4] + objects[:, 4:6]) / 2 * grid
    corners = centres.floor().minimum(grid - 1)
    cells = ((objects[:, 0] * grid[1] + corners[:, 1]) * grid[0] + corners[:, 0]).long()
    first = ~(cells[:, None] == cells).tril(-1).any(1)  # A cell can learn only one object.
    cells, objects, offsets = cells[first], objects[first], (centres - corners)[first]
    sizes = objects[:, 4:6] - objects[:, 2:4]

    with torch.no_grad():
        shifts, roots = boxes[cells, :, :2] - offsets[:, None], boxes[cells, :, 2:]
        ious = _iou(shifts / grid, roots**2, sizes[:, None])
        # Where no box overlaps the object, the nearest is responsible, as in darknet.
        distances = (shifts / grid).square().sum(2) + (roots**2 - sizes[:, None]).square().sum(2)
        best = torch.where(ious.amax(1) > 0, ious.argmax(1), distances.argmin(1))
    chosen, confidence = boxes[cells, best], confidences[cells, best]
    # Offsets are in cells and sizes in images. On a finer grid than the paper's, a centre's error
    # is measured in the paper's cells, or it would drown the other terms.
    unit = (PAPERS_GRID / grid).clamp(max=1)
    return YoloTerms(
        COORDINATE_WEIGHT * _squares((chosen[:, :2] - offsets) * unit),
        COORDINATE_WEIGHT * _squares(chosen[:, 2:] - sizes.sqrt()),
        _squares(confidence - ious.amax(1)),
        NO_OBJECT_WEIGHT * (_squares(confidences) - _squares(confidence)),
        _squares(classes[cells] - F.one_hot(objects[:, 1].long(), head.classes)),
    )


def _fields(output: Tensor, head: HeadSpec) -> tuple[Tensor, Tensor, Tensor]:
    """`[cells, boxes, 4]`, `[cells, boxes]` and `[cells, classes]`, over all of the batch."""
    boxes, confidences, classes = cast(YoloV1, head_of(head)).split(output)
    return (
        boxes.reshape(-1, head.boxes, 4),
        confidences.reshape(-1, head.boxes),
        classes.reshape(-1, head.classes),
    )


def _iou(shift: Tensor, size: Tensor, other: Tensor) -> Tensor:
    """Of boxes of two sizes, whose centres are `shift` apart."""
    sides = ((size + other) / 2 - shift.abs()).minimum(size).minimum(other)
    shared = sides.clamp(min=0).prod(-1)
    return shared / (size.prod(-1) + other.prod(-1) - shared)


def _squares(errors: Tensor) -> Tensor:
    return errors.square().sum()
