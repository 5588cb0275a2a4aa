"""Runs merge only if their inputs hash alike, so these digests must hold on every machine and numpy."""

import hashlib
import io
from pathlib import Path

import numpy as np
import pytest
from project import ROOT

from harness.cases.generate import generate_inputs, random_for, standard_normal
from harness.cases.tensors.images import read_image
from harness.domain.case import Model, TensorSpec
from harness.domain.model_formats import ONNX
from harness.domain.sources import Distribution, ImageSpec


def digest(tensor):
    np.save(file := io.BytesIO(), tensor)
    return hashlib.sha256(file.getvalue()).hexdigest()[:6]


@pytest.mark.parametrize(
    ("dtype", "distribution", "expected"),
    [
        ("float32", None, "bc2029"),
        ("float16", None, "bcd8a9"),
        ("float64", None, "7f852c"),
        ("float32", Distribution("normal", (-1, 1), 0.1, 0.3), "ab1a28"),
        ("float64", Distribution("normal", None, 0.1, 0.3), "2094ab"),
        ("float64", Distribution("uniform", (-0.3, 1.7)), "a42e55"),
        ("int32", Distribution("normal", (-50, 50), 1, 30), "617c07"),
        ("int64", Distribution("uniform", (0, 99)), "3ca4f3"),
        ("uint8", None, "736379"),
        ("bool", None, "e4d316"),
        ("U5", None, "5e85c1"),
    ],
)
def test_generated_inputs_are_the_same_everywhere(dtype, distribution, expected):
    model = Model(Path("m.onnx"), ONNX, (TensorSpec("x", np.dtype(dtype), (1001, 1001)),), (), 1)
    made = generate_inputs(model, {}, 0, {"x": distribution} if distribution else {}, None)
    assert digest(made["x"]) == expected


@pytest.mark.parametrize(
    ("name", "resize", "dtype", "expected"),
    [
        ("astronaut.jpg", "stretch", "float32", "38c161"),
        ("astronaut.jpg", "crop", "float16", "0bb5ec"),
        ("reports/page.png", "letterbox", "float64", "1ec4db"),
    ],
)
def test_images_are_the_same_everywhere(name, resize, dtype, expected):
    scaling = {"scale": 1 / 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
    image = ImageSpec(ROOT / "examples" / name, resize=resize, **scaling)
    assert digest(read_image(image, TensorSpec("x", np.dtype(dtype), (1, 3, 160, 224)), [])[0]) == expected


@pytest.mark.parametrize("count", [0, 1, 100_001])
def test_normal_values_are_numpys_but_for_the_last_bits(count):
    ours, numpys = standard_normal(random_for(0, "x"), count), random_for(0, "x").standard_normal(count)
    np.testing.assert_allclose(ours, numpys, rtol=1e-9)
