"""`bisect`, on real releases."""

import os
import shutil
from pathlib import Path

import onnx
import pytest
from graphs import declared, node
from project import case

PAD = case("pad-avgpool-fusion")


def bare(name, framework):
    files = case(name)
    return [
        files["model"],
        "--inputs",
        files["inputs"],
        "--expected",
        files["expected"],
        "--framework",
        framework,
    ]


def bisect(project, *arguments):
    return project.command("bisect", "--format", "json", *arguments)


def changes(finished):
    return [tuple(each.values()) for each in finished.json["transitions"]]


def test_one_bad_release_leads_to_where_the_bug_came_in_and_where_it_was_fixed(project):
    arguments = [PAD["model"], "--inputs", PAD["inputs"], "--framework", "onnxruntime", "--bad", "1.19"]
    finished = project.command("bisect", *arguments)
    assert finished.code == 0
    assert (
        "It broke in 1.19.0, and was fixed in 1.21.0. The nearest good releases are 1.18.1 and 1.21.0."
        in finished.words
    )
    assert ["1.19.0", "2024-08-15", "mismatch", "broken", "here"] in map(str.split, finished.out.splitlines())
    again = bisect(project, *arguments)
    assert changes(again) == [
        ("1.18.1", "1.19.0", "pass", "mismatch", []),
        ("1.20.1", "1.21.0", "mismatch", "pass", []),
    ]
    assert again.err.count("reusing") == len(again.json["probed"]) and "repeating 1.21.0" in again.err
    stored = project.command("report", again.json["run"], "--format", "json")
    assert stored.statuses("version") == again.json["probed"]
    assert project.command("report").code == 2, "a search is not the newest run"


@pytest.mark.parametrize(
    ("good", "bad", "boundary"),
    [("1.18.1", "1.20.1", ("1.18.1", "1.19.0")), ("1.21.0", "1.19.0", ("1.20.1", "1.21.0"))],
)
def test_the_ends_come_in_either_order_and_are_not_confined_to_the_matrix(project, good, bad, boundary):
    project.matrix({"pad": PAD}, {"onnxruntime": {"versions": "1.32.0"}})
    finished = bisect(project, "--good", good, "--bad", bad)
    assert (finished.code, [change[:2] for change in changes(finished)]) == (0, [boundary])
    assert finished.json["series"]["case"] == "pad"


def test_ends_that_are_not_as_given_get_no_answer(project):
    project.matrix({"pad": PAD}, {"onnxruntime": {}})
    swapped = project.command("bisect", "--good", "1.19.0", "--bad", "1.21.0")
    assert swapped.code == 1 and "swapped?" in swapped.out and "fixed" not in swapped.out
    cured = bisect(project, "--bad", "1.19.0", "--config", "disabled_optimizers=Pad_Fusion")
    assert (cured.code, cured.json["probed"], cured.json["wrong_ends"]) == (1, {"1.19.0": "pass"}, ["1.19.0"])


def test_a_change_in_the_kind_of_failure_is_a_transition_and_one_of_symptom_is_listed_apart(project):
    kinds = bisect(project, *bare("reshape-max", "opencv"), "--version", "4.6,4.7,5.0")
    assert [change[:2] + change[3:4] for change in changes(kinds)] == [
        ("4.6.0.66", "4.7.0.72", "mismatch"),
        ("4.7.0.72", "5.0.0.93", "pass"),
    ]
    symptoms = bisect(project, *bare("logsumexp-overflow", "openvino"), "--version", "2024.5,2026.4.1")
    assert changes(symptoms) == []
    assert [(each["was"], each["now"]) for each in symptoms.json["symptom_changes"]] == [("inf", "shape")]


def test_releases_that_cannot_be_tested_are_stepped_around_and_named(project):
    project.matrix({"pad": PAD}, {"onnxruntime": {"versions": ["1.18.1", "1.20.1"]}})
    project.run()
    for version in ("1.18.1", "1.20.1"):
        environments = Path(os.environ["INFERMATRIX_CACHE"]).glob(f"*/envs/onnxruntime-{version}-*")
        (project.folder / version).symlink_to(next(environments))
    project.matrix({"pad": PAD}, {"onnxruntime": {"interpreter": "./{version}/bin/python"}})
    finished = bisect(project, "--good", "1.18.1", "--bad", "1.20.1")
    assert changes(finished) == [("1.18.1", "1.20.1", "pass", "mismatch", ["1.19.0", "1.19.2", "1.20.0"])]
    words = project.command("bisect", "--good", "1.18.1", "--bad", "1.20.1").words
    assert (
        "It broke after 1.18.1 and no later than 1.20.1" in words
        and "1.19.0, 1.19.2 and 1.20.0 went untested" in words
    )


def test_a_release_that_goes_both_ways_is_called_flaky_and_makes_no_boundary(project):
    """A real race hides on a busy machine, so here two processes in three get the faulty pass."""
    project.write(
        "coin/sitecustomize.py",
        f"""
        import os, onnxruntime
        plain = onnxruntime.InferenceSession
        def session(model, *arguments, **keywords):
            if "pad" in model:
                with open({str(project.folder / "turns")!r}, "a") as turns:
                    turns.write("x")
                    keywords["disabled_optimizers"] = ["Pad_Fusion"] * (turns.tell() % 3 == 1)
            return plain(model, *arguments, **keywords)
        onnxruntime.InferenceSession = session
        """,
    )
    config = {"env": {"PYTHONPATH": str(project.folder / "coin")}}
    project.matrix({"pad": PAD}, {"onnxruntime": {"configs": {"coin": config}}})
    finished = bisect(project, "--version", "1.19.0,1.20.1", "--jobs", "1")
    assert (finished.code, changes(finished)) == (1, [])
    assert finished.json["flaky"] and "flaky" in finished.json["probed"].values()


def test_an_absent_device_is_no_answer_and_builds_nothing(project):
    cache = project.own_cache()
    finished = bisect(project, *bare("pad-avgpool-fusion", "onnxruntime"), "--device", "cuda")
    assert (finished.code, set(finished.json["probed"].values())) == (1, {"unavailable"})
    assert not list(cache.glob("envs/*"))


def test_image_tags_are_listed_from_their_registry(contained, engine, registry):
    contained.matrix({"pad": PAD}, {"onnxruntime": {"versions": ["1.18.1", "1.19.0"]}}, isolation="docker")
    name = f"{registry}/vendor/runtime"
    for cell in contained.run().cells:
        for tag in (f"{cell['version']}-cpu", f"{cell['version']}-other"):
            engine.images.get(cell["environment"]["image"]).tag(name, tag)
            engine.images.push(name, tag)
            engine.images.remove(f"{name}:{tag}")
    contained.matrix({"pad": PAD}, {"onnxruntime": {"image": name + ":{version}-cpu"}})
    finished = bisect(contained)
    diagnosed = contained.command("diagnose", "--version", "1.19.0", "--format", "json")
    for version in finished.json["probed"]:
        engine.images.remove(f"{name}:{version}-cpu")
    assert finished.json["probed"] == {"1.18.1": "pass", "1.19.0": "mismatch"}
    assert changes(finished) == [("1.18.1", "1.19.0", "pass", "mismatch", [])]
    assert [check["exit_status"] for check in diagnosed.json["script_checks"]] == [1, 0, 0]
    assert f"BASE_IMAGE={name}:1.19.0-cpu" in (contained.folder / "reproducer" / "Dockerfile").read_text()


def test_releases_come_from_another_index_on_request(project, wheels):
    folder = shutil.copytree(wheels, project.folder / "nightly")
    (project.folder / "empty").mkdir()
    arguments = bare("reshape-max", "opencv")
    finished = bisect(project, *arguments, "--index-url", "empty", "--find-links", folder, "--pre")
    assert finished.json["probed"] == {"4.10.0.82": "mismatch"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "--only block=openvino --only config=default"),
        (["--framework", "onnxruntime"], "pad/onnxruntime/cpu/plain    --only config=plain"),
        (["--framework", "opencv"], "no series runs on opencv"),
        (["--framework", "openvino", "--bad", "2024.77"], "--bad: openvino has no release 2024.77"),
        (["--framework", "openvino", "--bad", ">=2024"], "not one release"),
        (["--framework", "openvino", "--good", "2024.5", "--bad", "2024.5.0"], "both good and bad"),
        (["--framework", "openvino", "--device", "gpuu"], "Did you mean 'gpu'"),
        (["--framework", "openvino", "--config", "threads=many"], "--config: threads"),
        (["--framework", "openvino", "--version", ">2090"], "no release is in >2090"),
    ],
)
def test_bad_usage_exits_2_and_says_what_to_pick(project, arguments, words):
    configs = {"default": {}, "plain": {"threads": 1}}
    project.matrix({"pad": PAD}, {"onnxruntime": {"configs": configs}, "openvino": {}})
    finished = project.command("bisect", *arguments)
    assert (finished.code, finished.out) == (2, "")
    assert words in finished.err
    assert not (project.folder / "results").exists()


def test_releases_that_are_left_out_blur_a_boundary_too(project):
    finished = bisect(project, *bare("pad-avgpool-fusion", "onnxruntime"), "--within", "1.18.1,1.20.1")
    assert changes(finished) == [("1.18.1", "1.20.1", "pass", "mismatch", ["1.19.0", "1.19.2", "1.20.0"])]


def test_an_output_that_nobody_can_judge_does_not_hide_the_good_releases(project):
    model = onnx.load(PAD["model"])
    # An output that is NaN for every input has no reference.
    model.graph.node.extend(
        [node("Exp", ["x"], ["e"]), node("Neg", ["e"], ["n"]), node("Sqrt", ["n"], ["nan"])]
    )
    model.graph.output.append(declared("nan", [1, 2, 5, 5]))
    onnx.save(model, project.folder / "m.onnx")
    found = bisect(project, "m.onnx", "--framework", "onnxruntime", "--within", "1.18.1,1.19.0").json
    assert (
        found["probed"] == {"1.18.1": "pass", "1.19.0": "mismatch"}
        and "nan can't be judged" in found["notes"][-1]
    )
