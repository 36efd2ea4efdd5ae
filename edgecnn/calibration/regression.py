"""What a layer's rounded inputs have in common, and what they tell of the error in its output."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.calibration.gradients import by_channel
from edgecnn.graph.core import Graph, Node

_ROWS = 8  # samples per input of a block
_FEWEST_ROWS = 4096
_RIDGE = 4.0  # per input and sample: neighbouring places are far from independent

# From what a layer should give and what it gives, by channel, to the error that matters.
Miss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Moments:
    """`covariance` is of the values that a layer multiplies, as [groups × blocks, size, size].
    `cross` is theirs with the error of each output, as [groups, blocks, size, outputs]."""

    covariance: Tensor
    cross: Tensor
    samples: int

    def correction(self, step: float) -> Tensor:
        """The change of the weights, by rows, that removes what the inputs predict of the error.

        `step` is that of the inputs. One that hardly varies by a step predicts nothing.
        """
        groups, blocks, size, outputs = self.cross.shape
        variances = self.covariance.diagonal(dim1=1, dim2=2)
        ridge = (0.002 + _RIDGE * size / self.samples) * (variances + variances.mean(1, True))
        damped = self.covariance + torch.diag_embed(ridge + step**2 / 12 + 1e-20)
        change = torch.cholesky_solve(self.cross.flatten(0, 1), torch.linalg.cholesky(damped))
        # Each block would make up for the whole of the same error.
        return change.reshape(groups, -1, outputs).mT.flatten(0, 1).div_(blocks)


def gather_moments(
    graph: Graph,
    node: Node,
    parameters: tuple[Tensor, Tensor],
    pairs: Sequence[tuple[Tensor, Tensor]],
    miss: Miss,
    largest: int,
) -> Moments:
    """`pairs` holds each image's input and wanted output. A block is no larger than `largest`, nor
    than the samples can describe."""
    (weight, bias), groups = parameters, node.attrs.get("group", 1)
    width, places = weight[0].numel(), math.prod(graph.shapes[node.output]) // len(weight)
    size = _divisor(width, min(largest, places * len(pairs)))
    each = min(places, math.ceil(max(_ROWS * size, _FEWEST_ROWS) / len(pairs)))
    random, axis = torch.Generator().manual_seed(0), graph.channel_axis(node)
    rows, blocks = weight.reshape(groups, -1, width), groups * width // size
    sums, products = torch.zeros(blocks, size, 1), torch.zeros(blocks, size, size)
    missed, cross = torch.zeros(groups, 1, rows.shape[1]), torch.zeros(rows.mT.shape)
    batch, origin = math.ceil(1024 / each), None
    for start in range(0, len(pairs), batch):
        picks = [
            (x, y, torch.randperm(places, generator=random)[:each])
            for x, y in pairs[start : start + batch]
        ]
        samples = torch.cat([_patches(node, weight.shape[2:], x, at) for x, _, at in picks], 1)
        wanted = torch.cat([by_channel(y, axis)[:, at] for _, y, at in picks], 1)
        given = (rows @ samples.reshape(groups, width, -1)).flatten(0, 1) + bias[:, None]
        errors = miss(wanted, given).reshape(groups, rows.shape[1], -1).mT
        samples = samples.reshape(blocks, size, -1)
        origin = samples.mean(2, True) if origin is None else origin  # keeps float32 exact enough
        samples -= origin
        sums += samples.sum(2, True)
        missed += errors.sum(1, True)
        products.baddbmm_(samples, samples.mT)
        cross.baddbmm_(samples.reshape(groups, width, -1), errors)
    count = each * len(pairs)
    products.baddbmm_(sums, sums.mT, alpha=-1 / count).div_(count)
    cross.baddbmm_(sums.reshape(groups, width, 1), missed, alpha=-1 / count).div_(count)
    return Moments(products, cross.reshape(groups, width // size, size, -1), count)


def _divisor(number: int, most: int) -> int:
    return next(size for size in range(min(number, most), 0, -1) if number % size == 0)


def _patches(node: Node, kernel: Sequence[int], x: Tensor, places: Tensor) -> Tensor:
    """What the layer sees at each of `places`, as columns."""
    if node.op == "Linear":
        return x.reshape(-1, x.shape[-1])[places].T
    top, left, bottom, right = node.attrs["pads"]
    x = F.pad(x, (left, right, top, bottom)) if any(node.attrs["pads"]) else x
    (down, across), strides = node.attrs["dilations"], node.attrs["strides"]
    x = x.unfold(2, (kernel[0] - 1) * down + 1, strides[0])
    x = x.unfold(3, (kernel[1] - 1) * across + 1, strides[1])[..., ::down, ::across]
    where = torch.unravel_index(places, (x.shape[0], *x.shape[2:4]))
    return x.permute(0, 2, 3, 1, 4, 5)[where].reshape(len(places), -1).T
