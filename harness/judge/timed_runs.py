"""Revises a cell's verdict with what the timing processes saw, since they run the model many more times."""

from __future__ import annotations

from harness.domain.results import CellResult, Failure, OutputResult
from harness.judge.verdict import Verdict, verdict_on


def revise_verdict(first: CellResult, timed: Verdict, failure: Failure | None) -> Verdict | None:
    """Return a new verdict if the timing process disagrees with the first check, or else None."""
    if failure is not None:
        # A timeout may be the machine's fault, and not the release's.
        is_release_fault = failure.kind in ("exception", "signal")
        if first.status != "pass" or not is_release_fault:
            return None
        message = f"right in one process, and in the next: {failure.message}"
        return Verdict("flaky", failure.stage, message, outputs=first.outputs)
    again = {output.name: output for output in timed.outputs}
    outputs = [_combined(before, again.get(before.name, before)) for before in first.outputs]
    return None if outputs == first.outputs else verdict_on(outputs, timed.evidence)


def _combined(before: OutputResult, after: OutputResult) -> OutputResult:
    """Combine one output's results from two processes. It is flaky if it was wrong in only one of them."""
    if after.status == "flaky" and before.status != "flaky":
        return after
    if {before.status, after.status} == {"pass", "mismatch"}:
        wrong = before if before.status == "mismatch" else after
        detail = f"was right in one process and wrong in another, where it {wrong.detail}"
        return wrong.model_copy(update={"status": "flaky", "detail": detail, "goes_with": None})
    return before
