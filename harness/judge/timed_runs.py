"""The timing process runs the model many more times, and what it saw counts too."""

from __future__ import annotations

from harness.domain.results import CellResult, Failure, OutputResult
from harness.judge.verdict import Verdict, verdict_on


def revise_verdict(first: CellResult, timed: Verdict, failure: Failure | None) -> Verdict | None:
    """The new verdict, if the two processes disagree."""
    if failure is not None:
        # A kill or a timeout may be the machine's doing.
        is_its_own = failure.kind in ("exception", "signal") and failure.signal != "SIGKILL"
        if first.status != "pass" or not is_its_own:
            return None
        message = f"right in one process, and in the next: {failure.message}"
        return Verdict("flaky", failure.stage, message, outputs=first.outputs)
    again = {output.name: output for output in timed.outputs}
    outputs = [_both(before, again.get(before.name, before)) for before in first.outputs]
    return None if outputs == first.outputs else verdict_on(outputs, timed.evidence)


def _both(before: OutputResult, after: OutputResult) -> OutputResult:
    if after.status == "flaky" and before.status != "flaky":
        return after
    if {before.status, after.status} == {"pass", "mismatch"}:
        wrong = before if before.status == "mismatch" else after
        detail = f"was right in one process and wrong in another, where it {wrong.detail}"
        return wrong.model_copy(update={"status": "flaky", "detail": detail})
    return before
