"""Exporting a PyTorch case to ONNX, because only an ONNX graph can be cut down."""

from __future__ import annotations

from dataclasses import replace

from harness.cases.formats.onnx import read_onnx
from harness.domain.job import job_for
from harness.domain.model_formats import ONNX
from harness.engine.check import Subject
from harness.errors import BadInput, Unavailable
from harness.frameworks.pytorch import EXPORTER
from harness.investigate.failing_cell import FailingCell
from harness.investigate.investigation import Investigation
from harness.investigate.reduction.reducer import CannotReduce
from harness.report.text import shortened
from harness.worker.protocol import EXPORTED


def exported(investigation: Investigation, failing: FailingCell) -> tuple[Subject, FailingCell]:
    """Return the case as ONNX, with the same reference. Raise CannotReduce unless it fails alike."""
    case, reference = investigation.subject.case, investigation.subject.reference
    if ONNX not in investigation.framework.formats:
        raise CannotReduce(
            f"only ONNX graphs can be cut, and {investigation.framework.name} does not run them"
        )
    investigation.progress.say("exporting the module to ONNX")
    job = replace(job_for(case, "cpu", {}, "once"), adapter=EXPORTER, second_inputs=None)
    try:
        outcome = investigation.backend.executor_for(failing.cell).run(job)
        if outcome.failure is not None:
            raise Unavailable(outcome.failure.message)
        model = read_onnx(outcome.folder / EXPORTED)
    except (Unavailable, BadInput) as error:
        raise CannotReduce(
            f"the module could not be exported to ONNX: {shortened(error.cause, 300)}"
        ) from None
    # The export drops an input that nothing reads.
    inputs = {spec.name: case.inputs[spec.name] for spec in model.inputs if spec.name in case.inputs}
    as_onnx = replace(case, model=model, inputs=inputs, second_inputs=None, spec=replace(case.spec, files=()))
    subject = Subject(as_onnx, replace(reference, weights=None))
    result = investigation.check(failing.cell, subject)
    if not failing.fails_alike(result):
        how = "is right" if result.status == "pass" else f"gives {result.status}"
        raise CannotReduce(f"as ONNX the module {how} here, so the fault may be in its conversion")
    return subject, replace(failing, failure=result)
