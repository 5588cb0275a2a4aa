"""Sequences, maps, optionals and bfloat16 survive as plain tensors, and open tensors hold no descriptor."""

import json
import os

import numpy as np
import pytest

from harness.domain.case import open_tensor
from harness.worker.npy import map_npy
from harness.worker.values import from_bfloat16, pack, to_bfloat16, unpack


def test_every_bfloat16_value_survives_as_float32():
    bits = np.arange(1 << 16, dtype=np.uint16)
    values = from_bfloat16(bits)
    assert np.array_equal(to_bfloat16(values)[~np.isnan(values)], bits[~np.isnan(values)])
    assert np.isnan(from_bfloat16(to_bfloat16(values))[np.isnan(values)]).all()


def test_float32_rounds_to_the_nearest_bfloat16_and_a_tie_to_the_even_one():
    step = 2.0**-7
    values = np.float32([1 + step / 2, 1 + 3 * step / 2, 1 + 0.51 * step, 3.4e38])
    assert from_bfloat16(to_bfloat16(values)).tolist() == [1, 1 + 2 * step, 1 + step, np.inf]
    assert from_bfloat16(to_bfloat16(np.array(2, "f4"))).shape == ()


@pytest.mark.parametrize("shapes", [[], [()], [(2, 3)] * 3, [(2,), (2,), (0, 4), (), (3, 1)]])
def test_a_sequence_is_rebuilt_from_its_two_tensors(shapes):
    tensors = [np.asarray(np.random.default_rng(0).random(shape), "f4") for shape in shapes]
    elements, structure = pack(tensors, "float32")
    rebuilt = unpack(elements, structure)
    assert elements.dtype == np.float32 and len(rebuilt) == len(tensors)
    assert all(np.array_equal(a, b) for a, b in zip(rebuilt, tensors, strict=True))


def test_a_batch_of_maps_becomes_a_matrix_with_its_keys_told_once():
    elements, structure = pack([{"dog": 1.0, "cat": 2.0}, {"cat": 2.0, "dog": 1.0}] * 500, "float32")
    assert elements.tolist() == [[2, 1]] * 1000
    assert json.loads(structure.item()) == [{"count": 1000, "keys": ["cat", "dog"]}]


def test_an_empty_optional_differs_from_an_empty_sequence_and_an_empty_tensor():
    assert len({pack(value, "float32")[1].item() for value in (None, [], np.empty(0, "f4"))}) == 3


def test_open_tensors_hold_no_file_descriptor(tmp_path):
    values = np.arange(20_000, dtype="f4")
    np.save(tmp_path / "a.npy", values)
    before = len(os.listdir("/dev/fd"))
    views = [open_tensor(tmp_path / "a.npy")[1:] for _ in range(100)]
    assert len(os.listdir("/dev/fd")) < before + 50
    assert all(np.array_equal(each, values[1:]) and not each.flags.writeable for each in views)


@pytest.mark.parametrize(
    "tensor", [np.array("text"), np.empty((0, 3)), np.arange(6, dtype=">i4").reshape(2, 3).T]
)
def test_a_mapped_tensor_has_its_files_values(tmp_path, tensor):
    np.save(tmp_path / "a.npy", tensor)
    assert np.array_equal(map_npy(tmp_path / "a.npy"), tensor)
