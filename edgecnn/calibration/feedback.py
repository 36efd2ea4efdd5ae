"""Rounding a layer's weights one input at a time, while the rest make up for each error.

This is the second-order method of Frantar et al., "GPTQ" (2022). Inputs that move together can
stand in for each other, and their covariance says how.
"""

import torch
from torch import Tensor

_PANEL = 64  # inputs whose errors are passed on to the rest in one product
_DAMPING = 0.1
_MOST_WEIGHTS_AT_ONCE = 1 << 23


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
