"""Integer programs of small models, and what TFLite Micro's own interpreter makes of them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tflite_micro import runtime

from edgecnn.backends.micro import MicroBackend
from edgecnn.backends.tflite.file import save
from edgecnn.board.spec import Precision
from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.effort import EFFORTS
from edgecnn.calibration.scheme import Plan
from edgecnn.devices import find_device
from edgecnn.export.convert import Imported
from edgecnn.export.source import open_source
from edgecnn.lowering.lower import Style, lower
from edgecnn.lowering.scheme import integer_form

M4 = find_device("cortex-m4")


def calibrated(file):
    """The graph of an ONNX file as a microcontroller takes it, and its plan."""
    backend = MicroBackend(M4, Precision.INT8)
    graph = Imported.of(open_source(str(file), None), backend).for_target()
    images = np.random.default_rng(0).normal(size=(2, *graph.shapes["x"])).astype(np.float32)
    calibrator = Calibrator(integer_form(graph), list(images), EFFORTS["fast"], list)
    return calibrator.form.graph, Plan(calibrator.quantise())


def lowered(net, *outputs):
    """In no kernel library's forms."""
    with TemporaryDirectory() as folder:
        return lower(*calibrated(net.save(Path(folder, "net.onnx"), *outputs)), Style()).program


def random_inputs(program):
    rng = np.random.default_rng(1)
    return [rng.integers(-128, 128, x.shape).astype(x.dtype) for x in program.inputs]


def in_tflite_micro(program, offsets=None, inputs=None):
    """Its outputs, by default for `random_inputs`."""
    with TemporaryDirectory() as folder:
        save(program, file := Path(folder, "model.tflite"), offsets)
        interpreter = runtime.Interpreter.from_bytes(file.read_bytes(), arena_size=1 << 22)
    for index, x in enumerate(inputs or random_inputs(program)):
        interpreter.set_input(x.copy(), index)
    interpreter.invoke()
    return [interpreter.get_output(index).copy() for index in range(len(program.outputs))]
