"""Pauses, memory limits and dead registries break no night. The image holds a toy framework in a venv."""

import io
import json
import os
import tarfile
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import psutil
import pytest
import toy_plugin
from engines import BASE, containers_of, free_port
from project import wait_until
from thresholds import lower_thresholds
from toy_framework import RUNTIME

# The framework is found only by a venv's Python, and only through the entrypoint.
DOCKERFILE = f"""\
FROM {BASE}
RUN python3 -m venv --without-pip /home/builder/venv
COPY site /site
ENV PATH=/home/builder/venv/bin:$PATH
ENTRYPOINT ["env", "PYTHONPATH=/site"]
"""
HELD = """
import os, time
if os.path.exists("/tmp/hold"):
    open("/tmp/held", "w").close()
while os.path.exists("/tmp/hold"):
    time.sleep(0.02)
"""
GIVEN = {"inputs": {"x": [[1] * 4] * 2}, "expected": {"y": [[-3] * 4] * 2}}
NIGHT = ("nightly", "--no-timing", "--format", "json")


@pytest.fixture(scope="module")
def toy_image(engine):
    """Yield the template of an image with the tags 1.1 and 1.2, under a registry that is not running."""
    repository = f"127.0.0.1:{free_port()}/toy"
    for version in ("1.1", "1.2"):
        texts = {"Dockerfile": DOCKERFILE, "site/toyrt.py": RUNTIME.format(version=version)}
        with tarfile.open(fileobj=(context := io.BytesIO()), mode="w") as archive:
            for name in ("numpy", "numpy.libs") if version == "1.1" else ():
                archive.add(Path(np.__file__).parents[1] / name, f"site/{name}", filter=without_tests)
            if version != "1.1":
                texts["Dockerfile"] = f"FROM {repository}:1.1\nCOPY site /site\n"
            for name, text in texts.items():
                (entry := tarfile.TarInfo(name)).size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        context.seek(0)
        engine.images.build(fileobj=context, custom_context=True, tag=f"{repository}:{version}", rm=True)
    yield repository + ":{version}"
    for version in ("1.2", "1.1"):
        engine.images.remove(f"{repository}:{version}")


def without_tests(entry):
    return None if entry.name.endswith(("/tests", "/__pycache__")) else entry


@pytest.fixture
def toys(project, toy, toy_image, engine):
    """Return the project, with a method that writes a matrix of toy models, each given by its `on_load`."""
    site = str(distribution("toy-plugin").locate_file(""))
    project.variables["PYTHONPATH"] = os.pathsep.join([site, str(Path(toy_plugin.__file__).parents[1])])
    cache = project.own_cache()

    def write(models, versions="1.1", timeout=120, **block):
        paths = {name: toy.folder / toy.model(f"{name}.toy", on_load=code) for name, code in models.items()}
        cases = {name: {"model": str(path), **GIVEN, "timeout": timeout} for name, path in paths.items()}
        project.matrix(cases, {"toy": {"image": toy_image, "versions": versions, **block}})

    project.toy_matrix = write
    project.container = lambda: engine.containers.get(containers_of(engine, cache)[0]["Id"])
    yield project
    project.end_processes()
    for left in containers_of(engine, cache):
        engine.api.remove_container(left["Id"], force=True)


def start_paused_night(toys, timeout):
    """Pass one night, then pause the next one's container during a load that ends as soon as it wakes."""
    toys.toy_matrix({"held": "", "next": ""}, timeout=timeout)
    assert toys.command(*NIGHT).code == 0
    hold = "open('/tmp/hold', 'w').close()\n" + HELD
    # Only the first container holds the load, since only it has served the case before.
    first = "open('/tmp/first', 'w').close()"
    held = f"import os\nif os.path.exists('/tmp/first') and not os.path.exists('/tmp/held'): exec({hold!r})"
    toys.toy_matrix({"first": first, "held": held, "next": ""}, timeout=timeout)
    night = toys.start(*NIGHT)
    wait_until(lambda: list(toys.folder.glob("results/*/cells/first*/cell.json")))
    container = toys.container()
    wait_until(lambda: container.exec_run(["test", "-e", "/tmp/held"]).exit_code == 0)
    container.pause()
    return night, container


def assert_nothing_broke(toys, night):
    finished = toys.finish(night)
    assert (finished.code, [each["kind"] for each in finished.json["changes"]]) == (0, ["new"])
    assert set(toys.command("report", "--format", "json").statuses("case").values()) == {"pass"}


def test_a_pause_longer_than_the_timeout_is_not_counted(toys):
    night, container = start_paused_night(toys, timeout=5)
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(night.pid).wait(6)
    container.unpause()
    container.exec_run(["rm", "/tmp/hold"])
    assert_nothing_broke(toys, night)


def test_a_container_that_stays_paused_is_replaced_and_no_cell_is_lost(toys, engine):
    lower_thresholds(toys, {"harness.execution.workers.SILENCE_S": 6})
    night, container = start_paused_night(toys, timeout=120)
    assert_nothing_broke(toys, night)
    assert container.id not in [each["Id"] for each in engine.api.containers(all=True)]


def test_a_new_memory_limit_is_named_and_is_no_break(toys):
    models = {"large": "held = b'x' * (200 << 20)", "small": ""}
    toys.toy_matrix(models)
    assert toys.command(*NIGHT).code == 0
    toys.toy_matrix(models, memory="150m")
    night = toys.command(*NIGHT)
    (change,) = night.json["changes"]
    assert (night.code, change["case"], change["kind"], change["now"]) == (
        0,
        "large",
        "changed",
        "unavailable",
    )
    assert "memory limit" in change["message"] and "150" in change["message"]
    assert [(each["what"], each["old"], each["new"]) for each in night.json["differences"]] == [
        ("memory limit in toy 1.1", None, "150m")
    ]


def test_bisect_stops_pulling_from_a_registry_that_cannot_be_reached(toys, toy):
    toy.publish(*(f"1.{minor}" for minor in range(5, 30)))
    toys.toy_matrix({"m": ""})
    finished = toys.command("bisect", "--all", "--jobs", "1", "--format", "json")
    assert [(each["before"], each["after"]) for each in finished.json["transitions"]] == [("1.1", "1.2")]
    skipped = [each["message"] for each in finished.json["releases"] if each["status"] == "unavailable"]
    assert len(skipped) == 28 and all("can't be reached" in each for each in skipped)
    assert finished.err.count("pulling ") == 1


def test_a_reproducers_dockerfile_runs_the_python_that_the_cell_ran(toys, engine):
    toys.toy_matrix({"m": ""}, versions="1.2")
    toys.command("diagnose", "--within", "1.2")
    folder = toys.folder / "reproducer"
    assert "builder" not in (folder / "Dockerfile").read_text()
    image, _ = engine.images.build(path=str(folder), rm=True)
    container = engine.containers.run(image, detach=True, network_mode="none")
    try:
        status, output = container.wait()["StatusCode"], container.logs().decode()
    finally:
        container.remove()
        engine.images.remove(image.id)
    assert status == 1 and "1.2" in output and "Error" not in output, json.dumps(output)
