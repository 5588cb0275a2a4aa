"""Sequences, maps, optionals and bfloat16 are read from a user's files, and their faults are put in words."""

import json
import os

import numpy as np
import onnx
import pytest
import typed_models
from fixed_releases import plan_of
from graphs import declared, node, save
from onnx import TensorProto, numpy_helper

from harness.cases.links import without_links
from harness.cases.prepare import prepare_case
from harness.domain.job import Outcome, Variant
from harness.domain.reference import Reference
from harness.errors import BadInput
from harness.frameworks import FRAMEWORKS
from harness.judge.verdict import judge_cell
from harness.worker.values import pack

ROWS = [{"dog": 0.25, "cat": 0.75}, {"dog": 0.5, "cat": 0.125}]
PIECES = [np.float32([1, 2]), np.float32([3, 4, 5])]


@pytest.fixture
def prepare(tmp_path):
    def prepared(model, **keys):
        matrix = {"cases": {"m": {"model": str(model), **keys}}, "frameworks": {"onnxruntime": None}}
        return prepare_case(plan_of(tmp_path, json.dumps(matrix)).cases["m"], tmp_path / "out", tmp_path)

    return prepared


def holds(files, name, value):
    stored = (np.load(files[name]), np.load(files[f"{name}.structure"]))
    pairs = zip(stored, pack(value, "float32"), strict=True)
    return all(a.dtype == b.dtype and np.array_equal(a, b) for a, b in pairs)


def as_message(rows):
    maps = [{key: np.array(score, "f4") for key, score in row.items()} for row in rows]
    message = onnx.SequenceProto(elem_type=onnx.SequenceProto.MAP)
    for each in maps:
        values = numpy_helper.from_list(list(each.values()))
        message.map_values.add(key_type=TensorProto.STRING, string_keys=map(str.encode, each), values=values)
    return message


@pytest.mark.parametrize("file", ["matrix.npz", "both.npz", "maps.json", "matrix.json", "maps.pb"])
def test_expected_maps_are_read_from_every_format(prepare, tmp_path, file):
    matrix = [list(row.values()) for row in ROWS]
    np.savez(tmp_path / "matrix.npz", prob=matrix)
    np.savez(tmp_path / "both.npz", **dict(zip(("prob", "prob.structure"), pack(ROWS, "f4"), strict=True)))
    (tmp_path / "maps.json").write_text(json.dumps({"prob": ROWS}))
    (tmp_path / "matrix.json").write_text(json.dumps(matrix))
    (tmp_path / "maps.pb").write_bytes(as_message(ROWS).SerializeToString())
    model = typed_models.scores(tmp_path / "m.onnx", ["dog", "cat"])
    assert holds(prepare(model, inputs={"x": matrix}, expected=file).expected, "prob", ROWS)


def test_integer_keys_are_read_from_the_text_of_json(prepare, tmp_path):
    (tmp_path / "e.json").write_text('{"prob": [{"10": 1, "9": 2}]}')
    case = prepare(
        typed_models.scores(tmp_path / "m.onnx", [9, 10]), inputs={"x": [[2, 1]]}, expected="e.json"
    )
    assert holds(case.expected, "prob", [{9: 2.0, 10: 1.0}])


def test_a_ragged_sequence_is_read_as_an_input_and_as_an_output(prepare, tmp_path):
    (tmp_path / "e.pb").write_bytes(numpy_helper.from_list(PIECES).SerializeToString())
    inputs = {"before": [[1, 2], [3, 4, 5]], "x": [6, 7]}
    case = prepare(typed_models.appended(tmp_path / "m.onnx"), inputs=inputs, expected="e.pb")
    assert holds(case.inputs, "before", PIECES) and holds(case.expected, "s", PIECES)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"prob": [{"one": 1}]}, "not a value of the type"),
        ({"prob": [{"0": "high"}]}, "not a value of the type"),
        ({"prob": None}, "not a value of the type"),
        ({"prob": [[1, 2, 3]]}, "its maps have 2 keys"),
        ({"prob": [[1, 2]], "prob.structure": "[{"}, "not a value of the type"),
        ({"prob.structure": "[]"}, "without 'prob'"),
    ],
)
def test_a_value_of_another_type_is_bad_input(prepare, tmp_path, value, words):
    (tmp_path / "e.json").write_text(json.dumps(value))
    with pytest.raises(BadInput, match=words):
        prepare(typed_models.scores(tmp_path / "m.onnx", [0, 1]), inputs={"x": [[2, 1]]}, expected="e.json")


def test_a_tensor_file_is_not_taken_for_an_empty_sequence(prepare, tmp_path):
    (tmp_path / "e.pb").write_bytes(numpy_helper.from_array(PIECES[0]).SerializeToString())
    with pytest.raises(BadInput, match="not an ONNX sequence"):
        prepare(typed_models.pieces(tmp_path / "m.onnx"), inputs={"x": [1, 2, 3, 4, 5]}, expected="e.pb")


@pytest.mark.parametrize("file", ["floats.npy", "bits.npy", "bytes.npy", "raw.pb", "typed.pb"])
def test_bfloat16_is_read_from_every_encoding(prepare, tmp_path, file):
    bits = np.uint16([0x3F80, 0xC000, 0x3F81, 0x7F00])
    np.save(tmp_path / "floats.npy", np.float32([1.001, -2, 1 + 2**-7, 2.0**127]))
    np.save(tmp_path / "bits.npy", bits)
    np.save(tmp_path / "bytes.npy", bits.view("V2"))
    for name, data in (("raw", {"raw_data": bits.tobytes()}), ("typed", {"int32_data": bits.tolist()})):
        message = TensorProto(data_type=TensorProto.BFLOAT16, dims=[4], **data)
        (tmp_path / f"{name}.pb").write_bytes(message.SerializeToString())
    case = prepare(typed_models.negated_bfloat16(tmp_path / "m.onnx"), inputs=file)
    assert np.load(case.inputs["x"]).tolist() == [1, -2, 1 + 2**-7, 2.0**127]
    assert case.model.outputs[0].precision == "bf16"


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (PIECES, PIECES, None),
        (PIECES[:1], PIECES, "'s' is a sequence of length 1, not 2"),
        (np.split(np.concatenate(PIECES), [3]), PIECES, "'s' has shape [3], not [2], in element 0"),
        ([PIECES[0], np.float32([3, 4, 6])], PIECES, "'s' has 1 of 5 values wrong"),
        (None, PIECES, "'s' is an empty optional, not a sequence"),
        (
            [ROWS[0], {"cat": 0.125, "eel": 0.5}],
            ROWS,
            "'s' lacks the key 'dog' and has the unexpected key 'eel', in element 1",
        ),
    ],
)
def test_a_wrong_length_shape_key_or_value_is_a_mismatch(prepare, tmp_path, actual, expected, message):
    def saved(value, label):
        files = {name: tmp_path / f"{label}-{name}.npy" for name in ("s", "s.structure")}
        for path, tensor in zip(files.values(), pack(value, "float32"), strict=True):
            np.save(path, tensor)
        return files

    outcome = Outcome(tmp_path, "", variants=(Variant(saved(actual, "got"), 1),))
    case, reference = (
        prepare(typed_models.pieces(tmp_path / "m.onnx")),
        Reference("", saved(expected, "right")),
    )
    verdict = judge_cell(outcome, case, reference, FRAMEWORKS["onnxruntime"])
    assert verdict.status == ("mismatch" if message else "pass")
    assert (verdict.message or "").startswith(message or "") and ".structure" not in (verdict.message or "")


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_only_a_model_with_linked_weights_is_copied(prepare, tmp_path, link):
    tensors, weights = ([declared("x", [512])], [declared("y", [512])]), {"w": np.ones(512, "f4")}
    add = node("Add", ["x", "w"], ["y"])
    model = save(tmp_path / "m.onnx", [add], *tensors, weights, save_as_external_data=True, location="w.data")
    if link:
        link((tmp_path / "w.data").rename(tmp_path / "blob"), tmp_path / "w.data")
    case = without_links(prepare(model, seed=[0, 1]), tmp_path / "copy")
    for each in (case, *case.further_sets):
        assert each.model.path.parent == (tmp_path / "copy" if link else tmp_path)
        assert numpy_helper.to_array(onnx.load(each.model.path).graph.initializer[0]).sum() == 512
