"""The binding in native/python/module.c. A status other than OK raises ValueError."""

from edgecnn.core.arrays import Array
from edgecnn.runtime.structs import Input, Output

def nms(boxes: object, scores: object, iou: object, classes: object, /) -> Array | None:
    """None unless every argument is valid and can be read in place."""

def preprocess(input: Input, pixels: Array, tensor: Array, /) -> bool:
    """Fills `tensor` from HWC pixels. False if their strides are not those of a frame."""

def classify(output: Output, tensor: Array, limit: int, /) -> list[tuple[int, float]]: ...
def detect(
    input: Input,
    width: int,
    height: int,
    output: Output,
    tensor: Array,
    options: tuple[float, float, bool],
    limit: int,
    /,
) -> list[tuple[tuple[float, float, float, float], int, float]]: ...
