"""Preparing a case checks its model and tensors, and generates the inputs that it lacks."""

import pickle
import shutil
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pytest
from graphs import declared, node, save, unary
from project import CASES, SMOKE_MODELS

from harness.cases.fitting import check_shared_axes
from harness.cases.generate import names_to_vary, varied
from harness.cases.prepare import prepare_case
from harness.domain.case import Model, TensorSpec
from harness.domain.model_formats import ModelFormat
from harness.domain.plan import CaseSpec
from harness.errors import BadInput, Location

X = np.arange(16, dtype="f4").reshape(2, 8)
LINES = {
    key: Location("matrix.yaml", line)
    for line, key in enumerate(("model", "inputs", "expected", "shapes"), 3)
}


@pytest.fixture
def prepare(tmp_path):
    def prepared(model=None, **keys):
        for key in ("inputs", "expected"):
            if isinstance(keys.get(key), dict):
                np.savez(tmp_path / f"{key}.npz", **keys[key])
                keys[key] = tmp_path / f"{key}.npz"
        spec = CaseSpec("m", str(model or unary(tmp_path / "m.onnx")), locations=LINES, **keys)
        return prepare_case(spec, tmp_path / uuid.uuid4().hex, tmp_path)

    return prepared


def inputs_of(case):
    return {name: np.load(path) for name, path in case.inputs.items()}


@pytest.mark.parametrize("original", [SMOKE_MODELS / "smoke.onnx", SMOKE_MODELS / "smoke.pdmodel"])
def test_a_model_cut_anywhere_is_refused(prepare, tmp_path, original):
    shutil.copy(SMOKE_MODELS / "smoke.pdiparams", tmp_path)
    whole = original.read_bytes()
    # What follows a Paddle program is only version numbers, and Paddle loads it without them.
    for length in range(0, whole.rfind(b"fetch") if original.suffix == ".pdmodel" else len(whole), 7):
        (tmp_path / original.name).write_bytes(whole[:length])
        with pytest.raises(BadInput, match=r"matrix\.yaml:3: .*truncated"):
            prepare(tmp_path / original.name)


@pytest.mark.parametrize(
    "model", [SMOKE_MODELS / "smoke.pdmodel", CASES / "onednn-interpolate-pir" / "model.json"]
)
def test_paddle_signatures_and_weights(prepare, tmp_path, model):
    assert [spec.describe()[:17] for spec in prepare(model).model.inputs] == ["x: float32 [1, 3,"]
    copy = Path(shutil.copy(model, tmp_path))
    with pytest.raises(BadInput, match=r"pdiparams does not exist"):
        prepare(copy)
    copy.with_suffix(".pdiparams").write_bytes(model.with_suffix(".pdiparams").read_bytes()[:-4])
    with pytest.raises(BadInput, match=r"pdiparams is truncated"):
        prepare(copy)


def test_external_data_is_hashed_and_checked(prepare, tmp_path):
    outside = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    signature = [declared("x", [2, 8])], [declared("y", [2, 8])]
    model = save(tmp_path / "e.onnx", [node("Add", ["x", "w"], ["y"])], *signature, {"w": X}, **outside)
    before = prepare(model).hashes["model"]
    (tmp_path / "weights.bin").write_bytes(bytes(64))
    assert prepare(model).hashes["model"] != before
    (tmp_path / "weights.bin").write_bytes(bytes(60))
    with pytest.raises(BadInput, match="truncated"):
        prepare(model)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        ("m.onnx", b"\n<!DOCTYPE html><html>", "web page"),
        ("m.xml", b"<net><layers>", "truncated"),
        ("m.json", b'{"program": 1}', "Paddle PIR"),
        ("m.pt", b"PK", "Export"),
    ],
)
def test_files_that_are_not_models(prepare, tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInput, match=words):
        prepare(tmp_path / name)


def test_a_missing_model_suggests_its_neighbour(prepare, tmp_path):
    unary(tmp_path / "detector.onnx")
    with pytest.raises(BadInput, match=r"Did you mean 'detector\.onnx'"):
        prepare(tmp_path / "detecter.onnx")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"inputs": {"X": X}}, r"yaml:4: inputs.npz has 'X'.*\n.*Did you mean 'x'"),
        ({"inputs": {}}, r"lacks an input.*\n.*x: float32 \[2, 8\]"),
        ({"inputs": {"x": X.T}}, r"shape \[8, 2\]\n.*\[2, 8\]"),
        ({"inputs": {"x": X.astype("u1")}}, r"dtype uint8, and the model takes float32"),
        ({"inputs": {"x": X.astype("f8") * 1e300}}, r"dtype float64"),
        ({"inputs": {"x": X}, "expected": {"z": X}}, r"yaml:5: .*not an output"),
        ({"expected": {"y": X}}, r"without `inputs`"),
        ({"shapes": {"x": (3, 8)}}, r"yaml:6: .*does not fit"),
        ({"shapes": {"batch": 3}}, r"no input or dynamic axis"),
    ],
)
def test_tensors_that_do_not_fit(prepare, keys, words):
    with pytest.raises(BadInput, match=words):
        prepare(**keys)


def test_inputs_that_the_graph_itself_rules_out(prepare, tmp_path):
    def pair(operator, **attributes):
        inputs = [declared("a", ["n", 8]), declared("b", ["n", 8])]
        return save(
            tmp_path / "p.onnx",
            [node(operator, ["a", "b"], ["y"], **attributes)],
            inputs,
            [declared("y", ["n", 8])],
        )

    uneven = {"a": X, "b": np.ones((3, 8), "f4")}
    with pytest.raises(BadInput, match="the axis 'n' is 2 in 'a', 3 in 'b'"):
        prepare(pair("Add"), inputs=uneven)
    assert set(prepare(pair("Concat", axis=0), inputs=uneven).inputs) == {"a", "b"}
    lookup = [node("Gather", ["table", "ids"], ["y"])]
    model = save(
        tmp_path / "t.onnx", lookup, [declared("ids", [2], "i8")], [declared("y", None)], {"table": X}
    )
    with pytest.raises(BadInput, match="from 0 to 2, and indexes a table of 2"):
        prepare(model, inputs={"ids": np.int64([0, 2])})


def test_a_safe_cast_is_made_and_mentioned(prepare):
    case = prepare(inputs={"x": np.asfortranarray(X.astype(">f8"))})
    assert inputs_of(case)["x"].tobytes() == X.tobytes()
    assert case.notes == ("input 'x' was cast from float64 to float32",)


class CreatesFileWhenUnpickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["objects.npy", "objects.npz", "pickled.npy", "pickled.pkl"])
def test_nothing_is_unpickled(prepare, tmp_path, name):
    objects = np.array([CreatesFileWhenUnpickled(tmp_path / "created")])
    with (tmp_path / name).open("wb") as file:
        if name.startswith("pickled"):
            pickle.dump(objects, file)
        else:
            (np.save if name.endswith("npy") else np.savez)(file, objects)
    with pytest.raises(BadInput, match="pickled"):
        prepare(inputs=tmp_path / name)
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("saver", [np.save, np.savez, np.savez_compressed])
def test_a_tensor_file_cut_anywhere_is_refused(prepare, tmp_path, saver):
    path = tmp_path / ("x.npy" if saver is np.save else "x.npz")
    saver(path, X)
    whole = path.read_bytes()
    assert inputs_of(prepare(inputs=path))["x"].tolist() == X.tolist()
    for length in range(0, len(whole), 9):
        path.write_bytes(whole[:length])
        with pytest.raises(BadInput, match="truncated"):
            prepare(inputs=path)


def test_sizes_past_the_limit_are_refused_before_anything_is_unpacked(prepare, tmp_path):
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.filelist[0].file_size = 5 << 30
    with pytest.raises(BadInput, match="limit of 4096 MiB"):
        prepare(inputs=tmp_path / "big.npz")
    with pytest.raises(BadInput, match="limit of 4096 MiB"):
        prepare(unary(tmp_path / "d.onnx", shape=["n", 8]), shapes={"n": 10**12})


def test_generated_inputs_suit_a_language_model(prepare, tmp_path):
    names = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
    inputs = [declared(name, ["batch", "sequence"], "int64") for name in names]
    lookup = [node("Gather", ["table", "input_ids"], ["y"])]
    model = save(tmp_path / "t.onnx", lookup, inputs, [declared("y", None)], {"table": np.ones((7, 2), "f4")})
    made = inputs_of(prepare(model, shapes={"input_ids": (3, 50)}))
    assert {tensor.shape for tensor in made.values()} == {(3, 50)}
    assert set(made["input_ids"].flat) == set(range(7))
    assert made["attention_mask"].all()
    assert not made["token_type_ids"].any()
    assert made["position_ids"][2].tolist() == list(range(50))


def test_generated_inputs_depend_on_the_seed_and_on_nothing_else(prepare, tmp_path):
    model = unary(tmp_path / "i.onnx", shape=["n", None, "h", "w"])
    made = inputs_of(prepare(model))["x"]
    assert made.shape == (1, 3, 224, 224)
    assert made.flat[:2].tolist() == pytest.approx([0.8166524, -0.7548675])
    assert prepare(model).hashes == prepare(model).hashes != prepare(model, seed=1).hashes


def test_the_second_input_changes_data_and_spares_parameters():
    given = {
        "x": X,
        "flat": np.zeros((2, 2), "f4"),
        "scales": np.float32([1, 2]),
        "mask": np.ones((2, 8), "i8"),
    }
    second = {name: varied(name, given[name]) for name in names_to_vary(given)}
    assert set(second) == {"x", "flat"}
    assert all((second[name] != given[name]).any() and second[name].dtype == "f4" for name in second)
    assert X.min() <= second["x"].min() <= second["x"].max() <= X.max()


def test_a_plugins_format_with_named_axes_is_not_parsed_as_onnx(tmp_path):
    (path := tmp_path / "m.mine").write_text("not protobuf")
    inputs = tuple(TensorSpec(name, X.dtype, ("n", 8)) for name in "ab")
    model = Model(path, ModelFormat("mine", (".mine",)), inputs, (), 1)
    assert check_shared_axes({"a": X, "b": X[:1]}, model) is None
