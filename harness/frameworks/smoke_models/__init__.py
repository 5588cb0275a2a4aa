"""The small models that an environment must get right before any verdict from it counts."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class SmokeModel:
    """A model that every healthy release gets right, with its inputs and its expected outputs."""

    model: Path
    inputs: Path = FOLDER / "input.npy"
    expected: Path = FOLDER / "expected.npy"
    files: tuple[Path, ...] = ()
    """Other files that the model reads."""


ONNX_SMOKE_MODEL = SmokeModel(FOLDER / "smoke.onnx")
PADDLE_SMOKE_MODEL = SmokeModel(FOLDER / "smoke.pdmodel")
TORCH_SMOKE_MODEL = SmokeModel(FOLDER / "smoke.py", files=(FOLDER / "kernel.npy",))
