"""A real Dask scheduler and two workers on loopback."""

import shutil
from contextlib import closing

import numpy as np
import psutil
import pytest
import trustme
from graphs import declared, node, save
from local_fleet import Fleet
from project import ROOT, case, smoke_case, wait_until

PAD = {"pad": case("pad-avgpool-fusion")}
TWO = {"onnxruntime": {"versions": ["1.18.1", "1.19.0"]}}
# Waits for as long as the file `hold` is there, having said that it has started.
HELD = """
    import os, time
    def load(device, config):
        open({folder!r} + "/started-%d" % os.getpid(), "w").close()
        while os.path.exists({folder!r} + "/hold"):
            time.sleep(0.02)
        return lambda inputs: {{"y": inputs["x"]}}
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Over TLS, and with nannies, as the manual sets it up. The second worker has another CPU."""
    folder, authority = tmp_path_factory.mktemp("fleet"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    tls = [
        "--tls-ca-file",
        folder / "ca.pem",
        "--tls-cert",
        folder / "own.pem",
        "--tls-key",
        folder / "own.pem",
    ]
    with closing(Fleet(folder, tls)) as made:
        made.add_workers("first", "other", nanny=True)
        made.options = ["--scheduler", made.address, *tls]
        yield made


@pytest.fixture
def plain_fleet(tmp_path):
    with closing(Fleet(tmp_path / "fleet")) as made:
        made.options = ["--scheduler", made.address]
        yield made


def held_matrix(project):
    project.write("held.py", HELD.format(folder=str(project.folder)))
    held = {"script": "held.py:load", "inputs": {"x": [1, 2]}, "expected": {"y": [1, 2]}}
    project.matrix({**PAD, "held": held, "last": smoke_case()}, TWO)
    return project.write("hold", "")


def test_a_fleet_gives_the_statuses_of_a_local_run(project, fleet):
    cases = {"voted": case("pad-avgpool-fusion", expected=False), "crash": case("einsum-empty-crash")}
    project.matrix(cases, {"onnxruntime": {"versions": ["1.18.1", "1.19.0"], "devices": ["cpu", "cuda"]}})
    local, remote = project.run(), project.run(*fleet.options, timing=True)
    assert remote.statuses("id") == local.statuses("id") and remote.code == local.code == 1
    assert set(local.statuses("id").values()) == {"pass", "mismatch", "crash", "unavailable"}
    on_cpu = [cell for cell in remote.cells if cell["device"] == "cpu"]
    assert len({cell["machine"] for cell in on_cpu}) == 1 and on_cpu[0]["latency"]["median_ms"] > 0
    assert (remote.folder_of(on_cpu[1]) / "output-0.npy").exists()
    assert all("no worker can serve" in cell["message"] for cell in remote.cells if cell["device"] == "cuda")
    variables = local.json["host"]["variables"]
    assert [machine["variables"] for machine in remote.json["machines"].values()] == [variables] * 2


def test_each_kind_of_hardware_gets_the_cell_and_a_model_travels_once(project, fleet):
    weights = np.random.RandomState(0).rand(1500, 1500).astype("f")
    ends = [declared("x", [1])], [declared("y", weights.shape)]
    options = {"save_as_external_data": True, "location": "weights.bin"}
    model = save(
        project.folder / "m.onnx", [node("Mul", ["x", "w"], ["y"])], *ends, {"w": weights}, **options
    )
    np.save(project.folder / "y.npy", weights * 2)
    large = {"model": model, "inputs": {"x": [2]}, "expected": "y.npy"}
    project.matrix({"large": large}, TWO, hardware="each")
    first, second = project.run(*fleet.options), project.run(*fleet.options)
    assert list(first.statuses("id").values()) == ["pass"] * 4 and first.statuses("id") == second.statuses(
        "id"
    )
    assert len({cell["hardware"] for cell in first.cells}) == 2
    assert (first.err.count("sending weights.bin"), second.err.count("sending")) == (2, 0)
    assert "cpu (Other CPU)" in project.command("report").out


def test_bisect_and_nightly_run_on_the_fleet(project, fleet):
    cache = project.own_cache()
    project.matrix(PAD, {"onnxruntime": {"versions": "1.18.1"}})
    assert project.command("nightly", "--no-timing", *fleet.options).code == 0
    project.matrix(PAD, TWO)
    night = project.command("nightly", "--no-timing", *fleet.options)
    assert night.code == 1 and "it changes to mismatch between 1.18.1 and 1.19.0" in night.words
    found = project.command(
        "bisect", "--good", "1.18.1", "--bad", "1.19.0", "--format", "json", *fleet.options
    )
    assert [each["after"] for each in found.json["transitions"]] == ["1.19.0"]
    assert not (cache / "envs").exists()


def test_a_scripts_reference_comes_from_the_hardware_that_runs_its_cells(project, fleet):
    script = """
        import os
        def load(device, config):
            return lambda inputs: {"y": [ord(os.environ["INFERMATRIX_CACHE"][-1])]}
    """
    project.write("own.py", script)
    project.matrix({"own": {"script": "own.py:load", "inputs": {"x": [1]}}}, TWO)
    cells = project.run(*fleet.options).cells
    assert [cell["status"] for cell in cells] == ["pass"] * 2 and cells[0]["hardware"] in cells[0][
        "reference"
    ]


def test_a_worker_that_its_nanny_starts_again_takes_up_its_cells(project, fleet):
    hold = held_matrix(project)
    process = project.start("run", "--no-timing", "--format", "json", "--only", "case=held", *fleet.options)
    cell = psutil.Process(
        int(wait_until(lambda: list(project.folder.glob("started-*")))[0].name.split("-")[1])
    )
    cell.parent().parent().kill()
    hold.unlink()
    cells = project.finish(process).cells
    assert [each["status"] for each in cells] == ["pass"] * 2 and len(
        {each["machine"] for each in cells}
    ) == 1


def test_a_client_without_the_certificate_is_refused(project, fleet):
    project.matrix(PAD, TWO)
    finished = project.run("--scheduler", fleet.address)
    assert finished.code != 0 and fleet.address in finished.err and not (project.folder / "results").exists()


def test_a_killed_worker_costs_no_cell_and_a_lost_scheduler_is_resumed(project, plain_fleet):
    plain_fleet.add_workers("first", "second")
    hold = held_matrix(project)
    process = project.start("run", "--no-timing", "--format", "json", *plain_fleet.options)
    wait_until(lambda: len(list(project.folder.glob("started-*"))) == 2)
    plain_fleet.workers[0].kill()
    hold.unlink()
    survived = project.finish(process)
    assert [cell["status"] for cell in survived.cells] == ["pass", "mismatch", *["pass"] * 4]
    assert "was lost" in survived.err
    assert len(list((plain_fleet.folder / "second").glob("*/envs/*"))) == 2

    hold.touch()
    process = project.start("run", "--no-timing", *plain_fleet.options)
    wait_until(lambda: len(list(project.folder.glob("started-*"))) >= 4)
    plain_fleet.scheduler.kill()
    lost = project.finish(process)
    assert lost.code == 1 and "was lost" in lost.err and "--resume" in lost.err
    hold.unlink()
    resumed = project.run("--resume")
    assert resumed.statuses("id") == survived.statuses("id") and resumed.json["run"] in lost.err
    assert {cell["machine"] for cell in resumed.cells} == {None}


def test_no_worker_and_a_worker_of_another_version_are_told_at_once(project, plain_fleet, tmp_path):
    project.matrix(PAD, TWO)
    idle = project.run(*plain_fleet.options)
    assert idle.code == 1 and {cell["message"] for cell in idle.cells} == {
        "no worker can serve this cell: the scheduler has none"
    }
    copy = shutil.copytree(ROOT / "harness", tmp_path / "other" / "harness")
    (copy / "__init__.py").write_text('__version__ = "0.0.1"')
    plain_fleet.add_workers("stale", PYTHONPATH=str(copy.parent))
    refused = project.run(*plain_fleet.options)
    assert refused.code == 2 and "has infermatrix 0.0.1" in refused.err
