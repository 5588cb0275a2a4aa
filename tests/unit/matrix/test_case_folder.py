"""A case in ONNX's test-data layout gets ONNX's tolerance, overridden by the user's."""

import numpy as np
from graphs import unary
from onnx import numpy_helper

from harness.cases.prepare import prepare_case
from harness.domain.plan import UserTolerance
from harness.judge.verdict import context_for
from harness.matrix.case_folder import find_cases


def relu_case(folder):
    (data := folder / "test_data_set_0").mkdir(parents=True)
    for name in ("input_0.pb", "output_0.pb"):
        (data / name).write_bytes(numpy_helper.from_array(np.ones((2, 8), "f")).SerializeToString())
    unary(folder / "model.onnx")


def test_below_f32_only_what_the_user_gave_of_the_tolerance_holds(tmp_path):
    relu_case(tmp_path / "relu")
    found = prepare_case(find_cases(tmp_path, UserTolerance(atol=0.05))["relu"], tmp_path / "out", tmp_path)
    at_f32, at_bf16 = (context_for(found, each).user for each in ("f32", "bf16"))
    assert (at_f32.rtol, at_f32.atol, at_bf16.rtol, at_bf16.atol) == (1e-3, 0.05, None, 0.05)
