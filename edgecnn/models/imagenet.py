"""ImageNet's usual preprocessing and its class names."""

import importlib.util
from collections import Counter
from functools import cache
from pathlib import Path

from edgecnn.board.spec import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from edgecnn.core.errors import missing_extra

CLASSES = 1000
MEAN, STD = IMAGENET_MEAN, IMAGENET_STD
HALF = (0.5, 0.5, 0.5)


def centre_crop(
    fraction: float,
    interpolation: str,
    size: int = 224,
    mean: tuple[float, ...] = MEAN,
    std: tuple[float, ...] = STD,
) -> Preprocessing:
    return Preprocessing(
        size,
        size,
        resize="crop",
        crop_fraction=fraction,
        interpolation=interpolation,
        mean=mean,
        std=std,
    )


def labels(classes: int) -> tuple[str, ...] | None:
    """ImageNet's names if the model has that many classes."""
    return _names() if classes == CLASSES else None


@cache
def _names() -> tuple[str, ...]:
    # Importing timm takes seconds, so only its data files are read.
    spec = importlib.util.find_spec("timm")
    if spec is None or spec.origin is None:
        raise missing_extra("timm", "export")
    folder = Path(spec.origin).parent / "data" / "_info"
    synsets = (folder / "imagenet_synsets.txt").read_text("utf-8").split()
    lines = (folder / "imagenet_synset_to_lemma.txt").read_text("utf-8").splitlines()
    lemmas = dict(line.split("\t") for line in lines)
    names = [lemmas[synset].split(",")[0] for synset in synsets]
    # "crane" is both a bird and a machine, and a label must name one class.
    uses = Counter(names)
    return tuple(
        name if uses[name] == 1 else f"{name} ({synset})"
        for name, synset in zip(names, synsets, strict=True)
    )
