"""Einsum, as sums, transposes and matrix products."""

import math
from typing import NamedTuple

from edgecnn.graph.build import Builder
from edgecnn.graph.operators.arithmetic import binary
from edgecnn.graph.operators.layers import product
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.unsupported import Unsupported

_UNNAMED = "0123456789"  # for the axes that an ellipsis stands for


class _Term(NamedTuple):
    """A tensor, and a letter for each of its axes."""

    tensor: str
    letters: str


@reads("Einsum")
def _read(b: Builder, n: Call) -> str:
    given, arrow, result = n.attrs["equation"].replace(" ", "").partition("->")
    terms = []
    for x, letters in zip(n.inputs, given.split(","), strict=True):
        unnamed = len(b.shape(x)) - len(letters.replace("...", ""))
        terms.append(_Term(x, letters.replace("...", _UNNAMED[len(_UNNAMED) - unnamed :])))
        if len(set(terms[-1].letters)) < len(terms[-1].letters):
            raise Unsupported("that takes a diagonal")
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    every = {letter for term in terms for letter in term.letters}
    result = result.replace("...", "".join(sorted(every.intersection(_UNNAMED))))
    while len(terms) > 1:
        needed = result + "".join(term.letters for term in terms[2:])
        terms[:2] = [_contracted(b, *terms[:2], needed=needed)]
    return _arranged(b, terms[0], *result)


def _arranged(b: Builder, term: _Term, *groups: str) -> str:
    """With one axis for each group of letters, and summed over all the others."""
    (x, letters), wanted = term, "".join(groups)
    size = dict(zip(letters, b.shape(x), strict=True))
    if rest := [axis for axis, letter in enumerate(letters) if letter not in wanted]:
        x = b.add("ReduceSum", x, axes=rest)
    x = b.transpose(x, [*(letters.index(c) for c in wanted if c in letters), *rest])
    return b.reshape(x, [math.prod(size.get(letter, 1) for letter in group) for group in groups])


def _contracted(b: Builder, first: _Term, second: _Term, *, needed: str) -> _Term:
    size = dict(zip(second.letters, b.shape(second.tensor), strict=True))
    for letter, length in zip(first.letters, b.shape(first.tensor), strict=True):
        size[letter] = max(length, size.get(letter, 1))
    stack = [c for c in first.letters if c in second.letters and c in needed]
    summed = "".join(c for c in first.letters if c in second.letters and c not in needed)
    rows, columns = (
        "".join(c for c in one.letters if c in needed and c not in other.letters)
        for one, other in ((first, second), (second, first))
    )
    x, y = _arranged(b, first, *stack, rows, summed), _arranged(b, second, *stack, summed, columns)
    letters = "".join(stack) + rows + columns
    z = product(b, x, y) if summed else binary(b, "Mul", x, y)
    return _Term(b.reshape(z, [size[letter] for letter in letters]), letters)
