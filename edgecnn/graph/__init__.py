"""Private: the simplified ONNX graph that passes, calibration and backends share."""

from edgecnn.core.plugins import modules_in

modules_in(f"{__name__}.operators")
