"""A folder in which the real command is run, as a user would run it."""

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
CONTROLS = ROOT / "harness" / "frameworks" / "smoke_models"


def case(name, expected=True):
    folder = CASES / name
    model = next(path for path in folder.glob("model.*") if path.suffix != ".pdiparams")
    given = {"model": str(model), "inputs": str(folder / "inputs.npz")}
    return {**given, "expected": str(folder / "expected.npz")} if expected else given


def control(suffix="onnx"):
    files = {"model": f"smoke.{suffix}", "inputs": "input.npy", "expected": "expected.npy"}
    return {key: str(CONTROLS / name) for key, name in files.items()}


def require_python(version):
    require(find_python(version), f"Python {version}")


def require(condition, what):
    if not condition and not os.environ.get("CI"):
        pytest.skip(f"this test needs {what}")
    assert condition, f"CI must have {what}"


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return found


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def words(self):
        return " ".join(self.out.split())

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def cells(self):
        return self.json["cells"]

    def by(self, *keys):
        return {tuple(c[k] for k in keys) if len(keys) > 1 else c[keys[0]]: c for c in self.cells}

    def statuses(self, *keys):
        return {key: cell["status"] for key, cell in self.by(*keys).items()}

    def folder_of(self, cell):
        return Path(self.json["run"]) / cell["folder"]


class Project:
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
        out, err = process.communicate(timeout=600)
        assert "Traceback" not in err, err
        return Finished(process.returncode, out, err)

    def command(self, *arguments):
        return self.finish(self.start(*arguments))

    def run(self, *arguments, timing=False):
        """With `timing`, the budget allows one round."""
        timed = ["--time-budget", "0.01"] if timing else ["--no-timing"]
        return self.command("run", "--format", "json", *timed, *arguments)

    def own_cache(self):
        self.variables["INFERMATRIX_CACHE"] = str(self.folder / "the cache")
        return self.folder / "the cache" / "infermatrix-1"

    def install(self, python, *requirements):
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
