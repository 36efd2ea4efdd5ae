import numpy as np

from edgecnn.backends.tflite.file import Kernel
from edgecnn.backends.tflite.lowering import lowers

_ATAN2 = Kernel("ATAN2", 1, 1, "ATan2Options")


@lowers("Atan")
def _atan(c, node):
    layout = c.layout(node.inputs[0])
    x = c.get(node.inputs[0], layout)
    c.emit(_ATAN2, [x, c.file.constant(np.ones(c.file.shape(x), np.float32))], node, layout)
