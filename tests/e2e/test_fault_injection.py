"""No release is blamed for the machine or the cache, and `nightly` reports no break for them.

Each test runs a healthy night, injects a fault, and runs another. A toy model's `on_load` is code that runs
inside the framework, where it does what a real framework does under that fault.
"""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import textwrap
import uuid
from contextlib import suppress
from pathlib import Path

import jinja2
import numpy as np
import psutil
import pytest
from graphs import declared, node, save
from project import Project, require, smoke_case, wait_until

from harness.frameworks import FRAMEWORKS

MIB = 2**20
NEEDS_1200_MB = "import mmap; mmap.mmap(-1, 1200 * 2**20, mmap.MAP_PRIVATE)"
WAITS_ONCE = """
import os, time
if os.path.exists("{folder}/armed"):
    os.rename("{folder}/armed", "{folder}/waiting")
    os.symlink(str(os.getpid()), "{folder}/pid")
    while not os.path.exists("{folder}/go"):
        time.sleep(0.01)
"""


class Machine(Project):
    """A project with caches of its own, whose commands run after `constrain` has been called in them."""

    def __init__(self, folder):
        super().__init__(folder)
        self.cache = self.own_cache()
        # Damage reaches uv's cache through its hard links, so the tests' shared one is not used.
        self.variables["UV_CACHE_DIR"] = str(folder / "uv")
        # With one BLAS thread, the limits below mean the same on any number of cores.
        self.variables["OPENBLAS_NUM_THREADS"] = "1"
        self.constrain = None

    def start(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "harness", *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **self.variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=self.constrain,
        )
        self._started.append(process)
        return process

    def limit(self, kind, value):
        self.constrain = lambda: resource.setrlimit(kind, (value, value))

    def start_night(self):
        return self.start("nightly", "--format", "json", "--no-timing", "--jobs", "1")

    def night(self, process=None):
        """Finish a night, check that nothing broke in it, and return its one cell."""
        finished = self.finish(process or self.start_night())
        assert "broke" not in [change["kind"] for change in finished.json["changes"]], finished.out
        assert finished.code == 0, finished.out
        (cell,) = self.command("report", "--format", "json").cells
        self.last_errors = finished.err
        return cell

    def is_excused(self, cause):
        cell = self.night()
        assert (cell["status"], cell["internal_error"]) == ("unavailable", False), cell["message"]
        assert cause in cell["message"]
        return True

    def toy_matrix(self, on_load="", **case):
        self.write(
            "model.toy", json.dumps({"shape": [2, 4], "scale": 3, "on_load": textwrap.dedent(on_load)})
        )
        np.save(self.folder / "x.npy", x := np.arange(8, dtype="f4").reshape(2, 4))
        np.save(self.folder / "y.npy", 3 * x)
        files = {"model": "model.toy", "inputs": "x.npy", "expected": "y.npy"}
        self.matrix({"m": {**files, **case}}, {"toy": {"versions": "1.0"}})

    def healthy_night(self, on_load="", **case):
        self.toy_matrix(on_load, **case)
        assert self.night()["status"] == "pass"

    def waiting_job(self):
        """Start a night whose job waits in WAITS_ONCE, and return the night's process and the job's."""
        self.write("armed", "")
        host = self.start_night()
        wait_until((self.folder / "pid").is_symlink)
        return host, psutil.Process(int(os.readlink(self.folder / "pid")))


@pytest.fixture
def real_machine(tmp_path):
    made = Machine(tmp_path / "project")
    yield made
    made.end_processes()


@pytest.fixture
def machine(real_machine, toy):
    """A machine on which the toy framework is installed."""
    plugin_path = [sys.path[0], str(Path(__file__).parents[1] / "support")]
    real_machine.variables |= {"PYTHONPATH": os.pathsep.join(plugin_path), "PIP_NO_INDEX": "1"}
    return real_machine


@pytest.fixture
def small_disk(tmp_path):
    """Mount a file system of 16 MiB and 500 inodes."""
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m,nr_inodes=500", "tmpfs", folder]
    require(subprocess.run(mount, check=False).returncode == 0, "the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def cgroup():
    """Return a function that makes a cgroup with a limit, and returns a function that joins it."""
    made = []

    def make(controller, files, value):
        lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        parent = next((f"{controller}{group}" for _, names, group in lines if names == controller), "")
        folder = Path("/sys/fs/cgroup", parent, f"infermatrix-test-{uuid.uuid4().hex}")
        with suppress(OSError):
            folder.mkdir()
            made.append(folder)
        limits = [folder / name for name in files if (folder / name).exists()]
        require(limits, f"the right to make a {controller} cgroup")
        for path in limits:
            path.write_text("0" if path.name == "memory.swap.max" else str(value))
        return lambda: (folder / "cgroup.procs").write_text("0")

    yield make
    for folder in made:
        wait_until(lambda folder=folder: not (folder / "cgroup.procs").read_text())
        folder.rmdir()


def fill(disk, inodes):
    with suppress(OSError):
        for number in range(1000):
            (disk / f"filler-{number}").write_bytes(b"" if inodes else bytes(MIB))


@pytest.mark.parametrize("inodes", [False, True])
def test_a_disk_that_fills_during_a_job_and_stays_full(machine, small_disk, inodes):
    machine.variables["INFERMATRIX_CACHE"] = str(small_disk)
    machine.healthy_night(f"""
        import contextlib, os
        with contextlib.suppress(OSError):
            for number in range(1000 * os.path.exists("{machine.folder}/armed")):
                with open(f"filler-{{number}}", "wb") as file:
                    file.write(bytes({0 if inodes else MIB}))
        """)
    machine.write("armed", "")
    assert machine.is_excused("the disk is full")

    (recipe,) = small_disk.glob("*/envs/*/recipe.json")
    built_at = recipe.stat().st_mtime_ns
    fill(small_disk, inodes)
    full = machine.command("run", "--no-timing")
    assert "the disk is full" in full.words + full.err
    assert "Python 3" not in full.out + full.err
    assert recipe.stat().st_mtime_ns == built_at


def test_a_limit_on_the_size_of_files(machine):
    machine.healthy_night("""
        import os
        if os.system("head -c 4000000 /dev/zero > kernels.bin"):
            os.abort()
        """)
    machine.limit(resource.RLIMIT_FSIZE, MIB)
    assert machine.is_excused("ulimit -f")


@pytest.mark.parametrize(("kind", "flag"), [(resource.RLIMIT_AS, "-v"), (resource.RLIMIT_DATA, "-d")])
def test_a_memory_limit(machine, kind, flag):
    machine.healthy_night(NEEDS_1200_MB)
    machine.limit(kind, 1200 * MIB)
    assert machine.is_excused(f"out of memory under a limit of 1,200 MiB (`ulimit {flag}`)")


def test_a_real_release_under_a_memory_limit(real_machine):
    machine = real_machine
    machine.variables = {"OPENBLAS_NUM_THREADS": "1"}
    nodes = [node("Expand", ["x", "shape"], ["huge"]), node("ReduceMax", ["huge"], ["y"])]
    signature = [declared("x", [1])], [declared("y", [1])]
    model = save(machine.folder / "big.onnx", nodes, *signature, {"shape": np.int64([300_000_000])})
    np.save(machine.folder / "x.npy", np.float32([2]))
    block = {"versions": "1.19.0", "configs": {"one": {"threads": 1}}}
    machine.matrix({"m": {"model": model, "inputs": "x.npy", "expected": "x.npy"}}, {"onnxruntime": block})
    assert machine.night()["status"] == "pass"
    machine.limit(resource.RLIMIT_AS, 1200_000 * 1024)
    assert machine.is_excused("ulimit -v")


def test_the_kernel_kills_a_job_at_a_cgroups_memory_limit(machine, cgroup):
    machine.healthy_night("b'x' * 400 * 2**20")
    files = ("memory.max", "memory.swap.max", "memory.limit_in_bytes", "memory.memsw.limit_in_bytes")
    machine.constrain = cgroup("memory", files, 300 * MIB)
    assert machine.is_excused("the memory limit of 300 MiB")


@pytest.mark.parametrize("reaction", ["os.abort()", "time.sleep(600)"])
def test_a_framework_that_is_refused_its_threads_and_does_not_say_so(machine, cgroup, reaction):
    on_load = f"""
        import os, threading, time
        try:
            for _ in range(40):
                threading.Thread(target=threading.Event().wait, daemon=True).start()
        except RuntimeError:
            {reaction}
        """
    machine.healthy_night(on_load, timeout=3)
    machine.constrain = cgroup("pids", ["pids.max"], 30)
    assert machine.is_excused("no more threads or processes could be started")


def test_a_real_release_that_asks_for_more_threads_than_ulimit_allows(real_machine, ort_python):
    require(os.getuid() == 0 and shutil.which("setpriv"), "root and setpriv")
    machine = real_machine
    # The kernel does not hold root to the limit, so the worker becomes a user who has no other process.
    user = f"setpriv --reuid {2**20 + os.getpid()} --inh-caps +dac_override --ambient-caps +dac_override"
    machine.write("python", f'#!/bin/sh\nexec prlimit --nproc=$NPROC {user} {ort_python} "$@"').chmod(0o755)
    block = {"interpreter": "./python", "configs": {"many": {"threads": 16}}}
    machine.matrix({"m": {**smoke_case(), "timeout": 3}}, {"onnxruntime": block})
    machine.variables["NPROC"] = str(20 + 2 * os.cpu_count())
    assert machine.night()["status"] == "pass"
    machine.variables["NPROC"] = "10"
    assert machine.is_excused("whose limit is 10")


@pytest.mark.parametrize(
    ("victim", "name"), [("worker", "SIGTERM"), ("worker", "SIGKILL"), ("job", "SIGINT"), ("job", "SIGHUP")]
)
def test_a_job_runs_again_after_a_signal_from_outside(machine, victim, name):
    machine.healthy_night(WAITS_ONCE.format(folder=machine.folder))
    host, job = machine.waiting_job()
    (job if victim == "job" else job.parent()).send_signal(signal.Signals[name])
    assert machine.night(host)["status"] == "pass"


def test_a_job_that_is_signalled_every_time_is_unavailable_and_is_not_resumed(machine):
    machine.healthy_night(
        f"import os; os.path.exists('{machine.folder}/armed') and os.kill(os.getppid(), 15)"
    )
    armed = machine.write("armed", "")
    assert machine.is_excused("ended it with SIGTERM")
    assert machine.run().statuses("case") == {"m": "unavailable"}
    armed.unlink()
    assert machine.run("--resume").statuses("case") == {"m": "pass"}


@pytest.mark.parametrize("frozen", ["the job", "everything"])
def test_a_pause_does_not_use_up_the_timeout(machine, frozen):
    machine.healthy_night(WAITS_ONCE.format(folder=machine.folder), timeout=3)
    host, job = machine.waiting_job()
    family = [job] if frozen == "the job" else [psutil.Process(host.pid), job.parent(), job]
    for process in family:
        process.suspend()
    with pytest.raises(subprocess.TimeoutExpired):
        host.wait(4)
    machine.write("go", "")
    for process in family:
        process.resume()
    assert machine.night(host)["status"] == "pass"


def test_files_damaged_in_a_real_release_and_in_uvs_cache(real_machine):
    machine = real_machine
    machine.matrix({"m": smoke_case()}, {"opencv": {"versions": "4.10.0.82"}})
    assert machine.night()["status"] == "pass"
    (library,) = machine.cache.glob("envs/*/lib/*/site-packages/cv2/cv2*.so")
    size = library.stat().st_size
    assert library.stat().st_nlink > 1
    os.truncate(library, size // 2)
    assert machine.night()["status"] == "pass"
    assert f"because cv2/{library.name} has {size // 2} bytes" in machine.last_errors
    assert library.stat().st_size == size


def test_an_opencv_that_is_only_a_shared_library_runs_and_so_does_its_reproducer(project):
    python = Path(project.install("3.11", "opencv-python-headless==4.10.0.82", "numpy<2"))
    (package,) = python.parents[1].glob("lib/*/site-packages/cv2")
    (bare := package.with_name("bare")).mkdir()
    shutil.move(next(package.glob("cv2*.so")), bare)
    shutil.rmtree(package)
    project.variables["PYTHONPATH"] = str(bare)
    signature = [declared("x", [2, 3, 4])], [declared("y", [2, 3, 4])]
    model = save(project.folder / "m.onnx", [node("Relu", ["x"], ["y"])], *signature)
    np.save(project.folder / "x.npy", np.arange(24, dtype="f4").reshape(2, 3, 4))
    cases = {"m": {"model": model, "inputs": "x.npy", "expected": "x.npy"}}
    project.matrix(cases, {"opencv": {"interpreter": str(python)}})
    assert project.run().statuses("case") == {"m": "pass"}

    template = jinja2.Template((FRAMEWORKS["opencv"].folder / "repro.py.j2").read_text())
    script = template.render(keys=[], device="cpu") + textwrap.dedent("""
        import numpy as np
        MODEL, OUTPUTS, x = "m.onnx", ["y"], np.load("x.npy")
        np.testing.assert_array_equal(load(import_framework()[0], {})({"x": x})[0], x)
        """)
    subprocess.run([python, "-c", script], cwd=project.folder, env={"PYTHONPATH": str(bare)}, check=True)


def test_requirements_that_break_the_import_are_named(project):
    block = {"versions": "1.17.3", "requirements": ["numpy>=2"]}
    project.matrix({"m": smoke_case()}, {"onnxruntime": block})
    (cell,) = project.run().cells
    first_line = cell["message"].splitlines()[0]
    assert cell["status"] == "unavailable"
    assert "numpy>=2" in first_line
    assert "built for another version of numpy" in first_line


@pytest.mark.parametrize("kilobytes", [40_000, 200_000])
def test_too_little_memory_to_start_gives_no_traceback(machine, kilobytes):
    machine.toy_matrix()
    machine.limit(resource.RLIMIT_AS, kilobytes * 1024)
    finished = machine.command("run", "--no-timing")
    assert "itself failed" not in finished.out + finished.err
    assert "memory" in finished.words + finished.err or "ulimit" in finished.words + finished.err
