"""ONNX Runtime: devices, sessions and edits to graphs."""
