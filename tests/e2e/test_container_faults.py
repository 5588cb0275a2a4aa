"""Nothing that happens to a container loses a finished cell, blames a release, or leaves a container."""

import os
import signal

import numpy as np
import pytest
from engines import containers_of
from graphs import declared, endless, node, save
from project import case, smoke_case, wait_until

ORT = {"onnxruntime": {"versions": "1.19.0"}}


@pytest.fixture(scope="module")
def module_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def own_containers(contained, engine, module_cache):
    """Yield a function that lists the containers of this module's runs, which share one image."""
    contained.variables["INFERMATRIX_CACHE"] = str(module_cache)
    yield lambda: containers_of(engine, module_cache)
    assert containers_of(engine, module_cache) == []


def start_hanging(project, client, cache):
    project.matrix(
        {"fine": smoke_case(), "hang": endless(project.folder), "after": smoke_case()},
        ORT,
        isolation="docker",
    )
    host = project.start("run", "--format", "json", "--no-timing")
    wait_until(lambda: list(project.folder.glob("results/*/cells/fine*/cell.json")))
    (found,) = containers_of(client, cache)
    looping = "grep -l endless /infermatrix-jobs/*/job.json | sed s/job.json/stage/ | xargs -r cat"
    container = client.containers.get(found["Id"])
    wait_until(lambda: b"infer" in container.exec_run(["sh", "-c", looping]).output)
    return host, container


def test_a_segfault_a_hang_and_the_memory_limit_each_cost_one_cell(contained, own_containers):
    nodes = [node("Expand", ["x", "shape"], ["huge"]), node("ReduceMax", ["huge"], ["y"])]
    signature = [declared("x", [1])], [declared("y", [1])]
    greedy = save(contained.folder / "greedy.onnx", nodes, *signature, {"shape": np.int64([2**28])})
    hang = {**endless(contained.folder), "timeout": 2}
    cases = {
        "segfault": case("einsum-empty-crash"),
        "hang": hang,
        "greedy": {**hang, "model": greedy, "timeout": 60},
    }
    contained.matrix({**cases, "fine": smoke_case()}, ORT, isolation="docker", memory="300m")
    cells = contained.run().cells
    assert [(cell["status"], cell["stage"], cell["signal"]) for cell in cells] == [
        ("crash", "infer", "SIGSEGV"),
        ("timeout", "infer", None),
        ("unavailable", "infer", None),
        ("pass", None, None),
    ]
    assert "out of memory" in cells[2]["message"] and "memory limit" in cells[2]["message"]


def test_earlier_cells_do_not_use_up_the_memory_limit(contained, own_containers):
    configs = {f"c{number}": {"env": {"NUMBER": str(number)}} for number in range(10)}
    contained.matrix(
        {"m": smoke_case()},
        {"onnxruntime": {"versions": "1.19.0", "configs": configs}},
        isolation="docker",
        memory="120m",
    )
    assert set(contained.run().statuses("config").values()) == {"pass"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_run(contained, engine, own_containers, module_cache, stop):
    host, _ = start_hanging(contained, engine, module_cache)
    host.send_signal(stop)
    contained.finish(host)
    if stop == signal.SIGKILL:
        wait_until(lambda: not own_containers(), seconds=30)
    assert contained.command("report", "--format", "json").statuses("case") == {"fine": "pass"}


def test_a_container_killed_from_outside_is_replaced_and_no_release_is_blamed(
    contained, engine, own_containers, module_cache
):
    host, container = start_hanging(contained, engine, module_cache)
    container.kill()
    assert contained.finish(host).statuses("case") == {"fine": "pass", "hang": "unavailable", "after": "pass"}


def test_the_next_run_removes_what_a_killed_run_left_and_nothing_else(
    contained, engine, own_containers, module_cache
):
    labels = {"infermatrix.host": os.uname().nodename, "infermatrix.run-lock": f"{module_cache}/gone/lock"}
    base = contained.variables["INFERMATRIX_BASE_IMAGE"]
    engine.containers.create(base, "true", labels=labels)
    bystander = engine.containers.create(base, "true")
    contained.matrix({"m": smoke_case()}, ORT, isolation="docker")
    contained.run()
    assert own_containers() == []
    bystander.remove()


def test_an_engine_that_cannot_see_our_disk_and_then_dies(project, blind_engine):
    cache = project.own_cache()
    host, _ = start_hanging(project, blind_engine, cache)
    os.kill(blind_engine.pid, signal.SIGKILL)
    finished = project.finish(host)
    assert finished.statuses("case") == {"fine": "pass", "hang": "unavailable", "after": "unavailable"}
    assert "stopped answering" in finished.cells[1]["message"]

    blind_engine.restart()
    project.matrix({"fine": smoke_case(), "after": smoke_case()}, ORT, isolation="docker")
    assert project.run("--resume").statuses("case") == {"fine": "pass", "after": "pass"}
    assert containers_of(blind_engine, cache) == []
