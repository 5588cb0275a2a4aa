"""Cutting an ONNX graph down to the fewest nodes that fail in the same way."""
