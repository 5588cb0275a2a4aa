"""The files that are stored with a cell."""

from __future__ import annotations

from pathlib import Path

from harness.domain.results import CellResult
from harness.judge.verdict import context_for
from harness.schedule.checking import Checked


def with_evidence(checked: Checked, log_name: str = "log.txt") -> tuple[CellResult, dict[str, str | Path]]:
    """The log; and both sides and the pictures of each output that did not pass, numbered as in `outputs`."""
    outcome, got, right = checked.outcome, checked.verdict.evidence, checked.reference.outputs
    files: dict[str, str | Path] = {log_name: outcome.log} if outcome.log else {}
    outputs = list(checked.result.outputs)
    for position, output in enumerate(outputs):
        if output.name not in got:
            continue
        files[f"output-{position}.npy"] = got[output.name]
        if output.name in right:
            from harness.pictures.choice import draw_output

            files[f"reference-{position}.npy"] = right[output.name]
            precisions = (outcome.observation.precision, checked.reference.precision)
            context = context_for(checked.case, *precisions, output=output.name)
            drawn = draw_output(
                output.name, got, right, checked.case, context, outcome.folder / str(position)
            )
            files |= {path.name: path for path in drawn}
            outputs[position] = output.model_copy(update={"pictures": [path.name for path in drawn]})
    return checked.result.model_copy(update={"outputs": outputs}), files
