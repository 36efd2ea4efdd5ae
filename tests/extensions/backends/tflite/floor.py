from edgecnn.backends.tflite.file import Kernel
from edgecnn.backends.tflite.lowering import lowers

_FLOOR = Kernel("FLOOR", 1, 1)


@lowers("Floor")
def _floor(c, node):
    layout = c.layout(node.inputs[0])
    c.emit(_FLOOR, [c.get(node.inputs[0], layout)], node, layout)
