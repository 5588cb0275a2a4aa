"""Times one small model on four releases with infermatrix, a minimal noxfile and asv, and times start-up.

python benchmarks/small_matrix.py [--against PYTHON]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from measuring import CASES, INFERMATRIX, add_against_option, make_venv, measure, side_by_side

CASE = CASES / "pad-avgpool-fusion"
START_UPS = {"--help": ["--help"], "--dry-run": ["run", "--dry-run"]}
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
    """Write the same check for all three tools. It is a git repository because asv needs one."""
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


def compare_with_tools(work):
    """Time infermatrix, nox and asv in turn, from empty caches and then from warm ones."""
    tools = make_venv(work / "tools", "nox", "asv", "uv", "pip").parent
    state = work / "state"
    variables = {"CASE": str(CASE), "HOME": str(Path.home()), "PATH": f"{tools}:/usr/bin:/bin"}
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
        write_project(state / "project", CASE)
        cold.append({tool: run(tool) for tool in commands})
    warm = [{tool: run(tool) for tool in commands} for _ in range(WARM_ROUNDS)]
    show("cold", cold, "nox")
    show("warm", warm, "nox")
    starts = {"python -c pass": [sys.executable, "-c", "pass"]}
    starts |= {label: [INFERMATRIX, *arguments] for label, arguments in START_UPS.items()}
    cache = str(state / "cache")
    rounds = [
        {
            key: measure(*each, cwd=state / "project", INFERMATRIX_CACHE=cache).seconds
            for key, each in starts.items()
        }
        for _ in range(WARM_ROUNDS)
    ]
    show("start", rounds, "python -c pass")


def compare_checkouts(other, work):
    """Time this checkout and another on the same matrix. Each has a project and caches of its own."""
    commands = {"this": INFERMATRIX, "other": other}

    def warm(side, arguments=("run", "--no-timing")):
        caches = {"INFERMATRIX_CACHE": str(work / side / "cache"), "UV_CACHE_DIR": str(work / side / "uv")}
        return measure(
            commands[side], *arguments, cwd=work / side / "project", allowed=(0,), **caches
        ).seconds

    def cold(side):
        shutil.rmtree(work / side, ignore_errors=True)
        write_project(work / side / "project", CASE)
        return warm(side)

    # The first run compiles each checkout's own modules, which is no part of a cold cache.
    for side in commands:
        cold(side)
    side_by_side("cold", COLD_ROUNDS, cold)
    side_by_side("warm", WARM_ROUNDS, warm)
    for label, arguments in START_UPS.items():
        side_by_side(label, WARM_ROUNDS, partial(warm, arguments=arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_against_option(parser)
    other = parser.parse_args().against
    with tempfile.TemporaryDirectory() as folder:
        if other:
            compare_checkouts(other, Path(folder))
        else:
            compare_with_tools(Path(folder))


def show(label, rounds, baseline):
    """Print each command's median time, and its median ratio to the baseline of the same round."""
    for name in rounds[0]:
        ratio = median(each[name] / each[baseline] for each in rounds)
        print(f"{label}, {name}: {median(each[name] for each in rounds):.3f} s, {ratio:.2f} times {baseline}")


if __name__ == "__main__":
    main()
