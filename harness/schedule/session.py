"""Setting a run up, and taking it down however it ends."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import harness
from harness.cases.prepare import prepare_case
from harness.domain.case import CODE_FORMATS, Case
from harness.domain.packages import ReleaseSource
from harness.domain.plan import Plan, shown_address
from harness.domain.results import CaseInfo, HostInfo, Run, RunHeader
from harness.envs.cache import Cache
from harness.envs.hardware import describe_host
from harness.schedule.lab import Lab
from harness.schedule.progress import Progress
from harness.schedule.referee import Referee
from harness.schedule.runner import Runner
from harness.store.reader import latest_run_of, read_run
from harness.store.writer import RunWriter, new_run_folder, now


@dataclass(frozen=True)
class RunOptions:
    results: Path
    jobs: int | None = None
    timing: bool = True
    resume: bool = False
    strict: bool = False


class Interrupted(KeyboardInterrupt):
    def __init__(self, folder: Path) -> None:
        self.folder = folder


def check_cases(plan: Plan, cache: Cache) -> None:
    """Everything that can be checked without downloading."""
    with cache.scratch() as scratch:
        for position, spec in enumerate(plan.cases.values()):
            if not spec.addresses:
                prepare_case(spec, scratch / f"case-{position}", cache.models)


def prepare_cases(plan: Plan, scratch: Path, cache: Cache, progress: Progress) -> dict[str, Case]:
    cases = {}
    for position, (name, spec) in enumerate(plan.cases.items()):
        for address in spec.addresses:
            progress.say(f"fetching {shown_address(address)}")
        cases[name] = prepare_case(spec, scratch / f"case-{position}", cache.models)
    if with_code := [name for name, case in cases.items() if case.model.format in CODE_FORMATS]:
        progress.warn(
            f"this matrix runs code ({', '.join(with_code)}), with your permissions unless in a container"
        )
    return cases


def execute(plan: Plan, options: RunOptions, cache: Cache, source: ReleaseSource, progress: Progress) -> Run:
    with ExitStack() as stack:
        scratch = stack.enter_context(cache.scratch())
        cases = prepare_cases(plan, scratch, cache, progress)
        host = describe_host()
        earlier = latest_run_of(str(plan.source), options.results, progress.warn) if options.resume else None
        if options.resume and earlier is None:
            progress.warn(f"{options.results} has no earlier run of {plan.source.name}, so every cell runs")
        folder = _folder_for(plan, earlier, options.results)
        writer = stack.enter_context(
            closing(RunWriter(folder, header_for(plan, cases, host, options.strict)))
        )
        lab = stack.enter_context(closing(Lab(cache, scratch, host, progress)))
        runner = Runner(plan, cases, lab, Referee(plan, lab, source), writer, progress, earlier)
        try:
            runner.check(options.jobs or host.cores)
            if options.timing:
                runner.time()
        except KeyboardInterrupt:
            lab.processes.stop()
            raise Interrupted(folder) from None
        writer.finish()
    return read_run(folder)


def _folder_for(plan: Plan, earlier: Run | None, results: Path) -> Path:
    """An interrupted run is finished in place, unless that would drop cells. A finished one never changes."""
    planned = {cell.id for cell in plan.cells}
    if earlier and not earlier.header.finished and all(cell.id in planned for cell in earlier.cells):
        return Path(earlier.folder)
    return new_run_folder(results)


def header_for(plan: Plan, cases: Mapping[str, Case], host: HostInfo, strict: bool) -> RunHeader:
    return RunHeader(
        infermatrix=harness.__version__,
        source=str(plan.source),
        started=now(),
        strict=strict,
        host=host,
        cases={
            name: CaseInfo(
                model=shown_address(case.spec.model),
                hashes=dict(case.hashes),
                inputs=list(case.inputs),
                notes=list(case.notes),
            )
            for name, case in cases.items()
        },
        planned=[cell.id for cell in plan.cells],
    )
