"""ONNX models, by hub name or folder. They need the `models` extra."""
