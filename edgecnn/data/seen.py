"""Remembering which images a model has learned from, in Bloom filters that give none of them away.

Weights and bundles store these, so how a fingerprint is made and placed can never change.
"""

import base64
import hashlib
import math
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from edgecnn.board.spec import BloomFilter
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError

# An image gets `_MOST_BITS` while the filter stays within `_BUDGET` bytes, and else fewer.
_MOST_BITS, _FEWEST_BITS, _BUDGET, _SMALLEST = 32, 8, 256 << 10, 256
_MOST_HASHES = round(_MOST_BITS * math.log(2))


def fingerprint(pixels: Array) -> bytes:
    """Of the picture itself, whatever its file's name, format and metadata."""
    if pixels.ndim == 3 and all(np.array_equal(pixels[..., 0], pixels[..., c]) for c in (1, 2)):
        pixels = pixels[..., 0]
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<")).data)
    return digest.digest()


def among(fingerprints: Sequence[bytes], filters: Iterable[BloomFilter]) -> Array:
    """True for each image that a filter was given, and by chance for a few others."""
    found = np.zeros(len(fingerprints), bool)
    for each in filters:
        bits = _bits(each)
        found |= bits[_places(fingerprints, each.hashes, len(bits))].all(1)
    return found


def remembering(
    fingerprints: Sequence[bytes], filters: Sequence[BloomFilter] = ()
) -> tuple[BloomFilter, ...]:
    """`filters`, and one more if they lack any of these images."""
    if not (new := list(set(compress(fingerprints, ~among(fingerprints, filters))))):
        return tuple(filters)
    wanted = max(min(len(new) * _MOST_BITS // 8, _BUDGET), len(new) * _FEWEST_BITS // 8, _SMALLEST)
    bits = np.zeros(8 * wanted, bool)
    hashes = min(round(len(bits) / len(new) * math.log(2)), _MOST_HASHES)
    bits[_places(new, hashes, len(bits))] = True
    return (*filters, BloomFilter(hashes, base64.b64encode(np.packbits(bits).tobytes()).decode()))


def false_positive_rate(filters: Iterable[BloomFilter]) -> float:
    """The share of other images that `among` takes for theirs."""
    return 1 - math.prod(1 - float(_bits(each).mean()) ** each.hashes for each in filters)


def _places(fingerprints: Sequence[bytes], hashes: int, size: int) -> Array:
    words = b"".join(hashlib.shake_128(each).digest(4 * hashes) for each in fingerprints)
    places: Array = np.frombuffer(words, "<u4").reshape(-1, hashes) % size
    return places


def _bits(stored: BloomFilter) -> Array:
    try:
        packed = base64.b64decode(stored.bits, validate=True)
    except ValueError:
        packed = b""
    if not packed or not 0 < stored.hashes <= _MOST_HASHES:
        raise EdgeCNNError(
            "The model's record of its training images, 'seen', is damaged. Copy the bundle or the "
            "weights again."
        )
    return np.unpackbits(np.frombuffer(packed, np.uint8)).view(bool)
