"""Save an ONNX model of any size."""

from __future__ import annotations

from pathlib import Path

import onnx

LARGEST_INLINE = 1 << 30


def save_model(model: onnx.ModelProto, path: Path) -> None:
    """Write a model to `path`.

    Protobuf is limited to 2 GB, so large weights go in a file beside it. They are then removed from `model`.
    """
    is_large = sum(tensor.ByteSize() for tensor in model.graph.initializer) > LARGEST_INLINE
    onnx.save(model, path, "protobuf", save_as_external_data=is_large, location=f"{path.name}.data")
