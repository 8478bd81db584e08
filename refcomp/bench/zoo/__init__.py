"""The models that people bring, checked and timed beside ONNX Runtime. See docs/models.md."""
