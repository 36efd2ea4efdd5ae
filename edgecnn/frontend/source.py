"""What the export needs of a model, and the limits on its size."""

from collections.abc import Callable
from dataclasses import dataclass

import onnx_ir as ir

from edgecnn.board.spec import HeadSpec, Preprocessing, Weights, check_shape
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import EdgeCNNError

_MOST_WEIGHTS_GIB = 2


@dataclass(frozen=True)
class Source:
    """`run` is the reference for verification. None stands for what the model does not say."""

    name: str
    shape: Shape
    weights: Weights
    run: Callable[[Array], list[Array]]
    to_onnx: Callable[[], ir.Model]
    preprocessing: Preprocessing | None = None
    head: HeadSpec | None = None
    labels: tuple[str, ...] | None = None
    assumed: bool = False


def check_size(shape: Shape, weights: int) -> None:
    """`weights` is their number."""
    check_shape(shape)
    if (gib := weights * 4 / 2**30) > _MOST_WEIGHTS_GIB:
        raise EdgeCNNError(
            f"The model's weights take {gib:.1f} GiB as floats, and ONNX and TFLite files end at "
            f"{_MOST_WEIGHTS_GIB} GiB. Use a smaller model."
        )
