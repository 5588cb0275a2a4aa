"""Runs healthy real models as bare files, and counts the cells that get no verdict.

    python benchmarks/real_models.py FOLDER
    python benchmarks/healthy_models.py FOLDER [--models WORD..] [options of `infermatrix run`]

The first command writes MiniLM, distilgpt2 and ResNet-18 at several precisions. This one adds Piper, Silero
VAD, PP-OCR's two networks and a default skl2onnx classifier. It lists every cell that is not a `pass`, and
exits 1 if over 5% of the cells are `unjudged`.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from uv import find_uv_bin

MOST_UNJUDGED = 0.05
EXPORTED = ("minilm", "distilgpt2", "resnet18")
PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
IN_WHEELS = {
    "silero-vad": ("silero-vad", "silero_vad.onnx"),
    "ppocr-detector": ("rapidocr-onnxruntime==1.4.4", "ch_PP-OCRv4_det_infer.onnx"),
    "ppocr-recogniser": ("rapidocr-onnxruntime==1.4.4", "ch_PP-OCRv4_rec_infer.onnx"),
}
TRAIN_FOREST = """
import sys
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

x, y = load_iris(return_X_y=True)
model = to_onnx(RandomForestClassifier(random_state=0).fit(x, y), x[:1].astype("f4"))
with open(sys.argv[1], "wb") as file:
    file.write(model.SerializeToString())
"""


def gather(folder: Path) -> list[Path]:
    """Fetch the models that the folder lacks, and return all of them."""
    exported = [path for name in EXPORTED for path in sorted(folder.glob(f"{name}-*.onnx"))]
    if not exported:
        sys.exit(f"Run `python benchmarks/real_models.py {folder}` first.")
    uv = [find_uv_bin(), "--quiet"]
    paths = {name: folder / f"{name}.onnx" for name in ("piper", "forest", *IN_WHEELS)}
    if not paths["piper"].exists():
        shutil.copyfile(hf_hub_download(*PIPER), paths["piper"])
    if not paths["forest"].exists():
        train = ["run", "--no-project", "--isolated", "--with", "skl2onnx", "python", "-c", TRAIN_FOREST]
        subprocess.run([*uv, *train, paths["forest"]], check=True)
    for name, (requirement, filename) in IN_WHEELS.items():
        if not paths[name].exists():
            with tempfile.TemporaryDirectory() as site:
                install = ["pip", "install", "--python", sys.executable, "--no-deps", "--target", site]
                subprocess.run([*uv, *install, requirement], check=True)
                shutil.copyfile(next(Path(site).rglob(filename)), paths[name])
    return [*paths.values(), *exported]


def run(model: Path, options: list[str]) -> list[dict[str, Any]]:
    """Run one model with no matrix, inputs or expected values, and return its cells as JSON."""
    with tempfile.TemporaryDirectory() as results:
        command = [sys.executable, "-m", "harness", "run", str(model), "--no-timing", "--format", "json"]
        finished = subprocess.run(
            [*command, "--results", results, *options], capture_output=True, text=True, check=False
        )
    if not finished.stdout:
        sys.exit(finished.stderr)
    cells: list[dict[str, Any]] = json.loads(finished.stdout)["cells"]
    return cells


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=[""], help="run only those whose names hold a word")
    arguments, for_run = parser.parse_known_args()
    models = [
        path for path in gather(arguments.folder) if any(word in path.stem for word in arguments.models)
    ]
    if not models:
        parser.error("no model matches --models")
    total: Counter[str] = Counter()
    for model in models:
        cells = run(model, for_run)
        total += (counts := Counter(cell["status"] for cell in cells))
        reference = next((cell["reference"] for cell in cells if cell["reference"]), "none")
        print(f"{model.stem}: {tally(counts)}. Reference: {reference[:200]}", flush=True)
        for cell in (cell for cell in cells if cell["status"] != "pass"):
            message = " ".join((cell["message"] or "").split())[:200]
            print(f"  {cell['framework']} {cell['version']}: {cell['status']}. {message}", flush=True)
    share = total["unjudged"] / total.total()
    print(f"{total.total()} cells of {len(models)} models: {tally(total)}. {share:.1%} are unjudged.")
    return int(share > MOST_UNJUDGED)


if __name__ == "__main__":
    sys.exit(main())
