"""Runs the known-bug cases, and checks each verdict against the case's truth.json.

    python benchmarks/known_bugs.py [--all] [--workarounds] [--reference expected|voted] [--folder FOLDER]

Each case runs with the default tolerances on its oldest and newest release, and on those either side of
each change of status. Other options, such as `--isolation docker`, are passed to `infermatrix run`.
examples/cases/README.md describes a case's files.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from measuring import CASES
from packaging.version import Version

MODEL_SUFFIXES = (".onnx", ".xml", ".pdmodel", ".json")


@dataclass(frozen=True)
class Series:
    """One case under one config, with the status that each release is known to give."""

    folder: Path
    truth: dict[str, Any]
    config: dict[str, Any]
    statuses: dict[str, str]
    is_workaround: bool

    @property
    def model(self) -> Path:
        return next(path for path in self.folder.glob("model.*") if path.suffix in MODEL_SUFFIXES)

    def releases(self, everything: bool) -> list[str]:
        """List the oldest and newest release and those beside a change of status, or else every release."""
        ordered = sorted(self.statuses, key=Version)
        changes = [pair for pair in pairwise(ordered) if self.statuses[pair[0]] != self.statuses[pair[1]]]
        chosen = {ordered[0], ordered[-1], *(version for pair in changes for version in pair)}
        return [version for version in ordered if everything or version in chosen]

    def right_answers(self, version: str) -> set[str]:
        """Return the statuses that count as right for a release."""
        status = self.statuses[version]
        answers = {status, "flaky"} if status == "mismatch" and self.truth["flaky"] else {status}
        # truth.json tells `unsupported` from `error` only for ONNX Runtime.
        ran = [Version(each) for each, found in self.statuses.items() if found in ("pass", "mismatch")]
        is_before_support = all(Version(version) < each for each in ran)
        cannot_read = status == "error" or (status == "crash" and self.model.suffix == ".json")
        if self.truth["framework"] != "onnxruntime" and cannot_read and is_before_support:
            answers.add("unsupported")
        # It also records a workaround's flag that a release lacks as an `error`.
        return answers | {"unsupported"} if self.is_workaround and status == "error" else answers


def find_series(folder: Path, workarounds: bool) -> dict[str, Series]:
    """Read every truth file under a folder, and return the series by name."""
    found = {}
    for path in sorted(folder.resolve().rglob("truth*.json")):
        truth = json.loads(path.read_bytes())
        name = f"{truth['framework']}.{path.parent.name}"
        found[name] = Series(path.parent, truth, truth["config"], truth["by_version"], False)
        if workarounds and "by_version_with_workaround" in truth:
            config = {**truth["config"], **truth["workaround"]}
            found[f"{name}.workaround"] = Series(
                path.parent, truth, config, truth["by_version_with_workaround"], True
            )
    return found


def matrix_for(series: dict[str, Series], voted: bool, everything: bool) -> dict[str, Any]:
    """Build a matrix with one block for each series. With `voted`, the expected values are left out."""
    cases, blocks = {}, {}
    for name, each in series.items():
        cases[name] = {"model": str(each.model), "inputs": str(each.folder / "inputs.npz")}
        if not voted:
            cases[name]["expected"] = str(each.folder / "expected.npz")
        blocks[name] = {
            "framework": each.truth["framework"],
            "cases": [name],
            "versions": each.releases(everything),
            "configs": {"default": each.config},
        }
    return {"cases": cases, "frameworks": blocks}


def run_matrix(matrix: dict[str, Any], extra: list[str]) -> list[dict[str, Any]]:
    """Run a matrix with these extra options, and return its cells as JSON."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "matrix.yaml"
        path.write_text(json.dumps(matrix, indent=1))
        command = [sys.executable, "-m", "harness", "run", str(path), "--format", "json", "--results", folder]
        finished = subprocess.run([*command, *extra], capture_output=True, text=True, check=False)
    if not finished.stdout:
        sys.exit(finished.stderr)
    cells: list[dict[str, Any]] = json.loads(finished.stdout)["cells"]
    return cells


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--folder", type=Path, default=CASES, help="default: examples/cases")
    parser.add_argument("--all", action="store_true", help="run every release that truth.json lists")
    parser.add_argument("--workarounds", action="store_true", help="also run each case with its workaround")
    parser.add_argument("--reference", choices=("expected", "voted"), help="default: both in turn")
    arguments, for_run = parser.parse_known_args()
    series = find_series(arguments.folder, arguments.workarounds)
    if not series:
        parser.error(f"there is no truth.json under {arguments.folder}")
    disagreements = 0
    for reference in [arguments.reference] if arguments.reference else ["expected", "voted"]:
        start = time.monotonic()
        cells = run_matrix(matrix_for(series, reference == "voted", arguments.all), for_run)
        wrong = [c for c in cells if c["status"] not in series[c["case"]].right_answers(c["requested"])]
        for cell in wrong:
            truth = series[cell["case"]].statuses[cell["requested"]]
            detail = " ".join((cell["message"] or "").split())[:200]
            print(f"  {cell['case']} {cell['requested']}: {cell['status']}, not {truth}. {detail}")
        seconds = time.monotonic() - start
        print(
            f"{reference}: {len(cells) - len(wrong)} of {len(cells)} cells agree, in {seconds:.0f} s",
            flush=True,
        )
        disagreements += len(wrong)
    return int(disagreements > 0)


if __name__ == "__main__":
    sys.exit(main())
