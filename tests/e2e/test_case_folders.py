"""Folders of cases in ONNX's test-data layout run on real releases."""

import shutil

import numpy as np
from graphs import declared, node, save, unary
from onnx import TensorProto, helper, numpy_helper
from project import case

X = np.linspace(-1, 1, 16, dtype="f").reshape(2, 8)
ORT = ("--framework", "onnxruntime", "--version")


def write_set(folder, inputs, outputs, number=0):
    (data := folder / f"test_data_set_{number}").mkdir(parents=True)
    for stem, tensors in (("input", inputs), ("output", outputs)):
        for position, tensor in enumerate(tensors):
            (data / f"{stem}_{position}.pb").write_bytes(numpy_helper.from_array(tensor).SerializeToString())


def relu_case(folder, expected=None):
    write_set(folder, [X], [np.maximum(X, 0) if expected is None else expected])
    unary(folder / "model.onnx")


def test_every_case_gets_a_status_and_none_is_dropped(project):
    root = project.folder / "cases"
    for name in ("right", "nested/right", "damaged", "second set", "own tolerance", "bad settings"):
        relu_case(root / name, np.maximum(X, 0) + 1e-5 if name == "own tolerance" else None)
    relu_case(root / "off", np.maximum(X, 0) + 1e-5)
    (root / "own tolerance" / "data.json").write_text('{"atol": 1e-4}')
    (root / "damaged" / "model.onnx").write_bytes(b"\x08")
    write_set(root / "second set", [X], [X], number=1)
    (root / "bad settings" / "data.json").write_text("{")
    write_set(root / "no model", [X], [X])
    for name, kind in (("bfloat16", TensorProto.BFLOAT16), ("exotic", TensorProto.FLOAT8E4M3FN)):
        write_set(root / name, [X], [X])
        narrow = helper.make_tensor_value_info("y", kind, X.shape)
        save(
            root / name / "model.onnx",
            [node("Cast", ["x"], ["y"], to=kind)],
            [declared("x", X.shape)],
            [narrow],
        )
    write_set(root / "no inputs", [], [X])
    constant = node("Constant", [], ["y"], value=numpy_helper.from_array(X))
    save(root / "no inputs" / "model.onnx", [constant], [], [declared("y", X.shape)])
    assert project.run(root, *ORT, "1.21.0").statuses("case") == {
        **dict.fromkeys(("right", "nested/right", "own tolerance", "no inputs"), "pass"),
        **dict.fromkeys(("off", "second set"), "mismatch"),
        **dict.fromkeys(("damaged", "no model", "bad settings"), "unavailable"),
        "bfloat16": "pass",
        "exotic": "unsupported",
    }
    assert project.run(root / "off", *ORT, "1.21.0", "--atol", "1e-4").statuses("case") == {"off": "pass"}
    assert project.run(root / "damaged", *ORT, "1.21.0").code == 2


def test_many_cases_are_summed_up_by_release_with_those_that_changed(project):
    root, pad = project.folder / "cases", case("pad-avgpool-fusion")
    for number in range(30):
        relu_case(root / f"relu-{number}", X if number == 7 else None)
    write_set(root / "pad", np.load(pad["inputs"]).values(), np.load(pad["expected"]).values())
    shutil.copy(pad["model"], root / "pad")
    finished = project.command("run", root, *ORT, "1.18.1,1.19.0", "--no-timing", "--jobs", 4)
    assert "onnxruntime cpu 1.18.1 30 1 onnxruntime cpu 1.19.0 29 2" in finished.words
    changed, failing = finished.words.split("Changed between releases (1)")[1].split(
        "Failing in every release (1)"
    )
    assert "pad onnxruntime cpu 1.18.1 1.19.0 pass mismatch" in changed and "relu-7" in failing
    assert finished.code == 1 and "relu-8" not in finished.out
    run = next((project.folder / "results").iterdir())
    assert len(list(run.glob("cells/*/output-*.npy"))) == 3


def test_a_dry_run_notices_a_file_that_was_damaged_since_the_last(project):
    project.matrix({"m": unary(project.folder / "m.onnx")}, {"onnxruntime": {"versions": "1.21.0"}})
    assert [project.run("--dry-run").code for _ in range(2)] == [0, 0]
    (project.folder / "m.onnx").write_bytes(b"\x08")
    assert project.run("--dry-run").code == 2
