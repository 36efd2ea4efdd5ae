"""Rounding a layer's weights one input at a time, while the rest make up for each error.

This is the second-order method of Frantar et al., "GPTQ" (2022). Inputs that move together can
stand in for each other, and their covariance says how.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.graph.core import Graph, Node

_ROWS = 8  # samples per input of a block
_FEWEST_ROWS = 4096
_PANEL = 64  # inputs whose errors are passed on to the rest in one product
_DAMPING = 0.1
_MOST_WEIGHTS_AT_ONCE = 1 << 23


def covariances(
    graph: Graph, node: Node, inputs: Sequence[Tensor], largest: int
) -> tuple[Tensor, int]:
    """Of the values that the layer multiplies, as [groups × blocks, size, size], and from how many
    samples. A block is no larger than `largest`, nor than the samples can describe."""
    weight, output = graph.shapes[node.inputs[1]], graph.shapes[node.output]
    width, places = math.prod(weight[1:]), math.prod(output) // weight[0]
    size = _divisor(width, min(largest, places * len(inputs)))
    each = min(places, math.ceil(max(_ROWS * size, _FEWEST_ROWS) / len(inputs)))
    random = torch.Generator().manual_seed(0)
    blocks = node.attrs.get("group", 1) * width // size
    sums, products = torch.zeros(blocks, size, 1), torch.zeros(blocks, size, size)
    batch, origin = math.ceil(1024 / each), None
    for start in range(0, len(inputs), batch):
        picks = [
            _patches(node, weight[2:], x, torch.randperm(places, generator=random)[:each])
            for x in inputs[start : start + batch]
        ]
        samples = torch.cat(picks, 1).reshape(blocks, size, -1)
        origin = samples.mean(2, True) if origin is None else origin  # keeps float32 exact enough
        samples -= origin
        sums += samples.sum(2, True)
        products.baddbmm_(samples, samples.mT)
    count = each * len(inputs)
    return products.baddbmm_(sums, sums.mT, alpha=-1 / count).div_(count), count


def _divisor(number: int, most: int) -> int:
    return next(size for size in range(min(number, most), 0, -1) if number % size == 0)


def _patches(node: Node, kernel: Sequence[int], x: Tensor, places: Tensor) -> Tensor:
    """What the layer sees at each of `places`, as columns."""
    if node.op == "Linear":
        return x.reshape(-1, x.shape[-1])[places].T
    top, left, bottom, right = node.attrs["pads"]
    x = F.pad(x, (left, right, top, bottom))
    (down, across), strides = node.attrs["dilations"], node.attrs["strides"]
    x = x.unfold(2, (kernel[0] - 1) * down + 1, strides[0])
    x = x.unfold(3, (kernel[1] - 1) * across + 1, strides[1])[..., ::down, ::across]
    where = torch.unravel_index(places, (x.shape[0], *x.shape[2:4]))
    return x.permute(0, 2, 3, 1, 4, 5)[where].reshape(len(places), -1).T


def round_with_feedback(
    weight: Tensor, scales: Tensor, limit: int, groups: int, covariance: Tensor, samples: int
) -> Tensor:
    """The int8 weights, for one scale per row of `weight`."""
    blocks, size, _ = covariance.shape
    order, spread = _plan(covariance, samples)
    weight_rows = weight.reshape(groups, len(weight) // groups, blocks // groups, size)
    result = torch.empty(weight_rows.shape, dtype=torch.int8)
    step = max(1, _MOST_WEIGHTS_AT_ONCE // (blocks * size))
    for start in range(0, weight_rows.shape[1], step):
        part = slice(start, start + step)
        steps = weight_rows[:, part] / scales.reshape(groups, -1, 1, 1)[:, part]
        steps = steps.permute(0, 2, 3, 1).reshape(blocks, size, -1)
        index = order[..., None].expand_as(steps)
        steps.scatter_(1, index, _round(steps.gather(1, index), spread, limit))
        result[:, part] = steps.reshape(groups, blocks // groups, size, -1).permute(0, 3, 1, 2)
    return result.reshape(weight.shape)


def _plan(covariance: Tensor, samples: int) -> tuple[Tensor, Tensor]:
    """The order to round in, strongest input first, and the share of each earlier input's error
    that each input takes on."""
    size = covariance.shape[1]
    variances = covariance.diagonal(dim1=1, dim2=2)
    # Few samples show likenesses that are not there, so they are trusted less.
    damping = 0.002 + _DAMPING * size / samples
    variances += damping * (variances + variances.mean(1, True)) + 1e-20
    rising = variances.argsort(1)
    rows = covariance.gather(1, rising[..., None].expand_as(covariance))
    lower = torch.linalg.cholesky(rows.gather(2, rising[:, None].expand_as(covariance)))
    lower /= lower.diagonal(dim1=1, dim2=2)[:, None].clone()
    return rising.flip(1), lower.flip(1, 2).mT.contiguous()


def _round(steps: Tensor, spread: Tensor, limit: int) -> Tensor:
    """`steps` is [blocks, inputs, rows], in units of each row's scale."""
    rounded, errors = steps.clone(), torch.zeros_like(steps)
    for start in range(0, steps.shape[1], _PANEL):
        stop = min(start + _PANEL, steps.shape[1])
        rounded[:, start:stop] += spread[:, start:stop, :start] @ errors[:, :start]
        for index in range(start, stop):
            value = rounded[:, index : index + 1]
            value += spread[:, index : index + 1, start:index] @ errors[:, start:index]
            errors[:, index] = steps[:, index] - value.round_().clamp_(-limit, limit)[:, 0]
    return rounded
