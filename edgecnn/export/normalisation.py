"""For a model that does not state its normalisation: the usual ones, likeliest first.

Training, and batch norm most of all, leaves the channels of a layer of about one size, near 1 and
around zero. Pixels in other units upset that in the first layers, and make the answers less sure.
That is enough to rank the conventions, and only labelled images are enough to choose one.
"""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from edgecnn.board.spec import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from edgecnn.calibration.sensitivity import by_channel
from edgecnn.core.arrays import Array, Feed
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.core.progress import track
from edgecnn.data.samples import Sample
from edgecnn.evaluation import Evaluation
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.verification.structure import Structure

IMAGES = 8
_LAYERS = 8
_USUAL_SIZES = (0.15, 2.0)  # of the first layer's channels
# Beside the spread of the channels' sizes. These were set on sixteen published models.
_FOR_SIZE, _FOR_OFFSET, _FOR_CONFIDENCE = 0.1, 0.03, 0.2
_ROUNDS = (32, 128, 512, 2048)  # labelled images
_CLEAR = 2  # standard errors


@dataclass(frozen=True)
class Convention:
    """`(pixel / divisor - mean) / std`, in the model's channel order."""

    name: str
    divisor: int
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    bgr: bool | None = None

    @property
    def options(self) -> dict[str, Any]:
        return {"scale": 1 / self.divisor, "mean": self.mean, "std": self.std, "bgr": self.bgr}

    def __str__(self) -> str:
        values: dict[str, object] = {
            "scale": f"1/{self.divisor}" if self.divisor > 1 else 1,
            "mean": self.mean if len(self.mean) > 1 else self.mean[0],
            "std": self.std if len(self.std) > 1 else self.std[0],
            "bgr": self.bgr,
        }
        return " ".join(option(key, value) for key, value in values.items() if value is not None)


def conventions(spec: Preprocessing, bgr: bool | None, pictures: list[Array]) -> list[Convention]:
    """Those for such pixels, and in the channel order `bgr` if that is known."""
    white = {8: 255, 16: 65535}.get(spec.depth)
    usual = [Convention("pixels as they are", 1)]
    if white:
        usual = [Convention("0 to 1", white), Convention("-1 to 1", white, (0.5,), (0.5,)), *usual]
    if spec.depth > 8 and pictures:
        pixels = np.concatenate([x.ravel() for x in pictures]).astype(np.float64)
        mean, std = (float(f"{x:.4g}") for x in (pixels.mean(), pixels.std() or 1))
        return [*usual, Convention("your images' own mean and deviation", 1, (mean,), (std,))]
    if spec.channels == 1:
        return [*usual, Convention("MNIST's", 255, (0.1307,), (0.3081,))]
    usual = [
        Convention("ImageNet's", 255, IMAGENET_MEAN, IMAGENET_STD),
        *usual,
        Convention("Caffe's", 1, (123, 117, 104)),
    ]
    return [
        replace(c, mean=c.mean[::-1], std=c.std[::-1], bgr=True) if flip else replace(c, bgr=False)
        for c in usual
        for flip in (False, True)
        if bgr in (None, flip)
    ]


def some_pictures(samples: Sequence[Sample]) -> list[Array]:
    pictures = []
    for sample in samples[:: math.ceil(len(samples) / IMAGES) or 1]:
        with suppress(EdgeCNNError):  # it is reported with the rest, later
            pictures.append(sample.pixels())
    return pictures


def misfit(graph: Graph, feeds: Sequence[Feed], structures: Sequence[Structure] = ()) -> float:
    """Lower is likelier. Without the outputs' `structures`, only the first layers run."""
    layers = graph.layers()[:_LAYERS]
    if not structures:
        graph = graph.ending_at({node.output: node.output for node in layers})
    executor, moments, confidence = Executor(graph), [], list[float | None]()
    for feed in feeds:
        with torch.no_grad():
            outputs, seen = executor.tap({node.output for node in layers}, feed)
        rows = (by_channel(seen[n.output], graph.channel_axis(n)).double() for n in layers)
        moments.append([np.stack([x.mean(1), x.square().mean(1)]) for x in rows])
        confidence += map(_confidence, outputs, structures)
    terms = [_layer_terms(*np.mean(each, 0)) for each in zip(*moments, strict=True)] or [(1, 0, 0)]
    (first, *_), spreads, offsets = np.array(terms).T
    strayed = max(_USUAL_SIZES[0] / first, first / _USUAL_SIZES[1], 1)
    total = spreads.mean() + _FOR_SIZE * math.log(strayed) + _FOR_OFFSET * offsets.mean()
    known = [value for value in confidence if value is not None]
    return float(np.nan_to_num(total - _FOR_CONFIDENCE * np.mean(known or [0]), nan=math.inf))


def _layer_terms(means: Array, squares: Array) -> tuple[float, float, float]:
    """Its channels' usual size, how far their sizes spread, and how far they lie from zero."""
    sizes = np.sqrt((squares - means**2).clip(1e-30))
    live = ~(sizes < sizes.max() / 100)
    means, sizes = means[live], sizes[live]
    return np.median(sizes), np.log(sizes).std(), np.log1p(np.square(means / sizes)).mean()


def _confidence(output: torch.Tensor, structure: Structure) -> float | None:
    """Its highest score. A vector without any may be logits."""
    if (scores := np.broadcast_to(structure.score, output.shape)).any():
        return float(output.numpy()[scores].max())
    is_vector = output.ndim == 2 and output.is_floating_point()
    return float(output.softmax(1).max()) if is_vector else None


def race(
    evaluation: Evaluation,
    specs: Mapping[Convention, Preprocessing],
    run: Callable[[Array], Sequence[Array]],
) -> tuple[dict[Convention, float], bool]:
    """Each one's score, best first, and whether the first is clearly ahead of all the others.

    Those that fall clearly behind drop out, and the rest go on to more images.
    """
    samples, scores, running = list(evaluation.samples), {}, list(specs)
    random.Random(0).shuffle(samples)
    for count in sorted({min(count, len(samples)) for count in _ROUNDS}):
        for each in track(running, "Trying the usual normalisations", len(running)):
            trial = replace(evaluation, samples=samples[:count], preprocessing=specs[each])
            try:
                scores[each] = trial.score(run).value
            except EdgeCNNError:  # so few images may have nothing to score
                if count == len(samples):
                    raise
                scores[each] = 0.0
        best = max(scores[each] for each in running)
        running = [each for each in running if not _behind(scores[each], best, count)]
        if len(running) == 1:
            break
    ranked = sorted(specs, key=lambda each: (each not in running, -scores[each]))
    return {each: scores[each] for each in ranked}, len(running) == 1


def _behind(score: float, best: float, images: int) -> bool:
    """As for two shares of so many images."""
    shares = (np.array([score, best]) * images + 1) / (images + 2)
    return bool(best - score > _CLEAR * math.sqrt((shares * (1 - shares)).sum() / images))
