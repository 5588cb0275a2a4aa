"""A crash, a hang or a kill costs one cell, or none."""

import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from graphs import endless
from project import case, smoke_case, wait_until

ORT = {"onnxruntime": {"versions": "1.19.0"}}


def looping_cell(host):
    """The worker's child that is deep in the endless model."""
    for process in psutil.Process(host.pid).children(recursive=True):
        with suppress(psutil.Error, OSError):
            folder = Path(process.cwd())
            if "endless" in (folder / "job.json").read_text() and "infer" in (folder / "stage").read_text():
                return process
    return None


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_segfault_and_a_hang_each_cost_one_cell(project):
    cases = {
        "segfault": case("einsum-empty-crash"),
        "hang": {**endless(project.folder), "timeout": 3},
        "fine": smoke_case(),
    }
    project.matrix(cases, ORT)
    finished = project.run()
    found = [(cell["status"], cell["stage"]) for cell in finished.cells]
    assert found == [("crash", "infer"), ("timeout", "infer"), ("pass", None)]
    assert "SIGSEGV" in finished.cells[0]["message"]
    assert "Segmentation fault" in (finished.folder_of(finished.cells[0]) / "log.txt").read_text()


@pytest.mark.parametrize("victim", ["cell", "worker"])
def test_a_cell_that_is_killed_twice_is_unavailable_and_costs_no_other(project, victim):
    project.matrix({"big": endless(project.folder), "fine": smoke_case()}, ORT)
    host = project.start("run", "--format", "json", "--no-timing")
    for _ in range(2):
        cell = wait_until(lambda: looping_cell(host))
        (cell if victim == "cell" else cell.parent()).kill()
        wait_until(lambda cell=cell: is_gone(cell))
    killed, after = project.finish(host).cells
    assert (killed["status"], killed["stage"], after["status"]) == ("unavailable", "infer", "pass")
    assert "ended it with SIGKILL" in killed["message"]
    again = project.start("run", "--resume", "--no-timing")
    assert wait_until(lambda: looping_cell(again))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_a_run_loses_no_finished_cell_and_leaves_no_process(project, stop):
    project.matrix({"fine": smoke_case(), "hang": endless(project.folder)}, ORT)
    host = project.start("run", "--no-timing")
    wait_until(lambda: looping_cell(host))
    family = psutil.Process(host.pid).children(recursive=True)
    host.send_signal(stop)
    assert project.finish(host).code == (-9 if stop == signal.SIGKILL else 130)
    wait_until(lambda: all(map(is_gone, family)), seconds=10)

    stored = project.command("report", "--format", "json")
    assert (stored.statuses("case"), stored.json["finished"], stored.code) == ({"fine": "pass"}, None, 1)
    project.matrix({"fine": smoke_case(), "hang": {**endless(project.folder), "timeout": 1}}, ORT)
    (stored.folder_of(stored.cells[0]) / "untouched").touch()
    resumed = project.run("--resume")
    assert resumed.statuses("case") == {"fine": "pass", "hang": "timeout"}
    assert resumed.json["run"] == stored.json["run"]
    assert (resumed.folder_of(resumed.cells[0]) / "untouched").exists()
