"""Runs the real command in a temporary folder, as a user would."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from uv import find_uv_bin

from harness.envs.pythons import find_python

ROOT = Path(__file__).parents[2]
CASES = ROOT / "examples" / "cases"
SMOKE_MODELS = ROOT / "harness" / "frameworks" / "smoke_models"


def case(name, expected=True):
    """Return the entry for a matrix's `cases` that names one of examples/cases."""
    folder = CASES / name
    model = next(path for path in folder.glob("model.*") if path.suffix != ".pdiparams")
    given = {"model": str(model), "inputs": str(folder / "inputs.npz")}
    return {**given, "expected": str(folder / "expected.npz")} if expected else given


def smoke_case(suffix="onnx"):
    """Return the entry for a matrix's `cases` that names the smoke model, which every release gets right."""
    files = {"model": f"smoke.{suffix}", "inputs": "input.npy", "expected": "expected.npy"}
    return {key: str(SMOKE_MODELS / name) for key, name in files.items()}


def require_python(version):
    require(find_python(version), f"Python {version}")


def require(condition, what):
    """Skip the test if something that it needs is missing. In CI, fail it instead."""
    if not condition and not os.environ.get("CI"):
        pytest.skip(f"this test needs {what}")
    assert condition, f"CI must have {what}"


def wait_until(condition, seconds=120):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return found


@dataclass
class Finished:
    """A command's exit status and output."""

    code: int
    out: str
    err: str

    @property
    def words(self):
        """Return the output on one line, so that a test does not depend on where it wraps."""
        return " ".join(self.out.split())

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def cells(self):
        return self.json["cells"]

    def by(self, *keys):
        """Index the cells by the value of one key, or by a tuple of several."""
        return {tuple(c[k] for k in keys) if len(keys) > 1 else c[keys[0]]: c for c in self.cells}

    def statuses(self, *keys):
        return {key: cell["status"] for key, cell in self.by(*keys).items()}

    def folder_of(self, cell):
        return Path(self.json["run"]) / cell["folder"]


class Project:
    """A folder in which commands run. They get `variables` in addition to the test's own environment."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = {}
        self._started = []
        folder.mkdir(exist_ok=True)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def matrix(self, cases, frameworks, **rest):
        return self.write(
            "matrix.yaml", json.dumps({"cases": cases, "frameworks": frameworks, **rest}, indent=1)
        )

    def start(self, *arguments):
        """Start a command without waiting for it."""
        process = subprocess.Popen(
            [sys.executable, "-m", "harness", *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **self.variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def finish(self, process):
        """Wait for a command, and fail if it printed a traceback."""
        out, err = process.communicate(timeout=600)
        assert "Traceback" not in err, err
        return Finished(process.returncode, out, err)

    def command(self, *arguments):
        return self.finish(self.start(*arguments))

    def run(self, *arguments, timing=False):
        """Run `infermatrix run` with JSON output. With `timing`, the budget allows one round."""
        timed = ["--time-budget", "0.01"] if timing else ["--no-timing"]
        return self.command("run", "--format", "json", *timed, *arguments)

    def own_cache(self):
        """Give the project an empty cache, and return the folder that infermatrix will fill."""
        self.variables["INFERMATRIX_CACHE"] = str(self.folder / "the cache")
        return self.folder / "the cache" / "infermatrix-1"

    def install(self, python, *requirements):
        """Create a virtual environment with these requirements, and return its Python."""
        folder = self.folder / "venv"
        uv = [find_uv_bin(), "--quiet"]
        subprocess.run([*uv, "venv", "--python", find_python(python) or python, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", folder, *requirements], check=True)
        return str(folder / "bin" / "python")

    def end_processes(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.communicate()
