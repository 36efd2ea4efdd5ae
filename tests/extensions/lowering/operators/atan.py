import numpy as np

from edgecnn.lowering.rules import lowers


@lowers("Atan")
def _atan(c, node):
    layout = c.layout(node.inputs[0])
    x = c.get(node.inputs[0], layout)
    c.emit("ATAN2", [x, c.program.constant(np.ones(x.shape, np.float32))], node, layout)
