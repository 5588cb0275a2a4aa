"""Which cells a merged run keeps, and which runs are refused."""

import json
import shutil
from itertools import permutations
from pathlib import Path

import pytest
from other_machines import BROKEN, in_environment

from harness.domain.machines import machine_key
from harness.store.reader import read_header, safe_name

pytest_plugins = ["machine_fixtures"]

GONE = {"status": "unavailable", "stage": "environment", "message": "no network", "environment": None}


def broken(finished):
    return [cell for cell in finished.cells if cell["id"].startswith(BROKEN + "@")]


def test_merging_is_the_same_in_any_order_grouping_and_form(machines):
    runs = [
        machines.copy("a", day=1),
        machines.copy("a", day=2, right=True),
        machines.copy("a", day=3, change=lambda cell: GONE),
        machines.copy("twin"),
    ]
    whole = machines.merge(*runs)
    assert [(cell["host"], cell["status"]) for cell in broken(whole)] == [("a", "pass"), ("twin", "mismatch")]
    assert "mismatch in 20260101-a, pass in 20260102-a" in whole.err
    for first, second in permutations(runs, 2):
        part = machines.merge(first, second).json["run"]
        assert machines.merge(*(run for run in runs if run not in (first, second)), part).cells == whole.cells
    again = machines.merge(
        machines.export(whole.json["run"]), *map(machines.export, runs), Path(whole.json["run"]).name
    )
    assert (again.cells, again.json["merged_from"]) == (whole.cells, whole.json["merged_from"])
    assert machines.merge(runs[0], machines.export(runs[0])).cells == machines.merge(runs[0]).cells


def test_a_results_folder_stands_for_its_newest_run(machines):
    machines.copy("a", day=1)
    newest = machines.copy("b", day=2)
    assert machines.merge(newest.parent).json["merged_from"] == [newest.name]


def test_hosts_with_the_same_hardware_are_both_kept(machines):
    merged = machines.merge(machines.copy("a"), machines.copy("b", right=True))
    (key,) = merged.json["machines"]
    assert {cell["id"]: cell["status"] for cell in broken(merged)} == {
        f"{BROKEN}@{key}-a": "mismatch",
        f"{BROKEN}@{key}-b": "pass",
    }


@pytest.mark.parametrize(
    "change", [in_environment(image_digest="sha256:abc"), lambda cell: {"settings": {"threads": 1}}]
)
def test_another_image_or_other_settings_is_another_cell(machines, change):
    first, second = machines.copy("a"), machines.copy("a", day=2, right=True, change=change)
    merged = machines.merge(first, second)
    assert sorted(cell["status"] for cell in broken(merged)) == ["mismatch", "pass"]
    assert len(merged.by("id")) == len(merged.cells)
    assert machines.merge(second, merged.json["run"]).cells == merged.cells


@pytest.mark.parametrize("with_suffix", [False, True])
def test_a_fleet_run_is_keyed_by_its_workers(machines, with_suffix):
    alone = machines.copy("worker", gpu="Tesla P40")
    worker = read_header(alone).host
    key = machine_key(worker)
    fleet = machines.copy(
        "worker",
        day=2,
        gpu="Tesla P40",
        change=lambda cell: {"machine": key, "id": cell["id"] + f"@{key}" * with_suffix},
        header={
            "host": read_header(machines.base_run).host.model_dump(),
            "machines": {key: worker.model_dump()},
        },
    )
    assert machines.merge(fleet, alone).cells == machines.merge(alone).cells


def test_cells_of_a_remote_engine_are_not_put_on_the_client(machines):
    remote = {"host": "engine", "hardware": "Graviton"}
    run = machines.copy("laptop", change=lambda cell: remote if cell["device"] == "cpu" else {})
    merged = machines.merge(run)
    machine = merged.json["machines"][broken(merged)[0]["machine"]]
    assert (machine["name"], machine["cpu"], machine["cpu_features"]) == ("engine", "Graviton", [])
    assert machines.merge(merged.json["run"], run).cells == merged.cells


def test_speed_is_compared_only_as_it_was_measured(machines):
    def timed(median, **more):
        latency = {"median_ms": median, "p90_ms": median, "samples": 9, **more}
        return lambda cell: {"latency": latency} if cell["id"] == BROKEN else {}

    previous = "m/onnxruntime/1.18.1/cpu/default"
    change = {"verdict": "slower", "against": previous, "ratio": 2.2, "rounds": 9}
    merged = machines.merge(
        machines.copy("a", change=timed(1, versus_previous=change)), machines.copy("b", change=timed(50))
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
def test_one_name_for_two_cases_is_refused(machines, part, words):
    info = read_header(machines.base_run).cases["m"].model_dump()
    info["hashes"][part] = "f" * 64
    other = machines.export(machines.copy("b", header={"cases": {"m": info}}))
    refused = machines.merge(machines.base_run, other)
    assert refused.code == 2
    assert (
        f"case 'm' is not the same in {machines.base_run} and {other}: they differ in {words} ("
        in refused.err
    )
    assert not Path("results").exists()


def test_an_unfinished_run_gives_the_cells_that_it_has_and_says_so(machines):
    killed = machines.copy("a", header={"finished": None})
    shutil.rmtree(killed / "cells" / safe_name(BROKEN))
    merged = machines.merge(killed)
    assert len(merged.cells) == 7
    assert "did not finish, and holds 7 of its 8 cells" in merged.err
    assert f"run {killed.name}, which did not finish" in machines.command("merge", merged.json["run"]).words


def test_a_case_that_a_killed_run_did_not_record_is_not_taken_on_trust(machines):
    killed = machines.copy("a", header={"finished": None, "cases": {}})
    assert "m on onnxruntime" in machines.command("merge", killed, machines.export(killed)).out
    refused = machines.merge(machines.base_run, killed)
    assert (refused.code, "does not record the model and inputs of case 'm'" in refused.err) == (2, True)


@pytest.mark.parametrize("name", ["run.json", f"cells/{safe_name(BROKEN)}/cell.json"])
@pytest.mark.parametrize("verb", ["merge", "export"])
def test_a_damaged_run_is_refused(machines, verb, name):
    run = machines.copy("a")
    (run / name).write_text("{")
    refused = machines.command(verb, run)
    assert (refused.code, "damaged" in refused.err, name in refused.err) == (2, True, True)
    assert [path.name for path in machines.folder.iterdir()] == ["elsewhere"]


def test_links_and_stored_paths_bring_in_nothing_from_outside(machines):
    (private := machines.folder / "private").mkdir()
    (private / "notes.txt").write_text("not for sharing")

    def pointing_out(cell):
        outputs = [{**each, "pictures": [str(private / "notes.txt")]} for each in cell["outputs"]]
        return {"folder": "../../private", "outputs": outputs}

    run = machines.copy("a", change=pointing_out)
    folder = run / "cells" / safe_name(BROKEN)
    (folder / "link.txt").symlink_to(private / "notes.txt")
    assert "link.txt is a link, and is left out" in machines.command("export", run, "--out", "a.tgz").err
    for source in (run, "a.tgz"):
        merged = machines.merge(source)
        assert "private" not in json.dumps(merged.cells)
        assert not [path for path in Path(merged.json["run"]).rglob("*") if path.stem in ("link", "notes")]
    folder.symlink_to(folder.rename(private / "cell"))
    assert "lacks 1 of its 8 cells" in machines.merge(run).err
