"""A PyTorch case as an ONNX one, since only ONNX can be cut."""

from __future__ import annotations

from dataclasses import replace

from harness.cases.onnx_model import read_onnx
from harness.domain.outcome import job_for
from harness.errors import BadInput, Unavailable
from harness.investigate.bench import Bench, Subject
from harness.investigate.reduction.reducer import CannotReduce
from harness.investigate.suspect import Suspect
from harness.report.text import shortened
from harness.worker.protocol import EXPORTED


def exported(bench: Bench, suspect: Suspect) -> tuple[Subject, Suspect]:
    """With the same reference. Raises CannotReduce unless the export fails as the module does."""
    case, reference = bench.subject.case, bench.subject.reference
    if "onnx" not in bench.framework.formats:
        raise CannotReduce(f"only ONNX graphs can be cut, and {bench.framework.name} does not run them")
    bench.progress.say("exporting the module to ONNX")
    job = replace(job_for(case, "cpu", {}, "once"), adapter="torch_export", second_inputs=None)
    try:
        outcome = bench.lab.station_of(suspect.cell).run(job)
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
    result = bench.check(suspect.cell, subject)
    if not suspect.fails_alike(result):
        how = "is right" if result.status == "pass" else f"gives {result.status}"
        raise CannotReduce(f"as ONNX the module {how} here, so the fault may be in its conversion")
    return subject, replace(suspect, failure=result)
