"""Load a bundle and run it. Imports no torch, onnx or click."""
