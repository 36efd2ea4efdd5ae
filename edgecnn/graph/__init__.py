"""Private: the simplified ONNX graph that passes, calibration and writers share."""
