import json
import shutil
from itertools import permutations
from pathlib import Path

import pytest
from other_machines import BROKEN, in_environment

from harness.domain.machines import machine_key
from harness.domain.results import HostInfo
from harness.store.reader import latest_run_of, read_header, safe_name

pytest_plugins = ["machine_fixtures"]

GONE = {"status": "unavailable", "stage": "environment", "message": "no network", "environment": None}


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "cell.json"}


def broken(finished):
    return [cell for cell in finished.cells if cell["id"].startswith(BROKEN + "@")]


def test_two_machines_make_one_run_that_keeps_its_evidence_and_reopens(lab):
    other = lab.copy("gpu-box", gpu="Tesla P40", change=in_environment(image_digest="sha256:abc"))
    merged = lab.merge(lab.real_run, lab.export(other))
    run, key = merged.json, machine_key(read_header(other).host)
    assert (merged.code, run["schema"], len(merged.cells)) == (1, 1, 16)
    assert run["merged_from"] == sorted([lab.real_run.name, other.name])
    assert all(machine_key(HostInfo(**host)) == name for name, host in run["machines"].items())
    cell = merged.by("id")[f"m/onnxruntime/1.19.0/cuda/default@{key}"]
    assert (cell["host"], cell["machine"], cell["hardware"]) == ("gpu-box", key, "Tesla P40")
    assert (cell["driver"], cell["environment"]["image_digest"]) == ("535", "sha256:abc")
    evidence = files_in(lab.real_run / "cells" / safe_name(BROKEN))
    assert {"output-0.npy", *cell["outputs"][0]["pictures"]} <= set(evidence)
    assert files_in(merged.folder_of(cell)) == evidence
    assert lab.command("report", "--format", "json").json == run
    assert latest_run_of(read_header(other).source, Path("results"), pytest.fail) is None


def test_merging_is_the_same_in_any_order_grouping_and_form(lab):
    runs = [
        lab.copy("a", day=1),
        lab.copy("a", day=2, right=True),
        lab.copy("a", day=3, change=lambda cell: GONE),
        lab.copy("twin"),
    ]
    whole = lab.merge(*runs)
    assert [(cell["host"], cell["status"]) for cell in broken(whole)] == [("a", "pass"), ("twin", "mismatch")]
    assert "mismatch in 20260101-a, pass in 20260102-a" in whole.err
    for first, second in permutations(runs, 2):
        part = lab.merge(first, second).json["run"]
        assert lab.merge(*(run for run in runs if run not in (first, second)), part).cells == whole.cells
    again = lab.merge(lab.export(whole.json["run"]), *map(lab.export, runs), Path(whole.json["run"]).name)
    assert (again.cells, again.json["merged_from"]) == (whole.cells, whole.json["merged_from"])
    assert lab.merge(runs[0], lab.export(runs[0])).cells == lab.merge(runs[0]).cells


def test_a_results_folder_stands_for_its_newest_run(lab):
    lab.copy("a", day=1)
    newest = lab.copy("b", day=2)
    assert lab.merge(newest.parent).json["merged_from"] == [newest.name]


def test_hosts_with_the_same_hardware_are_both_kept(lab):
    merged = lab.merge(lab.copy("a"), lab.copy("b", right=True))
    (key,) = merged.json["machines"]
    assert {cell["id"]: cell["status"] for cell in broken(merged)} == {
        f"{BROKEN}@{key}-a": "mismatch",
        f"{BROKEN}@{key}-b": "pass",
    }


@pytest.mark.parametrize(
    "change", [in_environment(image_digest="sha256:abc"), lambda cell: {"settings": {"threads": 1}}]
)
def test_another_image_or_other_settings_is_another_cell(lab, change):
    first, second = lab.copy("a"), lab.copy("a", day=2, right=True, change=change)
    merged = lab.merge(first, second)
    assert sorted(cell["status"] for cell in broken(merged)) == ["mismatch", "pass"]
    assert len(merged.by("id")) == len(merged.cells)
    assert lab.merge(second, merged.json["run"]).cells == merged.cells


@pytest.mark.parametrize("with_suffix", [False, True])
def test_a_fleet_run_is_keyed_by_its_workers(lab, with_suffix):
    alone = lab.copy("worker", gpu="Tesla P40")
    worker = read_header(alone).host
    key = machine_key(worker)
    fleet = lab.copy(
        "worker",
        day=2,
        gpu="Tesla P40",
        change=lambda cell: {"machine": key, "id": cell["id"] + f"@{key}" * with_suffix},
        header={"host": read_header(lab.real_run).host.model_dump(), "machines": {key: worker.model_dump()}},
    )
    assert lab.merge(fleet, alone).cells == lab.merge(alone).cells


def test_cells_of_a_remote_engine_are_not_put_on_the_client(lab):
    remote = {"host": "engine", "hardware": "Graviton"}
    run = lab.copy("laptop", change=lambda cell: remote if cell["device"] == "cpu" else {})
    merged = lab.merge(run)
    machine = merged.json["machines"][broken(merged)[0]["machine"]]
    assert (machine["name"], machine["cpu"], machine["cpu_features"]) == ("engine", "Graviton", [])
    assert lab.merge(merged.json["run"], run).cells == merged.cells


def test_speed_is_compared_only_as_it_was_measured(lab):
    def timed(median, **more):
        latency = {"median_ms": median, "p90_ms": median, "samples": 9, **more}
        return lambda cell: {"latency": latency} if cell["id"] == BROKEN else {}

    previous = "m/onnxruntime/1.18.1/cpu/default"
    change = {"verdict": "slower", "against": previous, "ratio": 2.2, "rounds": 9}
    merged = lab.merge(
        lab.copy("a", change=timed(1, versus_previous=change)), lab.copy("b", change=timed(50))
    )
    first, second = broken(merged)
    against = merged.by("id")[first["latency"]["versus_previous"]["against"]]
    assert (against["host"], against["version"], second["latency"]["versus_previous"]) == (
        "a",
        "1.18.1",
        None,
    )


@pytest.mark.parametrize(
    ("part", "words"), [("model", "the model"), ("inputs", "the inputs"), ("expected", "the expected values")]
)
def test_one_name_for_two_cases_is_refused(lab, part, words):
    info = read_header(lab.real_run).cases["m"].model_dump()
    info["hashes"][part] = "f" * 64
    other = lab.export(lab.copy("b", header={"cases": {"m": info}}))
    refused = lab.merge(lab.real_run, other)
    assert refused.code == 2
    assert f"case 'm' is not the same in {lab.real_run} and {other}: they differ in {words} (" in refused.err
    assert not Path("results").exists()


def test_an_unfinished_run_gives_the_cells_that_it_has_and_says_so(lab):
    killed = lab.copy("a", header={"finished": None})
    shutil.rmtree(killed / "cells" / safe_name(BROKEN))
    merged = lab.merge(killed)
    assert len(merged.cells) == 7
    assert "did not finish, and holds 7 of its 8 cells" in merged.err
    assert f"run {killed.name}, which did not finish" in lab.command("merge", merged.json["run"]).words


def test_a_case_that_a_killed_run_did_not_record_is_not_taken_on_trust(lab):
    killed = lab.copy("a", header={"finished": None, "cases": {}})
    assert "m on onnxruntime" in lab.command("merge", killed, lab.export(killed)).out
    refused = lab.merge(lab.real_run, killed)
    assert (refused.code, "does not record the model and inputs of case 'm'" in refused.err) == (2, True)


@pytest.mark.parametrize("name", ["run.json", f"cells/{safe_name(BROKEN)}/cell.json"])
@pytest.mark.parametrize("verb", ["merge", "export"])
def test_a_damaged_run_is_refused(lab, verb, name):
    run = lab.copy("a")
    (run / name).write_text("{")
    refused = lab.command(verb, run)
    assert (refused.code, "damaged" in refused.err, name in refused.err) == (2, True, True)
    assert [path.name for path in lab.folder.iterdir()] == ["elsewhere"]


def test_links_and_stored_paths_bring_in_nothing_from_outside(lab):
    (private := lab.folder / "private").mkdir()
    (private / "notes.txt").write_text("not for sharing")

    def pointing_out(cell):
        outputs = [{**each, "pictures": [str(private / "notes.txt")]} for each in cell["outputs"]]
        return {"folder": "../../private", "outputs": outputs}

    run = lab.copy("a", change=pointing_out)
    folder = run / "cells" / safe_name(BROKEN)
    (folder / "link.txt").symlink_to(private / "notes.txt")
    assert "link.txt is a link, and is left out" in lab.command("export", run, "--out", "a.tgz").err
    for source in (run, "a.tgz"):
        merged = lab.merge(source)
        assert "private" not in json.dumps(merged.cells)
        assert not [path for path in Path(merged.json["run"]).rglob("*") if path.stem in ("link", "notes")]
    folder.symlink_to(folder.rename(private / "cell"))
    assert "lacks 1 of its 8 cells" in lab.merge(run).err
