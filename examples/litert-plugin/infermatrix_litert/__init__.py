"""Describes LiteRT and its `.tflite` format to infermatrix. This module runs on the host."""

from __future__ import annotations

from pathlib import Path

from infermatrix.plugin import Device, Framework, ModelFormat, Settings, SmokeModel, values

SMOKE = Path(__file__).parent / "smoke_model"

TFLITE = ModelFormat("tflite", suffixes=(".tflite",), reader=f"{__name__}.reader:read_tflite")


def _workarounds(device: Device) -> list[Settings]:
    return [{"threads": 1}, {"xnnpack": False}]


LITERT = Framework(
    name="litert",
    adapter=f"{__name__}.adapter",
    module="ai_edge_litert",
    packages=("ai-edge-litert",),
    oldest="1.0.1",
    numpy2_since="1.1",
    formats=(TFLITE,),
    is_default_for=(TFLITE,),
    devices={"cpu": Device("cpu")},
    options={"xnnpack": values.switch},
    reference_settings={"xnnpack": False, "threads": 1},
    reference_label="without XNNPACK",
    smoke_model=SmokeModel(SMOKE / "model.tflite", SMOKE / "input.npy", SMOKE / "expected.npy"),
    lacks={
        "format": r"Model provided is schema version",
        "operator": r"Didn't find op for builtin opcode|Op builtin_code out of range"
        r"|unresolved custom op|Select TensorFlow op\(s\)",
    },
    workarounds=_workarounds,
)
