"""The readers that avoid slow imports give the same arrays as numpy and onnx."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from harness.cases.tensors.onnx_files import read_protobuf
from harness.worker.npy import read_npy


@pytest.mark.parametrize(
    "code", ["?", "f2", "f4", "f8", "c8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "U"]
)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3), (300, 300)], ids=str)
def test_the_quick_readers_agree_with_numpy_and_onnx(tmp_path, code, shape):
    tensor = (np.arange(np.prod(shape, dtype=int)) % 100).reshape(shape).astype(code)
    np.save(tmp_path / "a.npy", tensor)
    np.testing.assert_array_equal(read_npy(tmp_path / "a.npy"), tensor, strict=True)
    raw = numpy_helper.from_array(tensor.astype(object) if code == "U" else tensor)
    typed = (
        []
        if code == "U" or tensor.size > 9
        else [helper.make_tensor("", raw.data_type, shape, tensor.flatten())]
    )
    for message in (raw, *typed):
        (tmp_path / "a.pb").write_bytes(message.SerializeToString())
        (found,) = read_protobuf(tmp_path / "a.pb")[0].values()
        np.testing.assert_array_equal(found, tensor, strict=code != "U")
