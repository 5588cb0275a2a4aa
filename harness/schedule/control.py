"""The small model that an environment must get right before any verdict from it counts."""

from __future__ import annotations

from pathlib import Path

from harness.cases.prepare import prepare_case
from harness.domain.case import Case, ModelFormat, Reference
from harness.domain.outcome import Outcome
from harness.domain.plan import CaseSpec
from harness.frameworks.description import Framework
from harness.judge.verdict import judge_cell

FOLDER = Path(__file__).with_name("controls")
MODELS: dict[ModelFormat, str] = {
    "onnx": "control.onnx",
    "pdmodel": "control.pdmodel",
    "module": "control.py",
}
TIMEOUT_S = 120.0


def control_case(formats: tuple[ModelFormat, ...], folder: Path) -> Case:
    model = next(name for each, name in MODELS.items() if each in formats)
    tensors = (FOLDER / "input.npy", FOLDER / "expected.npy")
    spec = CaseSpec(
        "control", str(FOLDER / model), *tensors, files=(FOLDER / "kernel.npy",), timeout_s=TIMEOUT_S
    )
    return prepare_case(spec, folder, downloads=folder)


def control_fault(outcome: Outcome, case: Case, framework: Framework) -> str | None:
    verdict = judge_cell(outcome, case, Reference("control", case.expected), framework)
    return None if verdict.status == "pass" else f"{verdict.status}: {verdict.message}"
