"""A plugin for a toy framework, whose releases tests/support/toy_framework.py builds as wheels."""

import json
from pathlib import Path

import numpy as np

from infermatrix.plugin import Device, Framework, Model, ModelFormat, SmokeModel, TensorSpec, values

HERE = Path(__file__).parent
TOY_FORMAT = ModelFormat("toy", (".toy",), "toy_plugin:read_toy")


def read_toy(path):
    """A `.toy` file is JSON with a `shape` and a `scale`. The model computes `y = scale * x`."""
    shape = tuple(json.loads(path.read_text())["shape"])
    x, y = (TensorSpec(name, np.dtype(np.float32), shape) for name in "xy")
    return Model(path, TOY_FORMAT, (x,), (y,), node_count=1)


TOY = Framework(
    name="toy",
    adapter="toy_plugin.adapter",
    module="toyrt",
    packages=("toyrt",),
    oldest="1.0",
    numpy2_since="0.2",
    formats=(TOY_FORMAT,),
    is_default_for=(TOY_FORMAT,),
    devices={"cpu": Device("cpu")},
    options={"fast_path": values.switch},
    reference_settings={"fast_path": False},
    smoke_model=SmokeModel(HERE / "smoke.toy", HERE / "smoke.json", HERE / "smoke-expected.json"),
    lacks={},
    workarounds=lambda device: [{"fast_path": False}],
)
