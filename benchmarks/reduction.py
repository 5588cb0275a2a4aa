"""Measures how far and how fast `diagnose` reduces a faulty graph that is hidden among 200 healthy nodes.

    python benchmarks/reduction.py [--polygraphy]

Each graph is diagnosed once to build its environments, and is then timed with no stored results.
`--polygraphy` also gives the first graph to `polygraphy debug reduce`, with the same release and inputs.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from measuring import CASES
from onnx.reference import ReferenceEvaluator
from support import buried
from uv import find_uv_bin

FAULTS = {
    "pad-avgpool-fusion": ("onnxruntime", "1.19.0"),
    "reducesum-add-fusion": ("openvino", "2024.1.0"),
    "einsum-empty-crash": ("onnxruntime", "1.24.4"),
}
# This is the best check that Polygraphy can be given: the same release, with and without its optimiser.
POLYGRAPHY_CHECK = """
import sys, numpy as np, onnxruntime as ort
def run(level):
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    session = ort.InferenceSession("polygraphy_debug.onnx", options)
    return session.run(None, {each.name: tensors[each.name] for each in session.get_inputs()})
tensors = np.load("every_tensor.npz")
levels = ort.GraphOptimizationLevel
pairs = zip(run(levels.ORT_ENABLE_ALL), run(levels.ORT_DISABLE_ALL))
sys.exit(0 if all(np.allclose(a, b, 1e-3, 1e-4) for a, b in pairs) else 7)
"""


def operators(path: Path) -> str:
    """Describe a model by its number of nodes, and by its operators if there are few."""
    names = [node.op_type for node in onnx.load(path).graph.node]
    return f"{len(names)} nodes" + (f" ({', '.join(names)})" if len(names) <= 6 else "")


def diagnose(model: Path, inputs: Path, framework: str, version: str, *more: str) -> str:
    """Run `diagnose`, and describe the reduced model and the time taken."""
    command = [sys.executable, "-m", "harness", "diagnose", str(model), f"--inputs={inputs}", "--format=json"]
    command += [f"--framework={framework}", f"--version={version}", f"--out={model.parent}/out", *more]
    with tempfile.TemporaryDirectory() as results:
        start = time.monotonic()
        finished = subprocess.run([*command, f"--results={results}"], capture_output=True, check=True)
    reduced = Path(json.loads(finished.stdout)["reduced"]["model"])
    return f"{operators(reduced)} in {time.monotonic() - start:.0f} s"


def polygraphy(model: Path, inputs: Path, version: str) -> None:
    """Reduce the model with Polygraphy, first by halves and then node by node, and print the results."""

    folder, uv = model.parent, [find_uv_bin(), "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    packages = ["polygraphy==0.53.6", "onnx", "onnx-graphsurgeon", "colored", f"onnxruntime=={version}"]
    subprocess.run([*uv, "pip", "install", "--python", folder / "venv", *packages], check=True)
    given = dict(np.load(inputs))
    traced = ReferenceEvaluator(str(model)).run(None, given, intermediate=True)
    np.savez(folder / "every_tensor.npz", **{name: value for name, value in traced.items() if name})
    (folder / "check.py").write_text(POLYGRAPHY_CHECK)
    programs, variables = folder / "venv" / "bin", {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
    for mode, source in (("bisect", model), ("linear", folder / "bisect.onnx")):
        command = [programs / "polygraphy", "debug", "reduce", source, "-o", f"{mode}.onnx", "--mode", mode]
        command += ["--fail-code", "7", "--check", programs / "python", "check.py"]
        start = time.monotonic()
        subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True)
        print(
            f"  polygraphy, {mode}: {operators(folder / f'{mode}.onnx')} in {time.monotonic() - start:.0f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--polygraphy", action="store_true")
    with_polygraphy = parser.parse_args().polygraphy
    for position, (name, (framework, version)) in enumerate(FAULTS.items()):
        with tempfile.TemporaryDirectory() as folder:
            model, inputs = buried.bury(CASES / name, Path(folder))
            diagnose(model, inputs, framework, version)
            print(f"{name}, {framework} {version}, {operators(model)}")
            print(f"  diagnose: {diagnose(model, inputs, framework, version)}")
            alone = diagnose(model, inputs, framework, version, "--skip=releases", "--skip=workarounds")
            print(f"  diagnose, only reducing: {alone}", flush=True)
            if with_polygraphy and position == 0:
                polygraphy(model, inputs, version)


if __name__ == "__main__":
    main()
