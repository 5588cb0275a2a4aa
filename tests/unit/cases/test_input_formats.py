"""Tensors are read from every supported format, each written by the library that defines it."""

import json
import pickle
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from fixed_releases import plan_of
from graphs import declared, node, save, unary
from PIL import Image
from polygraphy.comparator import IterationResult, RunResults
from polygraphy.json import save_json

from harness.cases.prepare import prepare_case
from harness.errors import BadInput

X = np.arange(16, dtype=np.float32).reshape(2, 8) - 4
SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def prepare(tmp_path):
    unary(tmp_path / "m.onnx")
    folders = iter(range(10_000))

    def prepared(keys, model="m.onnx"):
        plan = plan_of(tmp_path, f"cases:\n  m: {{model: {model}, {keys}}}\nframeworks: {{onnxruntime: }}")
        return prepare_case(plan.cases["m"], tmp_path / f"out{next(folders)}", tmp_path / "downloads")

    return prepared


def loaded(files):
    return {name: np.load(path) for name, path in files.items()}


WRITERS = {
    "x.pb": lambda path: path.write_bytes(onnx.numpy_helper.from_array(X, "old name").SerializeToString()),
    "x.safetensors": lambda path: safetensors.numpy.save_file({"x": X}, path),
    "x.pt": lambda path: path.write_bytes((SAMPLES / "tensor.pt").read_bytes()),
    "dict.pt": lambda path: path.write_bytes((SAMPLES / "transposed-bfloat16-dict.pt").read_bytes()),
    "polygraphy.json": lambda path: save_json([{"x": X}], str(path)),
    "named.json": lambda path: path.write_text(json.dumps({"x": X.astype(int).tolist()})),
    "bare.json": lambda path: path.write_text(json.dumps(X.tolist()), encoding="utf-16"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_tensor_and_is_refused_when_cut_short(prepare, tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    tensor = loaded(prepare(f"inputs: {name}").inputs)["x"]
    assert tensor.dtype == np.float32 and np.array_equal(tensor, X)
    whole = path.read_bytes().rstrip()
    for length in range(0, len(whole) - 2, max(1, len(whole) // 40)):
        path.write_bytes(whole[:length])
        with pytest.raises(BadInput, match=name):
            prepare(f"inputs: {name}")


@pytest.mark.parametrize("name", WRITERS)
def test_a_corrupt_file_is_read_or_refused_and_never_a_traceback(prepare, tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    whole, random, refused = path.read_bytes(), np.random.RandomState(0), 0
    for _ in range(60):
        damaged = bytearray(whole)
        for place in random.randint(len(whole), size=3):
            damaged[place] = random.randint(256)
        path.write_bytes(damaged)
        try:
            prepare(f"inputs: {name}")
        except BadInput:
            refused += 1
    assert refused


def test_a_pt_file_that_holds_anything_but_tensors_runs_nothing(prepare, tmp_path):
    class CreatesFileWhenUnpickled:
        def __reduce__(self):
            return Path.touch, (tmp_path / "created",)

    with zipfile.ZipFile(tmp_path / "x.pt", "w") as archive:
        archive.writestr("x/data.pkl", pickle.dumps({"x": CreatesFileWhenUnpickled()}))
    with pytest.raises(BadInput, match="only plain tensors"):
        prepare("inputs: x.pt")
    assert not (tmp_path / "created").exists()


def test_polygraphys_iterations_are_input_sets_with_its_outputs_as_expected(prepare, tmp_path):
    save_json([{"x": X}, {"x": -X}], str(tmp_path / "in.json"))
    results = RunResults()
    results.append(("trusted", [IterationResult({"y": np.maximum(each, 0)}) for each in (X, -X)]))
    results.save(str(tmp_path / "out.json"))
    case = prepare("inputs: in.json, expected: out.json")
    (second,) = case.further_sets
    assert np.array_equal(loaded(second.expected)["y"], np.maximum(-X, 0))
    results.append(("other", results["trusted"]))
    results.save(str(tmp_path / "out.json"))
    with pytest.raises(BadInput, match="2 runners"):
        prepare("inputs: in.json, expected: out.json")


def test_a_folder_of_onnx_test_data_holds_both(prepare, tmp_path):
    (tmp_path / "set").mkdir()
    for name, tensor in (("input_0", X), ("output_0", -X)):
        onnx.save_tensor(onnx.numpy_helper.from_array(tensor), tmp_path / "set" / f"{name}.pb")
    assert np.array_equal(loaded(prepare("inputs: set, expected: set").expected)["y"], -X)


def test_a_safe_cast_is_mentioned_and_an_ambiguous_one_refused(prepare, tmp_path):
    np.save(tmp_path / "double.npy", X.astype("f8"))
    assert prepare("inputs: double.npy").notes == ("input 'x' was cast from float64 to float32",)
    np.save(tmp_path / "bytes.npy", X.astype("u1"))
    with pytest.raises(BadInput, match="dtype uint8, and the model takes float32"):
        prepare("inputs: bytes.npy")
    save(
        tmp_path / "i.onnx",
        [node("Neg", ["n"], ["y"])],
        [declared("n", [2], "i4")],
        [declared("y", [2], "i4")],
    )
    assert loaded(prepare("inputs: {n: [3, 4.0]}", "i.onnx").inputs)["n"].tolist() == [3, 4]
    with pytest.raises(BadInput, match="int32"):
        prepare("inputs: {n: [3, 4.5]}", "i.onnx")


def test_generated_inputs_take_ranges_distributions_and_several_seeds(prepare, tmp_path):
    inputs = [declared("x", [5000]), declared("n", [5000], "i8")]
    save(tmp_path / "two.onnx", [node("Neg", ["x"], ["y"])], inputs, [declared("y", [5000])])
    case = prepare("seed: [1, 2], generate: {x: {mean: 10, std: 2}, n: {range: [-1, 3]}}", "two.onnx")
    first, second = loaded(case.inputs), loaded(case.further_sets[0].inputs)
    assert (round(first["x"].mean()), round(first["x"].std())) == (10, 2)
    assert set(first["n"]) == {-1, 0, 1, 2, 3} and (first["x"] != second["x"]).all()
    np.save(tmp_path / "n.npy", first["n"])
    mixed = loaded(prepare("inputs: {n: n.npy}, generate: {x: {range: [0, 255]}}", "two.onnx").inputs)
    assert 0 <= mixed["x"].min() < 1 and 254 < mixed["x"].max() <= 255


def image_case(prepare, tmp_path, picture, keys, shape=(1, 3, "h", "w"), name="p.png", **saving):
    picture.save(tmp_path / name, **saving)
    unary(tmp_path / "net.onnx", shape=shape)
    return loaded(prepare(f"inputs: {{x: {{image: {name}, {keys}}}}}", "net.onnx").inputs)["x"]


def test_an_image_is_prepared_as_declared(prepare, tmp_path):
    orange = Image.new("RGB", (8, 4), (255, 102, 0))
    read = partial(image_case, prepare, tmp_path, orange)
    tensor = read("size: [2, 6], channels: BGR, scale: 1/255, mean: [0, 0.2, 0.5], std: 0.5")
    assert tensor.shape == (1, 3, 2, 6) and np.allclose(tensor[0, :, 0, 0], [0, 0.4, 1])
    assert read("scale: 1", shape=(1, 5, 7, 3))[0, 0, 0].tolist() == [255, 102, 0]
    assert read("scale: 1", shape=(1, 1, 5, 7))[0, 0, 0, 0] == orange.convert("L").getpixel((0, 0))
    assert (
        read("scale: 1, size: 8, resize: letterbox")[0, 0, :, 0].tolist() == [114] * 2 + [255] * 4 + [114] * 2
    )


def test_grey_transparent_deep_and_rotated_photos_come_out_as_they_look(prepare, tmp_path):
    read = partial(image_case, prepare, tmp_path)
    assert read(Image.new("L", (2, 2), 9), "scale: 1")[0, :, 0, 0].tolist() == [9] * 3
    assert read(Image.new("RGBA", (2, 2), (9, 9, 9, 0)), "scale: 1").min() == 255
    assert read(Image.fromarray(np.full((2, 2), 0x8000, np.uint16)), "scale: 1").max() == 128
    sideways = Image.new("RGB", (32, 16))
    sideways.paste("white", (0, 0, 16, 16))
    turn_right = Image.Exif()
    turn_right[0x0112] = 6
    upright = read(sideways, "scale: 1", name="p.jpg", exif=turn_right)
    assert upright.shape == (1, 3, 32, 16) and upright[0, 0, 0, 0] > 250 > 5 > upright[0, 0, -1, 0]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("inputs: p.jpg", "no scaling is given for p.jpg"),
        ("inputs: {x: {image: cut.jpg, scale: 1}}", "truncated"),
        ("inputs: {x: {image: p.jpg, scale: 1/255, mean: 123}}", "different units"),
        ("inputs: {x: {image: p.jpg, scale: 1, std: [1, 2]}}", "2 values"),
        ("inputs: {x: {image: p.jpg, scale: 1, layuot: NCHW}}", "Did you mean 'layout'"),
        ("inputs: {image: p.jpg, scale: 1/255}", "which input"),
        ("inputs: [a.npy, b.npy], expected: c.npy", "2 sets of `inputs` and 1"),
        ("generate: {z: {range: [0, 1]}}", "no input 'z'"),
        ("generate: {x: {range: [1, 0]}}", "backwards"),
        ("compare: cosin", "cosine"),
        ("compare: {z: cosine}", "no output 'z'"),
        ("compare: {y: {method: cosine, iou: 0.5}}", "no effect on cosine"),
        ("compare: {y: detections}", "scores"),
    ],
)
def test_a_mistake_is_named_with_its_line(prepare, tmp_path, keys, words):
    unary(tmp_path / "net.onnx", shape=(1, 3, 8, 8))
    Image.effect_noise((64, 64), 50).save(tmp_path / "p.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "p.jpg").read_bytes()[:900])
    with pytest.raises(BadInput) as caught:
        prepare(keys, "net.onnx")
    assert words in str(caught.value) and "matrix.yaml:2" in str(caught.value)
