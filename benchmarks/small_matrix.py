"""One small model on four releases: infermatrix, a minimal noxfile and asv, cold and warm; and start-up."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import CASES, INFERMATRIX, make_venv, measure

RELEASES = ["1.21.0", "1.22.0", "1.23.0", "1.24.1"]
COLD_ROUNDS, WARM_ROUNDS = 3, 9
CHECK = """
import os
import numpy as np, onnxruntime

def track_error():
    folder = os.environ["CASE"]
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    (got,) = session.run(None, dict(np.load(f"{folder}/inputs.npz")))
    np.testing.assert_allclose(got, np.load(f"{folder}/expected.npz")["y"], rtol=1e-3, atol=1e-4)
    return 0

if __name__ == "__main__":
    track_error()
"""
NOXFILE = f"""
import nox

@nox.session(venv_backend="uv", reuse_venv=True)
@nox.parametrize("release", {RELEASES})
def check(session, release):
    session.install(f"onnxruntime=={{release}}")
    session.run("python", "checks/check.py")
"""


def write_project(folder, case):
    (folder / "checks").mkdir(parents=True)
    (folder / "checks" / "__init__.py").touch()
    (folder / "checks" / "check.py").write_text(CHECK)
    (folder / "noxfile.py").write_text(NOXFILE)
    files = {"model": "model.onnx", "inputs": "inputs.npz", "expected": "expected.npz"}
    cases = {"case": {key: str(case / name) for key, name in files.items()}}
    matrix = {"cases": cases, "frameworks": {"onnxruntime": {"versions": RELEASES}}}
    (folder / "matrix.yaml").write_text(json.dumps(matrix))
    asv = {"version": 1, "project": "check", "repo": ".", "branches": ["HEAD"], "benchmark_dir": "checks"}
    asv |= {"environment_type": "uv", "matrix": {"req": {"onnxruntime": RELEASES}}}
    asv |= {"build_command": [], "install_command": [], "uninstall_command": []}
    (folder / "asv.conf.json").write_text(json.dumps(asv))
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "A check"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)


def main():
    case = CASES / "pad-avgpool-fusion"
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        tools = make_venv(work / "tools", "nox", "asv", "uv", "pip").parent
        state = work / "state"
        variables = {"CASE": str(case), "HOME": str(Path.home()), "PATH": f"{tools}:/usr/bin:/bin"}
        machine = {"benchmark": {"machine": "benchmark"}, "version": 1}
        (work / ".asv-machine.json").write_text(json.dumps(machine))
        commands = {
            "infermatrix": [INFERMATRIX, "run", "--no-timing"],
            "nox": [tools / "nox"],
            "asv": [tools / "asv", "run", "--quick", "--machine", "benchmark", "HEAD^!"],
        }

        def run(tool):
            caches = {"INFERMATRIX_CACHE": str(state / "cache"), "UV_CACHE_DIR": str(state / f"uv-{tool}")}
            home = {"HOME": str(work)} if tool == "asv" else {}
            own = {**variables, **caches, **home}
            return measure(*commands[tool], cwd=state / "project", allowed=(0,), **own).seconds

        cold = []
        for _ in range(COLD_ROUNDS):
            shutil.rmtree(state, ignore_errors=True)
            write_project(state / "project", case)
            cold.append({tool: run(tool) for tool in commands})
        warm = [{tool: run(tool) for tool in commands} for _ in range(WARM_ROUNDS)]
        show("cold", cold, "nox")
        show("warm", warm, "nox")
        starts = {
            "python -c pass": [sys.executable, "-c", "pass"],
            "--help": [INFERMATRIX, "--help"],
            "--dry-run": [INFERMATRIX, "run", "--dry-run"],
        }
        cache = str(state / "cache")
        rounds = [
            {
                key: measure(*each, cwd=state / "project", INFERMATRIX_CACHE=cache).seconds
                for key, each in starts.items()
            }
            for _ in range(WARM_ROUNDS)
        ]
        show("start", rounds, "python -c pass")


def show(label, rounds, baseline):
    for name in rounds[0]:
        ratio = median(each[name] / each[baseline] for each in rounds)
        print(f"{label}, {name}: {median(each[name] for each in rounds):.3f} s, {ratio:.2f} times {baseline}")


if __name__ == "__main__":
    main()
