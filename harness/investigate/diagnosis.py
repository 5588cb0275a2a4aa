"""`diagnose`: from a failing cell to its releases, its workarounds, its fewest nodes and its reproducer."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness import versions
from harness.domain.investigation import Attempt, Bisection, Diagnosis, Reduced
from harness.domain.plan import Cell
from harness.domain.results import CellResult
from harness.domain.status import FAILURES, UNTESTABLE
from harness.engine.randomness import as_given
from harness.frameworks.settings import describe_change, overlaid
from harness.investigate import search
from harness.investigate.bisection import bisect_releases, summary_of
from harness.investigate.budget import Budget
from harness.investigate.cost import measure_costs
from harness.investigate.failing_cell import WRONG_OUTPUTS, FailingCell
from harness.investigate.investigation import Investigation
from harness.investigate.newer_releases import find_pairs
from harness.investigate.releases import ReleaseEntry
from harness.investigate.reproducer_choice import ReproducerChooser
from harness.investigate.workarounds import find_workarounds, with_config
from harness.reproducer.folder import publish
from harness.reproducer.privacy import Redactor

DIAGNOSABLE = (FAILURES - {"fallback"}) | {"unsupported"}
MOST_TIMED = 4


@dataclass(frozen=True)
class Request:
    """What the user asked `diagnose` to do."""

    version: str
    releases: Sequence[ReleaseEntry] | None
    """The releases that may be tested, or None if the block holds just one."""
    out: Path
    budget_s: float
    skipped: Collection[str] = ()


def diagnose_cell(investigation: Investigation, request: Request) -> Diagnosis:
    """Check the requested release, and if it fails, go through each step of the diagnosis."""
    cell = investigation.series.cell(request.version)
    investigation.progress.begin("diagnosing", None)
    tried = _repeated(investigation, cell)
    summary = summary_of(tried)
    found = Diagnosis(
        series=investigation.series.identity(),
        version=summary.version,
        status=summary.status,
        symptoms=summary.symptoms,
        answered=False,
        cell=summary,
        run=str(investigation.writer.folder),
    )
    if summary.status not in DIAGNOSABLE or summary.environment is None or summary.doubt:
        return investigation.with_internal_error(found)
    failure = next(
        each for each in tried if each.status != "pass" and summary.status in (each.status, "flaky")
    )
    # A failure that changes its kind from run to run is as hard to repeat as one that comes and goes.
    is_flaky = summary.status == "flaky" or len({each.status for each in tried}) > 1
    found = _Diagnoser(investigation, request, FailingCell(cell, failure, is_flaky), found).run()
    return investigation.with_internal_error(found)


def _repeated(investigation: Investigation, cell: Cell) -> list[CellResult]:
    """Check the cell in several processes, and in more if it keeps passing, since a race may hide."""
    tried = investigation.check_and_store([cell])
    while tried[-1].status not in UNTESTABLE:
        has_only_passed = all(each.status == "pass" for each in tried)
        if len(tried) >= (search.TRIES_IN_DOUBT if has_only_passed else search.TRIES_AT_BOUNDARY):
            break
        tried.append(investigation.check(cell))
    return tried


class _Diagnoser:
    """Runs the steps of a diagnosis in order. Each one adds to the record."""

    def __init__(
        self, investigation: Investigation, request: Request, failing: FailingCell, found: Diagnosis
    ) -> None:
        self._investigation = investigation
        self._request = request
        self._failing = failing
        self._found = found
        self._good: list[Cell] = []
        self._workaround: Cell | None = None
        self._on_cpu: list[Cell] = []

    def run(self) -> Diagnosis:
        self._note(*self._investigation.notes)
        self._try_cpu()
        if "releases" not in self._request.skipped:
            self._search_releases()
        if "workarounds" not in self._request.skipped:
            self._search_workarounds()
        if not self._settle_on_one_model():
            self._update(
                not_reduced="the fault is in the distribution of the noise, which repro.py can't test"
            )
            return self._found
        self._investigation.keep_input_set(self._failing.failure.input_set)
        self._pin_settings()
        self._write_reproducer()
        return self._found

    def _update(self, **fields: Any) -> None:
        self._found = self._found.model_copy(update=fields)

    def _note(self, *notes: str) -> None:
        self._update(notes=[*self._found.notes, *notes])

    def _try_cpu(self) -> None:
        """Run the same build on the CPU, without the flags that only the device takes."""
        cell = self._failing.cell
        for settings in (cell.settings, {}) if cell.device != "cpu" else ():
            on_cpu = replace(cell, device="cpu", settings=settings)
            self._update(on_cpu=self._investigation.check(on_cpu).status)
            if self._found.on_cpu != "unsupported":
                self._on_cpu = [on_cpu] if self._found.on_cpu == "pass" else []
                return

    def _search_releases(self) -> None:
        series, version, entries = self._investigation.series, self._request.version, self._request.releases
        if entries is None:
            self._note("other releases were not tested, since this block holds just one")
            return
        releases = bisect_releases(self._investigation, series, entries, None, version, everything=False)
        self._update(releases=releases)
        if (self._found.status, releases.probed[version]) == ("unsupported", "error"):
            self._update(status="error")
        self._good = [series.cell(each) for each in _nearest_good(releases)]

    def _search_workarounds(self) -> None:
        investigation, failing = self._investigation, self._failing
        investigation.progress.begin("trying flags", None)
        budget = Budget(self._request.budget_s, expects_hangs=failing.failure.status == "timeout")
        here = find_workarounds(investigation, failing, budget)
        releases = self._found.releases
        pairs = (
            find_pairs(investigation, self._request.releases or (), releases, here, budget)
            if releases and not releases.wrong_ends
            else []
        )
        self._workaround = with_config(failing.cell, here.cures[0].config) if here.cures else None
        self._update(
            workarounds=[workaround.config for workaround in here.cures],
            cures=self._with_costs(here.cures),
            false_cures=here.false_cures,
            tried=here.tried,
            tried_all=here.is_complete,
            pairs=pairs,
        )

    def _with_costs(self, cures: list[Attempt]) -> list[Attempt]:
        if not cures:
            return []
        self._investigation.progress.say("timing the workarounds")
        baseline = None
        if self._failing.failure.status in WRONG_OUTPUTS:
            baseline = ("without it", self._failing.cell)
        elif self._good:
            baseline = (f"in {self._good[0].version or self._good[0].requested} without it", self._good[0])
        cells = [with_config(self._failing.cell, workaround.config) for workaround in cures[:MOST_TIMED]]
        costs = measure_costs(self._investigation, cells, baseline)
        timed = [
            workaround.model_copy(update={"cost": cost})
            for workaround, cost in zip(cures, costs, strict=False)
        ]
        return timed + cures[MOST_TIMED:]

    def _settle_on_one_model(self) -> bool:
        """For random operators, go on with the user's model or its copy with fixed noise, whichever fails.

        Return False if neither does, so that only the noise itself is wrong.
        """
        investigation, subject = self._investigation, self._investigation.subject
        if subject.reference.randomness is None:
            return True
        if self._failing.failure.status not in WRONG_OUTPUTS:
            investigation.subject = as_given(subject)
            return True
        investigation.subject = replace(subject, reference=replace(subject.reference, randomness=None))
        return self._failing.is_flaky or self._failing.fails_alike(investigation.check(self._failing.cell))

    def _pin_settings(self) -> None:
        """Fix the settings whose defaults follow the machine, so that the reproducer fails elsewhere too."""
        failing, framework = self._failing, self._investigation.framework
        pins = dict(framework.full_precision(framework.device(failing.cell.device)))
        if (
            any(workaround.change == "threads=1" for workaround in self._found.cures)
            and "threads" not in failing.cell.settings
        ):
            pins["threads"] = failing.failure.threads or self._investigation.backend.host.cores

        def pinned(cell: Cell) -> Cell:
            return replace(cell, settings=overlaid(pins, cell.settings))

        if not pins or not failing.fails_alike(self._investigation.check(pinned(failing.cell))):
            return
        if all(
            self._investigation.check(pinned(cell)).status == "pass"
            for cell in (*self._good, self._workaround)
            if cell
        ):
            if change := describe_change(failing.cell.settings, pinned(failing.cell).settings):
                self._note(
                    f"it fails with {change} too, which repro.py sets so as not to depend on the machine"
                )
            self._failing = replace(failing, cell=pinned(failing.cell))
            self._good, self._workaround = (
                list(map(pinned, self._good)),
                self._workaround and pinned(self._workaround),
            )

    def _write_reproducer(self) -> None:
        investigation, request, out = self._investigation, self._request, self._request.out.absolute()
        files = (
            *investigation.user_files,
            investigation.series.plan.source,
            investigation.backend.cache.root,
        )
        redactor = Redactor([path.parent for path in files], self._failing.cell.settings)
        chooser = ReproducerChooser(
            investigation, self._failing, self._good, self._workaround, self._on_cpu, redactor
        )
        reproducer = chooser.best(None if "reduction" in request.skipped else request.budget_s)
        if (part := reproducer.part) is None:
            self._update(not_reduced=chooser.not_reduced)
        else:
            reduced = Reduced(
                model=str(out / reproducer.runnable.model),
                nodes=len(part.nodes),
                original_nodes=part.whole_count,
                operators=list(part.operators),
                is_minimal=part.is_minimal,
                reference=part.subject.reference.description,
                message=part.failure.message,
            )
            self._update(reduced=reduced)
        if not reproducer.works:
            self._note("repro.py did not do as it should in every check, so run it before you send it")
        if (version := versions.sort_key(reproducer.spec.version)).is_prerelease or version.local:
            self._note(f"to install {version}, pip may need the index or folder that it came from")
        self._update(script_checks=reproducer.checks, reproducer=str(out), answered=reproducer.works)
        publish(reproducer.runnable, reproducer.spec, self._found, investigation.backend.host, out, redactor)


def _nearest_good(releases: Bisection) -> list[str]:
    """Return the first good release after the bad one, then the last before it. A flaky series has none."""
    names = [each.version for each in releases.releases]
    good = [version for version, status in releases.probed.items() if status == "pass" and not releases.flaky]
    newer = [version for version in good if names.index(version) > names.index(releases.bad or "")]
    return [
        *newer[:1],
        *[version for version in good if version not in newer and version != releases.bad][-1:],
    ]
