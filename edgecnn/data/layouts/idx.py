"""MNIST's IDX files, gzipped or not: `SPLIT-images-idx3-ubyte` with `SPLIT-labels-idx1-ubyte`."""

import gzip
import math
import re
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.folders import entries
from edgecnn.data.samples import Sample, Splits

_NAME = re.compile(r"(.+)-(images|labels)[-.]idx[13]-ubyte(\.gz)?", re.IGNORECASE)


def find(root: Path) -> Splits | None:
    pairs: dict[str, dict[str, Path]] = {}
    for file in entries(root):
        if (match := _NAME.fullmatch(file.name)) and file.is_file():
            split = "test" if match[1] == "t10k" else match[1]
            pairs.setdefault(split, {}).setdefault(match[2].lower(), file)
    return {split: partial(_read, pair) for split, pair in pairs.items()} or None


def _read(pair: dict[str, Path]) -> list[Sample]:
    for kind, other in (("images", "labels"), ("labels", "images")):
        if kind not in pair:
            raise EdgeCNNError(f"'{pair[other]}' has no IDX file of {kind} beside it. Add that.")
    images, labels = _array(pair["images"], 3), _array(pair["labels"], 1)
    if len(images) != len(labels):
        raise EdgeCNNError(
            f"'{pair['images']}' has {len(images)} images, but '{pair['labels']}' has "
            f"{len(labels)} labels. Take both from the same data set."
        )
    name = str(pair["images"])
    return [
        Sample(f"{name}[{index}]", partial(images.__getitem__, index), str(label))
        for index, label in enumerate(labels.tolist())
    ]


def _array(file: Path, rank: int) -> Array:
    damaged = EdgeCNNError(f"'{file}' is cut off, or is not an IDX file. Download it again.")
    try:
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged from error
    start = 4 + 4 * rank
    shape = [int.from_bytes(content[at : at + 4], "big") for at in range(4, start, 4)]
    if content[:4] != bytes([0, 0, 8, rank]) or len(content) != start + math.prod(shape):
        raise damaged
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
