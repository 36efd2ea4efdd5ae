"""The binding in native/python. A status other than OK raises ValueError."""

from edgecnn.core.arrays import Array
from edgecnn.runtime.frames import Frame
from edgecnn.runtime.structs import Input, Output
from edgecnn.runtime.views import Objects, Segmentation, View

def nms(boxes: object, scores: object, iou: object, classes: object, /) -> Array | None:
    """None unless every argument is valid and can be read in place."""

def preprocess(input: Input, pixels: Array, tensor: Array, /) -> bool:
    """Fills `tensor` from HWC pixels. False if their strides are not those of a frame."""

def preprocess_planes(input: Input, frame: Frame, tensor: Array, /) -> bool:
    """The same. False if a plane's rows have gaps in them."""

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
def find_objects(
    input: Input,
    width: int,
    height: int,
    objects: Objects,
    tensors: tuple[Array, ...],
    options: tuple[float, float, bool],
    detections: Array,
    items: Array,
    /,
) -> int:
    """Fills the start of the last two, and gives how many."""

def outline(
    input: Input,
    width: int,
    height: int,
    objects: Objects,
    tensors: tuple[Array, ...],
    item: int,
    result: Array,
    /,
) -> object:
    """Marks the item's mask in `result`, or else fills that with its keypoints."""

def segment(
    input: Input,
    width: int,
    height: int,
    segmentation: Segmentation,
    tensors: tuple[Array, ...],
    classes: Array,
    /,
) -> object: ...
def embed(view: View, tensors: tuple[Array, ...], vector: Array, /) -> object: ...
def preprocess_scratch(input: Input, width: int, height: int, /) -> int: ...
def detect_scratch(output: Output, /) -> int: ...
def objects_scratch(objects: Objects, /) -> int: ...
