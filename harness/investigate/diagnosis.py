"""From a failing cell to its release range, its workarounds, its fewest nodes and its reproducer."""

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
from harness.frameworks.settings import describe_change, overlaid
from harness.investigate import search
from harness.investigate.bench import Bench
from harness.investigate.bisection import bisect_releases, summary_of
from harness.investigate.budget import Budget
from harness.investigate.cost import measure_costs
from harness.investigate.drafts import Drafter
from harness.investigate.failing_cell import WRONG_VALUES, FailingCell
from harness.investigate.pairs import find_pairs
from harness.investigate.releases import Entry
from harness.investigate.workarounds import find_workarounds, with_config
from harness.reproducer.folder import publish
from harness.reproducer.privacy import Redactor

DIAGNOSABLE = (FAILURES - {"fallback"}) | {"unsupported"}
MOST_TIMED = 4


@dataclass(frozen=True)
class Request:
    version: str
    releases: Sequence[Entry] | None
    """None where the block holds just one."""
    out: Path
    budget_s: float
    skipped: Collection[str] = ()


def diagnose_cell(bench: Bench, request: Request) -> Diagnosis:
    cell = bench.series.cell(request.version)
    bench.progress.begin("diagnosing", None)
    tried = _repeated(bench, cell)
    summary = summary_of(tried)
    found = Diagnosis(
        series=bench.series.identity(),
        version=summary.version,
        status=summary.status,
        symptoms=summary.symptoms,
        answered=False,
        cell=summary,
        run=str(bench.writer.folder),
    )
    if summary.status not in DIAGNOSABLE or summary.environment is None:
        return found
    failure = next(
        each for each in tried if each.status != "pass" and summary.status in (each.status, "flaky")
    )
    # A failure that changes its kind from run to run is as hard to repeat as one that comes and goes.
    is_flaky = summary.status == "flaky" or len({each.status for each in tried}) > 1
    return _Inquiry(bench, request, FailingCell(cell, failure, is_flaky), found).run()


def _repeated(bench: Bench, cell: Cell) -> list[CellResult]:
    tried = bench.first_checks([cell])
    while tried[-1].status not in UNTESTABLE:
        has_only_passed = all(each.status == "pass" for each in tried)
        if len(tried) >= (search.TRIES_IN_DOUBT if has_only_passed else search.TRIES_AT_BOUNDARY):
            break
        tried.append(bench.check(cell))
    return tried


class _Inquiry:
    def __init__(self, bench: Bench, request: Request, failing: FailingCell, found: Diagnosis) -> None:
        self._bench = bench
        self._request = request
        self._failing = failing
        self._found = found
        self._good: list[Cell] = []
        self._cure: Cell | None = None
        self._on_cpu: list[Cell] = []

    def run(self) -> Diagnosis:
        self._note(*self._bench.notes)
        self._try_cpu()
        if "releases" not in self._request.skipped:
            self._search_releases()
        if "workarounds" not in self._request.skipped:
            self._search_workarounds()
        self._bench.narrow(self._failing.failure.input_set)
        self._pin_settings()
        self._write_reproducer()
        return self._found

    def _update(self, **fields: Any) -> None:
        self._found = self._found.model_copy(update=fields)

    def _note(self, *notes: str) -> None:
        self._update(notes=[*self._found.notes, *notes])

    def _try_cpu(self) -> None:
        """With the same build, and without the flags that only the device takes."""
        cell = self._failing.cell
        for settings in (cell.settings, {}) if cell.device != "cpu" else ():
            on_cpu = replace(cell, device="cpu", settings=settings)
            self._update(on_cpu=self._bench.check(on_cpu).status)
            if self._found.on_cpu != "unsupported":
                self._on_cpu = [on_cpu] if self._found.on_cpu == "pass" else []
                return

    def _search_releases(self) -> None:
        series, version, entries = self._bench.series, self._request.version, self._request.releases
        if entries is None:
            self._note("other releases were not tested, since this block holds just one")
            return
        releases = bisect_releases(self._bench, series, entries, None, version, everything=False)
        self._update(releases=releases)
        if (self._found.status, releases.probed[version]) == ("unsupported", "error"):
            self._update(status="error")
        self._good = [series.cell(each) for each in _nearest_good(releases)]

    def _search_workarounds(self) -> None:
        bench, failing = self._bench, self._failing
        bench.progress.begin("trying flags", None)
        budget = Budget(self._request.budget_s, expects_hangs=failing.failure.status == "timeout")
        here = find_workarounds(bench, failing, budget)
        releases = self._found.releases
        pairs = (
            find_pairs(bench, self._request.releases or (), releases, here, budget)
            if releases and not releases.wrong_ends
            else []
        )
        self._cure = with_config(failing.cell, here.cures[0].config) if here.cures else None
        self._update(
            workarounds=[cure.config for cure in here.cures],
            cures=self._with_costs(here.cures),
            false_cures=here.false_cures,
            tried=here.tried,
            tried_all=here.is_complete,
            pairs=pairs,
        )

    def _with_costs(self, cures: list[Attempt]) -> list[Attempt]:
        if not cures:
            return []
        self._bench.progress.say("timing the workarounds")
        baseline = None
        if self._failing.failure.status in WRONG_VALUES:
            baseline = ("without it", self._failing.cell)
        elif self._good:
            baseline = (f"in {self._good[0].version or self._good[0].requested} without it", self._good[0])
        cells = [with_config(self._failing.cell, cure.config) for cure in cures[:MOST_TIMED]]
        costs = measure_costs(self._bench, cells, baseline)
        timed = [cure.model_copy(update={"cost": cost}) for cure, cost in zip(cures, costs, strict=False)]
        return timed + cures[MOST_TIMED:]

    def _pin_settings(self) -> None:
        """Defaults follow the machine, and the reproducer must fail on the maintainer's too."""
        failing, framework = self._failing, self._bench.framework
        pins = dict(framework.full_precision(framework.device(failing.cell.device)))
        if (
            any(cure.change == "threads=1" for cure in self._found.cures)
            and "threads" not in failing.cell.settings
        ):
            pins["threads"] = failing.failure.threads or self._bench.backend.host.cores

        def pinned(cell: Cell) -> Cell:
            return replace(cell, settings=overlaid(pins, cell.settings))

        if not pins or not failing.fails_alike(self._bench.check(pinned(failing.cell))):
            return
        if all(
            self._bench.check(pinned(cell)).status == "pass" for cell in (*self._good, self._cure) if cell
        ):
            if change := describe_change(failing.cell.settings, pinned(failing.cell).settings):
                self._note(
                    f"it fails with {change} too, which repro.py sets so as not to depend on the machine"
                )
            self._failing = replace(failing, cell=pinned(failing.cell))
            self._good, self._cure = list(map(pinned, self._good)), self._cure and pinned(self._cure)

    def _write_reproducer(self) -> None:
        bench, request, out = self._bench, self._request, self._request.out.absolute()
        files = (*bench.user_files, bench.series.plan.source, bench.backend.cache.root)
        redactor = Redactor([path.parent for path in files], self._failing.cell.settings)
        drafter = Drafter(bench, self._failing, self._good, self._cure, self._on_cpu, redactor)
        draft = drafter.best(None if "reduction" in request.skipped else request.budget_s)
        if (part := draft.part) is None:
            self._update(not_reduced=drafter.not_reduced)
        else:
            reduced = Reduced(
                model=str(out / draft.runnable.model),
                nodes=len(part.nodes),
                original_nodes=part.whole_count,
                operators=list(part.operators),
                is_minimal=part.is_minimal,
                reference=part.subject.reference.description,
                message=part.failure.message,
            )
            self._update(reduced=reduced)
        if not draft.works:
            self._note("repro.py did not do as it should in every check, so run it before you send it")
        if (version := versions.sort_key(draft.spec.version)).is_prerelease or version.local:
            self._note(f"to install {version}, pip may need the index or folder that it came from")
        self._update(script_checks=draft.checks, reproducer=str(out), answered=draft.works)
        publish(draft.runnable, draft.spec, self._found, bench.backend.host, out, redactor)


def _nearest_good(releases: Bisection) -> list[str]:
    """The fix first. A flaky series has none that can be relied on."""
    names = [each.version for each in releases.releases]
    good = [version for version, status in releases.probed.items() if status == "pass" and not releases.flaky]
    newer = [version for version in good if names.index(version) > names.index(releases.bad or "")]
    return [
        *newer[:1],
        *[version for version in good if version not in newer and version != releases.bad][-1:],
    ]
