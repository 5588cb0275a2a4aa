"""`bisect`: running the search in `search.py` on real releases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from harness.domain.investigation import Bisection, ListedRelease, SymptomChange, Transition
from harness.domain.results import CellResult
from harness.domain.status import INCONCLUSIVE, UNTESTABLE, Status
from harness.domain.symptoms import WRONG_VALUES
from harness.investigate import search
from harness.investigate.investigation import Investigation
from harness.investigate.releases import ReleaseEntry
from harness.investigate.search import Evidence, Goal, Trial
from harness.judge.support import lost_support
from harness.matrix.series import Series

# Where garbage lands, and so whether it forms a region, is chance.
VAGUE_SYMPTOMS = ("values", "region")


def bisect_releases(
    investigation: Investigation,
    series: Series,
    entries: Sequence[ReleaseEntry],
    good: str | None,
    bad: str | None,
    everything: bool,
) -> Bisection:
    """Find where the series changes status: between `good` and `bad`, around `bad`, or everywhere."""
    names = [entry.version for entry in entries]
    if good is not None and bad is not None and not everything:
        low, high = sorted((names.index(good), names.index(bad)))
        entries = entries[low : high + 1]
    names = [entry.version for entry in entries if entry.is_wanted]
    good_at, bad_at = (None if end is None else names.index(end) for end in (good, bad))
    goal = Goal(len(names), good_at, bad_at, everything)
    results: dict[int, list[CellResult]] = {}
    investigation.progress.begin("testing", len(names) if goal.maps_all else None)
    while positions := search.next_tests(goal, _evidence(results)):
        if fresh := [position for position in positions if position not in results]:
            checked = investigation.check_and_store([series.cell(names[position]) for position in fresh])
            results |= {position: [result] for position, result in zip(fresh, checked, strict=True)}
            continue
        # These run one at a time, since a race hides while the cores are busy.
        for position in positions:
            investigation.progress.say(f"repeating {names[position]}")
            results[position].append(investigation.check(series.cell(names[position])))
    investigation.backend.stop_idle()
    return investigation.with_internal_error(_conclusion(investigation, series, entries, goal, results))


def symptom_of(result: CellResult) -> str:
    """Describe how a cell failed, coarsely enough that two processes of one release agree."""
    if result.status in ("error", "timeout"):
        return f"at {result.stage}"
    named = sorted(symptom for symptom in result.symptoms if symptom not in VAGUE_SYMPTOMS)
    return ", ".join(named) or (WRONG_VALUES if result.status == "mismatch" else "")


def _with_lost_support(results: dict[int, list[CellResult]]) -> dict[int, list[CellResult]]:
    lost = {result.id: result for result in lost_support(each[0] for each in results.values())}
    return {
        position: [lost.get(each.id, each) if each.status == "unsupported" else each for each in tried]
        for position, tried in results.items()
    }


def _evidence(results: dict[int, list[CellResult]]) -> Evidence:
    return {
        position: [Trial(each.status, symptom_of(each)) for each in tried]
        for position, tried in _with_lost_support(results).items()
    }


def summary_of(tried: Sequence[CellResult]) -> CellResult:
    """Combine several processes of one cell into one result, which is `flaky` if only some passed."""
    kinds = search.kinds_of([Trial(each.status) for each in tried])
    if not kinds:
        return next(each for each in tried if each.status in UNTESTABLE)
    counts = Counter(each.status for each in tried if each.status != "pass")
    usual = next((each for each in tried if counts and each.status == counts.most_common(1)[0][0]), tried[0])
    if not search.is_flaky(kinds) or usual.status == "flaky":
        return usual
    passed = len(tried) - counts.total()
    message = f"passed in {passed} of {len(tried)} processes, and failed in the others: {usual.message}"
    return usual.model_copy(update={"status": "flaky", "message": message})


def _conclusion(
    investigation: Investigation,
    series: Series,
    entries: Sequence[ReleaseEntry],
    goal: Goal,
    results: dict[int, list[CellResult]],
) -> Bisection:
    evidence, names = _evidence(results), [entry.version for entry in entries if entry.is_wanted]
    listed = [entry.version for entry in entries]
    positions = {name: position for position, name in enumerate(names)}

    def between(before: int, after: int) -> list[str]:
        return listed[listed.index(names[before]) + 1 : listed.index(names[after])]

    summaries = {
        position: summary_of(tried) for position, tried in sorted(_with_lost_support(results).items())
    }
    for position, summary in summaries.items():
        if summary.status != (stored := results[position][0]).status:
            investigation.writer.update(summary.model_copy(update={"id": stored.id, "key": stored.key}), {})
    statuses: dict[int, Status] = {position: summary.status for position, summary in summaries.items()}
    wrong_ends = search.wrong_ends(goal, evidence)
    has_stopped = bool(wrong_ends) and not goal.maps_all
    flaky = [names[position] for position, status in statuses.items() if status == "flaky"]
    references = [summary.reference for summary in summaries.values() if summary.reference]
    return Bisection(
        series=series.identity(),
        probed={names[position]: status for position, status in statuses.items()},
        transitions=[
            Transition(
                before=names[a], after=names[b], was=statuses[a], now=statuses[b], untested=between(a, b)
            )
            for a, b in ([] if has_stopped else search.boundaries(evidence))
        ],
        symptom_changes=[
            SymptomChange(
                before=names[a],
                after=names[b],
                was=evidence[a][0].symptom,
                now=evidence[b][0].symptom,
                untested=between(a, b),
            )
            for a, b in ([] if has_stopped else search.symptom_changes(evidence))
        ],
        flaky=flaky,
        answered=not has_stopped and not flaky and not set(statuses.values()) <= INCONCLUSIVE,
        good=None if goal.good is None else names[goal.good],
        bad=None if goal.bad is None else names[goal.bad],
        wrong_ends=[names[end] for end in wrong_ends],
        releases=[
            _listed(entry, summaries.get(position), evidence.get(position, ()))
            for entry, position in ((entry, positions.get(entry.version, -1)) for entry in entries)
        ],
        reference=references[0] if references else "none was needed",
        doubt=_doubt(list(summaries.values())),
        notes=investigation.notes if references else [],
        run=str(investigation.writer.folder),
    )


def _doubt(results: Sequence[CellResult]) -> str | None:
    """Return why the model is the likely fault. A release that gives the expected values clears it."""
    if any(each.status in ("pass", "flaky") for each in results):
        return None
    return next((each.doubt for each in results if each.doubt), None)


def _listed(entry: ReleaseEntry, summary: CellResult | None, trials: Sequence[Trial]) -> ListedRelease:
    symptom = summary and (symptom_of(summary) or summary.signal)
    return entry.listed(summary, seen=[trial.status for trial in trials], symptom=symptom)
