"""Private: from a torch model or an ONNX file to the graph."""
