"""The fixed-point arithmetic of TFLite's int8 kernels, on arrays of int64.

A value in Qn is an int32 with n integer bits, and so 31 - n bits of fraction. The functions round
at every step as gemmlowp's do, since a kernel's last bit depends on it.
"""

import math
from typing import Any

import numpy as np

from edgecnn.core.arrays import Array

ONE = 2**31 - 1  # as near as Q0 comes


def nearest(real: Any) -> Array:
    """Halves go away from zero, as in C."""
    real = np.asarray(real, np.float64)
    return np.asarray(np.trunc(real + np.copysign(0.5, real)), np.int64)


def multiplier(real: Any) -> tuple[Array, Array]:
    """A fraction in Q0, of a half or more, and the power of two that make up the factor."""
    fraction, power = np.frexp(np.asarray(real, np.float64))
    fixed = nearest(fraction * 2**31)
    carry, vanishes = (fixed == 2**31).astype(np.int64), power < -31
    return np.where(vanishes, 0, fixed >> carry), np.where(vanishes, 0, power + carry)


def times(a: Any, b: Any, bits: int = 31) -> Array:
    """The product of a Qm and a Qn, in Q(m + n). Halves go up."""
    return np.asarray((a * b + (1 << bits - 1)) >> bits)


def shift_right(x: Any, bits: Any) -> Array:
    """Halves go away from zero."""
    return np.asarray(np.sign(x) * ((np.abs(x) + (np.int64(1) << bits >> 1)) >> bits))


def shift_left(x: Any, bits: Any, width: int = 31) -> Array:
    """It saturates."""
    return np.asarray(np.clip(x << bits, -(1 << width), (1 << width) - 1))


def multiply(x: Array, fraction: Any, power: Any) -> Array:
    """By what `multiplier` gives. It rounds twice: in the product, and in the shift."""
    return shift_right(times(x << np.maximum(power, 0), fraction), np.maximum(-power, 0))


def rescale(x: Array, real: Any) -> Array:
    return multiply(x, *multiplier(real))


def leading_zeros(x: Array) -> Array:
    return np.asarray(32 - np.frexp(x)[1], np.int64)


def exp(x: Array, integer_bits: int) -> Array:
    """Of values up to 0, in Q0. It is a series around -1/8, times e^-(2^k) for each higher bit."""
    quarter = 1 << 29 - integer_bits
    low = x % quarter - quarter
    d = (low << integer_bits) + _fixed(1 / 8)
    square = times(d, d)
    higher = times(shift_right(times(square, square), 2) + times(square, d), _fixed(1 / 3))
    centre = _fixed(math.exp(-1 / 8))
    result = centre + times(centre, d + shift_right(higher + square, 1))
    for k in range(-2, integer_bits):
        scaled = times(result, _fixed(math.exp(-(2.0**k))))
        result = np.where((low - x) & quarter << k + 2, scaled, result)
    return np.where(x == 0, ONE, result)


def reciprocal(x: Array) -> Array:
    """1 / (1 + x), from Q0 to Q0."""
    return shift_left(_twice_reciprocal(x), 1)


def logistic(x: Array) -> Array:
    """From Q4 to Q0."""
    upper = reciprocal(exp(-np.abs(x), 4))
    return np.select([x > 0, x < 0], [upper, ONE - upper], _fixed(1 / 2))


def tanh(x: Array) -> Array:
    """From Q4 to Q0. The same bits in Q5 are 2x."""
    magnitude = shift_left(_twice_reciprocal(exp(-np.abs(x), 5)) - _fixed(1, 2), 2)
    return np.asarray(np.sign(x) * magnitude)


def log(x: Array) -> Array:
    """Of values from 1, from Q12 to Q5. Powers of √2 come off, and a rational function of what
    is left gives the rest."""
    root, half = 2**0.25, _fixed(0.5**0.5)
    whole, halved = leading_zeros(x), leading_zeros(times(x, half)) - 1
    r = np.minimum(shift_left(times(shift_left(x, whole - 1), half), 1), shift_left(x, halved))
    twos = np.maximum(_fixed(12.25, 6) - (whole << 25), _fixed(11.75, 6) - (halved << 25))
    mean, q = (r + _fixed(1 / root) + 1) >> 1, 2 * (r - _fixed(1 / root))
    square = times(q, q)
    numerator = times(q, r) + times(times(q, square), _fixed(root * 11 / 240))
    factor = _fixed(2 / root - root) + q + times(square, _fixed(root / 20))
    inverse = reciprocal(times(mean, factor) + times(q, _fixed(root / 4)))
    return shift_left(
        times(twos, _fixed(math.log(2))) + times(shift_right(numerator, 6), inverse), 1
    )


def _twice_reciprocal(x: Array) -> Array:
    """2 / (1 + x) in Q2, by three steps of Newton's method."""
    half = (x + ONE + 1) >> 1
    guess = _fixed(48 / 17, 2) + times(half, _fixed(-32 / 17, 2))
    for _ in range(3):
        guess = guess + shift_left(times(guess, _fixed(1, 2) - times(half, guess)), 2)
    return guess


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, 31 - integer_bits))
