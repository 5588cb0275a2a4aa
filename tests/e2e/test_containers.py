"""Cells run on a real engine with `isolation: docker`, `image` and `dockerfile`."""

import io
import json
import os
import stat
import sys

import numpy as np
import pytest
from engines import BASE, containers_of, free_port
from graphs import declared, node, save
from project import ROOT, case, require, smoke_case

from harness.domain.plan import Sandbox
from harness.envs.cache import Cache
from harness.envs.docker import devices
from harness.envs.docker.container import ContainerContext, open_container
from harness.envs.docker.engine import Engine
from harness.envs.processes import Processes
from harness.errors import Unavailable

ORT = {"onnxruntime": {"versions": "1.19.0"}}
# Like Intel's images, this one does not run as root, and finds the framework only through PYTHONPATH.
VENDOR = f"""\
FROM {BASE}
ARG VERSION
RUN python3 -m venv /tmp/pip && /tmp/pip/bin/pip install --no-deps --target /opt/intel/python \\
    "openvino==$VERSION" "numpy<2" packaging && rm -r /tmp/pip && useradd --create-home openvino
ENV PYTHONPATH=/opt/intel/python LD_LIBRARY_PATH=/opt/intel/lib
USER openvino
WORKDIR /opt/intel
ENTRYPOINT ["false"]
"""
SANDBOX_PROBE = """\
import json, os, socket, sys
def writable(path):
    try:
        return bool(open(path, "ab"))
    except OSError:
        return False
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
seen = dict(
    uid=os.getuid(), variables=[os.environ["PYTHONPATH"], os.environ.get("LD_LIBRARY_PATH")],
    interfaces=[name for _, name in socket.if_nameindex() if name.startswith("eth")],
    capabilities=int(status["CapBnd"], 16), no_new_privileges=int(status["NoNewPrivs"]),
    sees_project=os.path.exists(os.environ["PROJECT"]), can_write=writable("/infermatrix/worker/job.py"),
)
print(json.dumps(seen), file=sys.stderr)
"""


def test_any_matrix_gives_the_same_statuses_in_containers_one_for_each_environment(contained):
    only = ["--only", "device=cpu", "--only", "version=1.19,1.21,2024.5,4.7,3.3"]
    plain = contained.run(ROOT / "matrix.yaml", *only, "--isolation", "venv")
    finished = contained.run(ROOT / "matrix.yaml", *only, "--isolation", "docker", timing=True)
    assert finished.statuses("id") == plain.statuses("id")
    assert set(finished.statuses("id").values()) == {"pass", "mismatch", "error"}
    environments = [cell["environment"] for cell in finished.cells]
    assert all(
        each["kind"] == "container" and each["image_digest"].startswith("sha256:") for each in environments
    )
    assert (
        len({each["container"] for each in environments})
        == len({each["image"] for each in environments})
        == 5
    )
    assert [each["packages"] for each in environments] == [
        cell["environment"]["packages"] for cell in plain.cells
    ]
    assert {path.stat().st_uid for path in (contained.folder / "results").rglob("*")} == {os.getuid()}
    again = contained.run(ROOT / "matrix.yaml", "--only", "block=contained")
    assert ([cell["status"] for cell in again.cells], "building" in again.err) == (
        ["mismatch", "pass"],
        False,
    )


def test_a_dockerfile_is_built_once_and_a_vendors_image_is_pulled_and_used_as_it_is(
    contained, engine, registry
):
    contained.write(
        "image/Dockerfile", VENDOR.replace("USER", "COPY sitecustomize.py /opt/intel/python/\nUSER")
    )
    contained.write(
        "image/sitecustomize.py", f"import os\nif 'PROJECT' in os.environ:\n    exec({SANDBOX_PROBE!r})"
    )
    cases = {"m": case("reduce-transpose-dropped")}
    contained.matrix(cases, {"openvino": {"dockerfile": "image", "versions": "2024.5.0"}})
    built = contained.run()
    assert (built.cells[0]["status"], built.cells[0]["version"]) == ("mismatch", "2024.5.0")
    assert "Step 1/" in built.err
    assert "building" not in contained.run().err

    name = f"{registry}/vendor/runtime"
    for tag in ("2024.5.0", "2025.0.0"):
        engine.images.get(built.cells[0]["environment"]["image"]).tag(name, tag)
        pushed = list(engine.images.push(name, tag, stream=True, decode=True))[-1]["aux"]["Digest"]
        engine.images.remove(f"{name}:{tag}")
    configs = {"default": {"env": {"PROJECT": str(contained.folder)}}}
    block = {
        "image": name + ":{version}",
        "versions": ["2024.5.0", "2025.0.0", "2025.1.0"],
        "configs": configs,
    }
    contained.matrix(cases, {"openvino": block})
    finished = contained.run()
    for tag in ("2024.5.0", "2025.0.0"):
        engine.images.remove(f"{name}:{tag}")
    right, mislabelled, missing = finished.cells
    assert [cell["status"] for cell in finished.cells] == ["mismatch", "unavailable", "unavailable"]
    assert (right["environment"]["image_digest"], "pulling" in finished.err) == (pushed, True)
    assert "holds openvino 2024.5.0, not 2025.0.0" in mislabelled["message"]
    assert "can't be pulled" in missing["message"]
    assert json.loads((finished.folder_of(right) / "log.txt").read_text().splitlines()[0]) == {
        "uid": 1000,
        "variables": ["/opt/intel/python", "/opt/intel/lib"],
        "interfaces": [],
        "capabilities": 0,
        "no_new_privileges": 1,
        "sees_project": False,
        "can_write": False,
    }


def test_a_build_that_fails_is_unavailable_with_its_log(contained):
    contained.write("Dockerfile", f"FROM {BASE}\nRUN echo the cause is $((6 * 7)) && false")
    contained.matrix(
        {"m": smoke_case()}, {"opencv": {"dockerfile": "Dockerfile"}, "onnxruntime": {"image": BASE}}
    )
    finished = contained.run()
    assert [cell["status"] for cell in finished.cells] == ["unavailable"] * 2
    assert "the cause is 42" in (finished.folder_of(finished.cells[0]) / "log.txt").read_text()
    assert "no Python in the image" in finished.cells[1]["message"]


@pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="the index has wheels for our Python, and the image 3.11"
)
@pytest.mark.parametrize(
    "route", [{"isolation": "docker"}, {"dockerfile": "Dockerfile"}], ids=["wheels", "dockerfile"]
)
def test_a_private_indexs_password_reaches_no_layer_log_or_result(contained, engine, index, route):
    contained.own_cache()
    install = 'python3 -m venv /opt/venv && env && /opt/venv/bin/pip install "$PACKAGE==$VERSION" "$NUMPY"'
    contained.write("Dockerfile", f"FROM {BASE}\nARG PACKAGE\nARG VERSION\nARG NUMPY\nRUN {install}")
    contained.variables["ftp_proxy"] = "http://me:hunter2@127.0.0.1:9"
    contained.matrix({"m": smoke_case()}, {"opencv": {"versions": "4.10.0.82", **route}}, index_url=index.url)
    finished = contained.run()
    assert finished.cells[0]["status"] == "pass", finished.cells[0]["message"]
    image = engine.images.get(finished.cells[0]["environment"]["image"])
    kept = [path.read_bytes() for path in (contained.folder / "results").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in each for each in (b"".join(image.save()), finished.err.encode(), *kept))

    mine, _ = engine.images.build(fileobj=io.BytesIO(f"FROM {BASE}\nLABEL mine=1".encode()), tag="users-own")
    assert "Removed 1 image" in contained.command("clean").out
    remaining = {each.id for each in engine.images.list()}
    assert (image.id in remaining, mine.id in remaining) == (False, True)


def test_the_cpu_recipe_builds_and_runs(contained):
    recipe = {
        "dockerfile": str(ROOT / "containers" / "cpu.Dockerfile"),
        "base_image": BASE,
        "versions": "1.17",
    }
    contained.matrix({"m": smoke_case()}, {"onnxruntime": recipe})
    (cell,) = contained.run().cells
    assert (cell["status"], cell["version"]) == ("pass", "1.17.3"), cell["message"]


def test_external_data_travels_beside_the_model(contained):
    (contained.folder / "weights").mkdir()
    outside = {"save_as_external_data": True, "location": "weights/w.bin", "size_threshold": 0}
    signature = [declared("x", [2])], [declared("y", [2])]
    weights = {"w": np.float32([1, 2])}
    contained.matrix(
        {
            "m": save(
                contained.folder / "m.onnx", [node("Add", ["x", "w"], ["y"])], *signature, weights, **outside
            )
        },
        ORT,
    )
    assert contained.run("--isolation", "docker").cells[0]["status"] == "pass"


@pytest.fixture
def ort_images(contained):
    """Build an image of a release that has the Pad bug, and one of a release that does not."""
    finished = contained.run(ROOT / "matrix.yaml", "--only", "block=contained")
    return [cell["environment"]["image"] for cell in finished.cells]


def test_a_dockerfile_follows_the_images_that_it_names_and_may_need_its_entrypoint(
    contained, engine, ort_images
):
    name = f"moving-{os.getpid()}"
    contained.write(
        "Dockerfile",
        rf"""
        FROM ${{CHOSEN:-{BASE}}} \
            AS only
        COPY --from={name} /opt/infermatrix/site /site
        RUN mkdir -p /code/onnxruntime && python3 -c "import sys; \
        from os import path; \
        print(path.sep)"
        WORKDIR /code
        ENTRYPOINT ["env", "PYTHONPATH=/site"]
        """,
    )
    contained.matrix({"m": case("pad-avgpool-fusion")}, {"onnxruntime": {"dockerfile": "."}})
    found = []
    for image in ort_images:
        engine.images.get(image).tag(name)
        found += [(cell["version"], cell["status"]) for cell in contained.run().cells]
    engine.images.remove(name)
    assert found == [("1.19.0", "mismatch"), ("1.21.0", "pass")]


def test_a_configs_pythonpath_neither_hides_the_release_nor_swaps_it_unseen(contained, engine, ort_images):
    both = f"FROM {ort_images[0]}\nCOPY --from={ort_images[1]} /opt/infermatrix/site /other"
    image, _ = engine.images.build(fileobj=io.BytesIO(both.encode()), rm=True)
    configs = {"adds": {"env": {"PYTHONPATH": "/mine"}}, "swaps": {"env": {"PYTHONPATH": "/other"}}}
    contained.matrix(
        {"m": case("pad-avgpool-fusion")}, {"onnxruntime": {"image": image.id, "configs": configs}}
    )
    statuses = contained.run().statuses("config")
    engine.images.remove(image.id)
    assert statuses == {"adds": "mismatch", "swaps": "unavailable"}


def test_podman(project, podman):
    cache = project.own_cache()
    project.matrix(
        {"wrong": case("pad-avgpool-fusion"), "crash": case("einsum-empty-crash")}, ORT, isolation="docker"
    )
    finished = project.run(timing=True)
    assert finished.statuses("case") == {"wrong": "mismatch", "crash": "crash"}, finished.cells[0]["message"]
    assert containers_of(podman, cache) == []
    assert "Podman" in project.command("doctor").out
    assert "Removed 1 image" in project.command("clean").out


def test_without_an_engine_the_cells_are_unavailable_and_the_remedy_is_named(project):
    project.variables["DOCKER_HOST"] = f"tcp://127.0.0.1:{free_port()}"
    finished = project.run(
        ROOT / "matrix.yaml", "--only", "case=pad-pool", "--only", "version=1.21", "--only", "device=cpu"
    )
    assert (finished.statuses("block"), finished.code) == (
        {"onnxruntime": "pass", "contained": "unavailable"},
        0,
    )
    assert "Start Docker" in finished.cells[1]["message"]
    checks = {check["name"]: check for check in project.command("doctor", "--format", "json").json["checks"]}
    assert [checks[name]["ok"] for name in ("cpu", "containers", "cuda, tensorrt")] == [True, False, False]
    assert checks["{}.{}".format(*sys.version_info)]["ok"]
    assert all(check["ok"] or check["cure"] for check in checks.values())


@pytest.fixture
def container_context(engine):
    cache, processes = Cache(), Processes()
    with cache.scratch() as scratch:
        yield ContainerContext(Engine(cache), processes, scratch)
        processes.stop()


def test_a_device_node_comes_with_the_group_that_owns_it(
    container_context, engine, short_folder, monkeypatch
):
    require(os.geteuid() == 0, "root, to make a device node")
    zero = short_folder / "renderD128"
    os.mknod(zero, stat.S_IFCHR | 0o660, os.stat("/dev/zero").st_rdev)
    os.chown(zero, 0, 4321)
    zero.chmod(0o660)
    monkeypatch.setattr(devices, "RENDER_NODES", str(short_folder))
    image, _ = engine.images.build(fileobj=io.BytesIO(f"FROM {BASE}\nUSER 1234".encode()), rm=True)
    container = open_container(container_context, image.id, Sandbox("intel-gpu"))
    assert container.ask(["od", "-An", "-N1", "-tu1", str(zero)]) == "0"
    assert "4321" in container.ask(["id", "-G"]).split()
    assert engine.api.inspect_container(container.id)["HostConfig"]["Privileged"] is False


def test_a_gpu_that_the_engine_cannot_give_is_unavailable_with_the_remedy(container_context):
    with pytest.raises(Unavailable, match="NVIDIA Container Toolkit"):
        open_container(container_context, BASE, Sandbox("nvidia", card=99))
