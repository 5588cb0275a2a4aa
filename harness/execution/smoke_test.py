"""The smoke test, which shows that an environment is sound before its release is blamed for anything."""

from __future__ import annotations

from pathlib import Path

from harness.cases.prepare import prepare_case
from harness.domain.case import Case
from harness.domain.job import Outcome
from harness.domain.plan import CaseSpec
from harness.domain.reference import Reference
from harness.frameworks.base import Framework
from harness.frameworks.smoke_models import SmokeModel
from harness.judge.verdict import judge_cell

TIMEOUT_S = 120.0


def smoke_case(smoke: SmokeModel, folder: Path) -> Case:
    """Prepare a smoke model as a case, with its tensors in `folder`."""
    spec = CaseSpec(
        "smoke", str(smoke.model), smoke.inputs, smoke.expected, files=smoke.files, timeout_s=TIMEOUT_S
    )
    return prepare_case(spec, folder, downloads=folder)


def smoke_test_fault(outcome: Outcome, case: Case, framework: Framework) -> str | None:
    """Say what went wrong in a run of a smoke model, or return None if it was right."""
    verdict = judge_cell(
        outcome, case, Reference("the smoke model's expected values", case.expected), framework
    )
    return None if verdict.status == "pass" else f"{verdict.status}: {verdict.message}"
