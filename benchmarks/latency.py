"""Checks the latency verdicts for false alarms and missed slowdowns, and the median against a bare loop's."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from measuring import CASES, INFERMATRIX, make_venv, measure
from onnx import helper, numpy_helper

# Two spellings of one release make two cells, whose interpreters are copies of each other.
SPELLINGS = ("1.22", "1.22.0")
NEIGHBOUR = """
import random, time
while True:
    until = time.monotonic() + random.uniform(0.05, 1.5)
    while time.monotonic() < until:
        pass
    time.sleep(random.uniform(0, 0.5))
"""
SLOWED = """
import sys, time
import onnxruntime

def load(device, config):
    session = onnxruntime.InferenceSession(__file__.replace("slowed.py", "model.onnx"))
    factor = 1.3 if "1.22.0" in sys.prefix else 1.0

    def run(inputs):
        start = time.perf_counter()
        (y,) = session.run(None, dict(inputs))
        until = start + (time.perf_counter() - start) * factor
        while time.perf_counter() < until:
            pass
        return {"y": y}

    return run
"""
BARE_LOOP = """
import statistics, sys, time
import numpy as np, onnxruntime

session = onnxruntime.InferenceSession(f"{sys.argv[1]}/model.onnx")
feed = dict(np.load(f"{sys.argv[1]}/inputs.npz"))
samples, until = [], time.perf_counter() + 0.5
while time.perf_counter() < until:
    start = time.perf_counter()
    session.run(["y"], feed)
    samples.append(time.perf_counter() - start)
print(statistics.median(samples[len(samples) // 4 :]) * 1000)
"""


def write_network(folder):
    """Write a network of four dense layers, which takes about a millisecond and uses every core."""
    random = np.random.RandomState(0)
    x, weights = random.randn(64, 384).astype("f"), (random.randn(4, 384, 384) / 20).astype("f")
    names = ["x", "a", "b", "c", "y"]
    nodes = [helper.make_node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(4)]
    ends = ([helper.make_tensor_value_info(name, 1, x.shape)] for name in "xy")
    constants = [numpy_helper.from_array(each, f"w{i}") for i, each in enumerate(weights)]
    graph = helper.make_graph(nodes, "dense", *ends, constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", x=x)
    np.savez(folder / "expected.npz", y=np.linalg.multi_dot([x.astype("d"), *weights]).astype("f"))
    (folder / "slowed.py").write_text(SLOWED)


def latencies(work, folder, spellings, **source):
    """Time a case on these copies of the release, and return each cell's latency record."""
    case = {"inputs": str(folder / "inputs.npz"), "expected": str(folder / "expected.npz"), **source}
    block = {"versions": spellings, "interpreter": str(work / "{version}" / "bin" / "python")}
    (work / "matrix.yaml").write_text(
        json.dumps({"cases": {"case": case}, "frameworks": {"onnxruntime": block}})
    )
    out = measure(INFERMATRIX, "run", "--format", "json", cwd=work, allowed=(0,)).out
    return [cell["latency"] for cell in json.loads(out)["cells"]]


def count_verdicts(label, times, work, **source):
    """Compare the second copy of the release with the first this many times, and print the verdicts."""
    speeds = [latencies(work, work, SPELLINGS, **source)[1]["versus_previous"] for _ in range(times)]
    verdicts, rounds = Counter(each["verdict"] for each in speeds), median(each["rounds"] for each in speeds)
    print(f"{label}: {dict(verdicts)}, in a median of {rounds} rounds", flush=True)


def against_bare_loop(work):
    """Compare infermatrix's median with a bare timing loop's, on three models of different sizes."""
    for folder in (CASES / "pad-avgpool-fusion", work, CASES / "max-fp16-slow"):
        ours, bare = [], []
        for _ in range(7):
            ours.append(
                latencies(work, folder, SPELLINGS[:1], model=str(folder / "model.onnx"))[0]["median_ms"]
            )
            bare.append(float(measure(work / SPELLINGS[0] / "bin" / "python", "-c", BARE_LOOP, folder).out))
        spread, ratio = f"{min(bare):.4f} to {max(bare):.4f}", median(ours) / median(bare)
        print(f"ours {median(ours):.4f} ms, bare {median(bare):.4f} ms ({spread}): {ratio:.3f}")


def main():
    checks = ("itself", "neighbour", "slowdown", "median")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=checks, action="append")
    wanted = parser.parse_args().only or checks
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write_network(work)
        for spelling in SPELLINGS:
            make_venv(work / spelling, "onnxruntime==1.22.0", "numpy<2.3")
        if "median" in wanted:
            against_bare_loop(work)
        if "slowdown" in wanted:
            count_verdicts("30% slower", 20, work, script="slowed.py:load")
        if "itself" in wanted:
            count_verdicts("with itself", 40, work, model="model.onnx")
        if "neighbour" in wanted:
            with subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) as neighbour:
                try:
                    count_verdicts("with itself, beside a busy process", 40, work, model="model.onnx")
                finally:
                    neighbour.kill()


if __name__ == "__main__":
    main()
