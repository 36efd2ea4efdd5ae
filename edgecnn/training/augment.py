"""Random changes to a whole batch at once, with its boxes kept in step."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.training.recipes import Augmentation

_LEAST_VISIBLE = 0.3


def augment(
    images: Tensor, targets: Tensor, amounts: Augmentation, flip: str
) -> tuple[Tensor, Tensor]:
    """`targets` are as an Objective takes them. Boxes stay upright, so detectors get no `turn`."""
    boxed = targets.ndim == 2

    def spread(limit: float, *shape: int) -> Tensor:
        return ((2 * torch.rand(len(images), *shape) - 1) * limit).to(images.device)

    mirrored = images.new_tensor([flip != "none", flip == "both"]) * (spread(1, 2) < 0)
    # In grid_sample's -1 to 1, the output at p shows the input at turn(scale * p) + shift.
    scale = (spread(amounts.zoom, 1) + spread(amounts.zoom / 3, 2)).exp() * (1 - 2 * mirrored)
    shift, angle = spread(2 * amounts.shift, 2), spread(0 if boxed else math.radians(amounts.turn))
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    matrices = torch.cat([turn * scale[:, None], shift[..., None]], 2)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    # A stretched border would look like more of an object that the box has lost.
    images = F.grid_sample(images, grid, "bilinear", "zeros" if boxed else "border", False)
    if amounts.light:
        images = images * (1 + spread(amounts.light, 1, 1, 1)) + spread(amounts.light, 1, 1, 1)
    return images, _move(targets, scale, shift) if boxed else targets


def _move(objects: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    image = objects[:, 0].long()
    corners = 2 * objects[:, 2:].view(-1, 2, 2) - 1
    corners = (((corners - shift[image, None]) / scale[image, None] + 1) / 2).sort(1).values
    clipped = corners.clamp(0, 1)
    visible = clipped.diff(dim=1).prod(2) > _LEAST_VISIBLE * corners.diff(dim=1).prod(2)
    return torch.cat([objects[:, :2], clipped.flatten(1)], 1)[visible[:, 0]]
