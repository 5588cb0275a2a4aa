"""A frozen or sick worker costs no cell, is named, and breaks no night. The framework is a plugin."""

import os
import shutil
import signal
from contextlib import closing
from importlib.metadata import distribution
from pathlib import Path

import psutil
import pytest
import toy_plugin
from local_fleet import Fleet
from project import wait_until
from thresholds import lower_thresholds

FROZEN_S = 4
# Loading a model notes the job's process under the name of its worker, and then waits while `hold` exists.
ON_LOAD = """
import os, time
worker = os.path.basename(os.environ["INFERMATRIX_CACHE"])
open({folder!r} + "/started-%s-%d" % (worker, os.getpid()), "w").close()
while os.path.exists({folder!r} + "/hold"):
    time.sleep(0.02)
"""


class ToyFleet:
    """A project with one toy cell, and a fleet whose scheduler lacks the plugin."""

    def __init__(self, project, fleet, toy, site):
        self.project, self.fleet = project, fleet
        self.plugin_path = os.pathsep.join([site, str(Path(toy_plugin.__file__).parents[1])])
        self.options = ["--no-timing", "--format", "json", "--scheduler", fleet.address]
        self.hold = project.folder / "hold"
        project.own_cache()
        project.variables["PYTHONPATH"] = self.plugin_path
        lower_thresholds(project, {"harness.execution.dask.connection.FROZEN_S": FROZEN_S})
        self.model = str(toy.folder / toy.model(on_load=ON_LOAD.format(folder=str(project.folder))))
        self.write_matrix()

    def write_matrix(self, versions="1.0", timeout=120):
        given = {"inputs": {"x": [[1] * 4] * 2}, "expected": {"y": [[-3] * 4] * 2}, "timeout": timeout}
        self.project.matrix({"m": {"model": self.model, **given}}, {"toy": {"versions": versions}})

    def add(self, *names):
        self.fleet.add_workers(*names, PYTHONPATH=self.plugin_path)
        self.processes = dict(zip(names, self.fleet.workers[-len(names) :], strict=True))

    def night(self):
        return self.project.command("nightly", *self.options)

    def start_held_night(self):
        """Start a night. Return it, the name of the worker that holds its cell, and the job's process."""
        for path in self.project.folder.glob("started-*"):
            path.unlink()
        self.hold.touch()
        night = self.project.start("nightly", *self.options)
        _, name, pid = wait_until(lambda: list(self.project.folder.glob("started-*")))[0].name.split("-")
        return night, name, psutil.Process(int(pid))

    def last_cells(self):
        return self.project.command("report", "--format", "json").cells


@pytest.fixture
def toys(project, toy, plain_fleet):
    return ToyFleet(project, plain_fleet, toy, str(distribution("toy-plugin").locate_file("")))


@pytest.fixture
def plain_fleet(tmp_path):
    with closing(Fleet(tmp_path / "fleet")) as made:
        yield made


def warnings_of(finished):
    """Return the warnings that are about workers."""
    return [line for line in finished.err.splitlines() if line.startswith("warning:") and "worker" in line]


def block(path):
    """Put a file where a folder belongs. Unlike permissions, this also stops root from writing there."""
    shutil.rmtree(path, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("")


def test_a_frozen_workers_cell_moves_and_a_long_job_does_not(toys):
    toys.add("first", "second")
    night, _, _ = toys.start_held_night()
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(night.pid).wait(FROZEN_S + 2)
    toys.hold.unlink()
    healthy = toys.project.finish(night)
    assert (healthy.code, warnings_of(healthy)) == (0, [])

    night, name, _ = toys.start_held_night()
    toys.processes[name].send_signal(signal.SIGSTOP)
    toys.hold.unlink()
    frozen = toys.project.finish(night)
    (warning,) = warnings_of(frozen)
    assert f"({name}, tcp://" in warning and "has not answered" in warning
    assert (frozen.code, frozen.json["changes"]) == (0, [])

    # The worker is still frozen when the next night starts.
    later = toys.night()
    (warning,) = warnings_of(later)
    assert "is left out, since it has not answered" in warning
    assert (later.code, later.json["changes"]) == (0, [])


def test_the_only_worker_is_waited_for_and_its_frozen_time_is_no_timeout(toys):
    toys.add("only")
    toys.write_matrix(timeout=3)
    assert toys.night().code == 0
    night, _, job = toys.start_held_night()
    machine = [job, job.parent(), psutil.Process(toys.processes["only"].pid)]
    for process in machine:
        process.suspend()
    assert any("has not answered" in line for line in night.stderr)
    toys.hold.unlink()
    for process in reversed(machine):
        process.resume()
    finished = toys.project.finish(night)
    assert (finished.code, finished.json["changes"]) == (0, [])
    assert [cell["status"] for cell in toys.last_cells()] == ["pass"]


def test_a_sick_workers_cells_move_and_a_fault_of_all_is_told_once(toys):
    toys.add("first", "second")
    toys.write_matrix(["1.0", "1.1"])
    assert toys.night().code == 0
    first, second = map(toys.fleet.cache_of, ("first", "second"))

    # A damaged copy of the model is replaced, and this fault shows only once the worker is given work.
    for copy in second.glob("models/sent/**/*"):
        if copy.is_file():
            copy.write_bytes(copy.read_bytes().replace(b"-3", b"-4"))
    block(first / "models")
    moved = toys.night()
    (warning,) = warnings_of(moved)
    assert warning.index("(first, ") < warning.index("its cells move to") < warning.index("(second, ")
    assert (moved.code, moved.json["changes"]) == (0, [])

    block(first)
    avoided = toys.night()
    (warning,) = warnings_of(avoided)
    assert "(first, " in warning and "can't write the cache" in warning and "(second, " not in warning
    assert (avoided.code, avoided.json["changes"]) == (0, [])

    block(second)
    none_left = toys.night()
    (warning,) = warnings_of(none_left)
    assert [(each["now"], each["regression"]) for each in none_left.json["changes"]] == [
        ("unavailable", False)
    ] * 2
    for text in (warning, *(cell["message"] for cell in toys.last_cells())):
        assert "(first, " in text and "(second, " in text


def test_a_plugin_runs_only_on_the_workers_that_have_the_clients_version(toys, tmp_path):
    edited = shutil.copytree(Path(toy_plugin.__file__).parent, tmp_path / "edited" / "toy_plugin")
    (edited / "extra.py").write_text("CHANGED = True\n")
    toys.fleet.add_workers("bare")
    toys.fleet.add_workers("edited", PYTHONPATH=os.pathsep.join([str(edited.parent), toys.plugin_path]))
    (cell,) = toys.project.command("run", *toys.options).cells
    reasons = {"bare" if "(bare, " in each else "edited": each for each in cell["message"].split("; ")}
    assert (cell["status"], cell["internal_error"]) == ("unavailable", False)
    assert "the plugin for the framework 'toy' is not installed" in reasons["bare"]
    assert "the plugin for the framework 'toy' differs from the client's" in reasons["edited"]

    toys.add("full")
    toys.write_matrix(["1.1", "1.2"])
    finished = toys.project.command("run", *toys.options)
    assert finished.statuses("version") == {"1.1": "pass", "1.2": "mismatch"}
    assert len(warnings_of(finished)) == 1
