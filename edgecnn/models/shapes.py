"""Checks that a model can take the input shape that the user asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from edgecnn.board.spec import Preprocessing
from edgecnn.core.arrays import Shape
from edgecnn.core.errors import UsageError, option


def resized(usual: Preprocessing, shape: Shape | None, name: str, any_size: bool) -> Preprocessing:
    """`usual` at the size of `shape`."""
    if shape is None:
        return usual
    image = len(shape) == 4 and tuple(shape[:2]) == usual.shape[:2] and min(shape) > 0
    if not image or not (any_size or tuple(shape) == usual.shape):
        takes = f"1,{usual.channels},H,W" if any_size else _text(usual.shape)
        raise UsageError(
            f"{name} takes an input of {takes}, not {_text(shape)}. Change or leave out "
            f"{option('input_shape')}, or define your own variant in FILE.py:FACTORY."
        )
    return replace(usual, height=shape[2], width=shape[3])


@contextmanager
def running(name: str, shape: Shape) -> Iterator[None]:
    """Around a forward pass, whose failure most likely means that the shape does not suit."""
    try:
        yield
    except Exception as error:  # Models reject a shape with anything from assert to IndexError.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise UsageError(
            f"{name} fails on an input of {_text(shape)} ({type(error).__name__}: {reason}). Give "
            f"the shape that it takes with {option('input_shape')}."
        ) from error


def _text(shape: Shape) -> str:
    return ",".join(map(str, shape))
