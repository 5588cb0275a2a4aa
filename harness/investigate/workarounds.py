"""Looking for a config under which a failing release is right."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from harness.domain.investigation import Attempt, Config
from harness.domain.job import Purpose
from harness.domain.plan import Cell, Settings
from harness.domain.results import CellResult
from harness.domain.status import FAILURES, coarsest
from harness.frameworks.settings import Passes, describe_change, overlaid
from harness.investigate.bench import Bench, Subject
from harness.investigate.budget import Budget, OutOfTime
from harness.investigate.failing_cell import WRONG_VALUES, FailingCell
from harness.investigate.minimise import minimise

CONFIRMATIONS = 2
# A flag that changes nothing passes some runs of a race too.
FLAKY_CONFIRMATIONS, FLAKY_ROUNDS = 6, 24
MOST_PASS_CURES = 3


@dataclass
class Workarounds:
    cures: list[Attempt] = field(default_factory=list)
    """The narrowest first."""
    false_cures: list[Attempt] = field(default_factory=list)
    tried: list[str] = field(default_factory=list)
    is_complete: bool = True


def with_config(cell: Cell, config: Settings) -> Cell:
    return replace(cell, settings=config, config=describe_change(cell.settings, config) or cell.config)


def find_workarounds(bench: Bench, failing: FailingCell, budget: Budget) -> Workarounds:
    search = _Search(bench, failing, budget)
    try:
        search.run()
    except OutOfTime:
        search.found.is_complete = False
    return search.found


class _Search:
    def __init__(self, bench: Bench, failing: FailingCell, budget: Budget) -> None:
        self._bench = bench
        self._failing = failing
        self._budget = budget
        self._settings = failing.cell.settings
        self._harmless: list[Settings] = []
        self.found = Workarounds()

    def run(self) -> None:
        framework = self._bench.framework
        for key in self._settings:
            self._try({name: value for name, value in self._settings.items() if name != key})
        cured: set[str] = set()
        for remedy in framework.workarounds(framework.device(self._failing.cell.device)):
            # A second value of one key is a broader form of the same cure.
            keys = {key for key, value in remedy.items() if not isinstance(value, dict)}
            result = None if keys & cured else self._try(overlaid(self._settings, remedy))
            if result is not None and result.status == "pass":
                cured |= keys
            elif result is not None and result.status in (self._failing.failure.status, *WRONG_VALUES):
                self._harmless.append(remedy)
        if framework.passes is not None:
            self._blame_passes(framework.passes, is_optimisers_fault=framework.passes.all_off in cured)
        if not self.found.cures and len(self._harmless) > 1:
            self.found.tried.append("those flags together")
            if together := self._fewest(self._harmless):
                self._try(reduce(overlaid, together, dict(self._settings)))

    def _try(self, config: Config, rank: int | None = None) -> CellResult | None:
        """Notes what it does. A result that passes is a confirmed cure."""
        if config == self._settings:
            return None
        change = describe_change(self._settings, config)
        self._bench.progress.say(f"trying {change}")
        result = self._check(config)
        self.found.tried.append(change)
        if result.status == "pass":
            if (confirmed := self._confirmed(config, result)) is None:
                return None
            result = confirmed
        attempt = Attempt(
            version=result.version or result.requested,
            change=change,
            config=config,
            status=result.status,
            message=result.message,
        )
        if result.status == "pass":
            self.found.cures.insert(len(self.found.cures) if rank is None else rank, attempt)
            self._bench.writer.add(result, {})
        elif self._misleads(result):
            self.found.false_cures.append(attempt)
        return result

    def _check(self, config: Settings, purpose: Purpose = "repeat") -> CellResult:
        whole = self._bench.subject
        subject = Subject(self._budget.limited(whole.case), whole.reference)
        return self._bench.check(with_config(self._failing.cell, config), subject, purpose)

    def _confirmed(self, config: Config, result: CellResult) -> CellResult | None:
        """What more processes make of one that passed. None if it proves nothing."""
        was, now = self._failing.failure.precision, result.precision
        # A coarser precision passes only because its tolerance is wider.
        if was and now and coarsest(was, now) != was:
            return None
        if not self._failing.is_flaky:
            for _ in range(CONFIRMATIONS):
                if (again := self._check(config)).status in WRONG_VALUES:
                    return again.model_copy(update={"status": "flaky"})
                if again.status != "pass":
                    return None
            return result
        telling_rounds = 0
        for _ in range(FLAKY_ROUNDS):
            telling_rounds += self._check(self._settings).status in FAILURES
            if self._check(config).status != "pass":
                return None
            if telling_rounds >= FLAKY_CONFIRMATIONS:
                return result
        return None

    def _misleads(self, result: CellResult) -> bool:
        """Whether it runs, and is wrong in a way that could be taken for progress."""
        first = self._failing.failure
        if result.status not in WRONG_VALUES or self._failing.is_flaky:
            return False
        if first.status not in WRONG_VALUES:
            return True
        # Values read from out of bounds differ in every process, whatever the flags.
        return _differs(first, result) and not _differs(first, self._check(self._settings))

    def _fewest(self, changes: Sequence[Settings]) -> list[Settings]:
        """Of changes that cure it together, the fewest that do. Empty if they don't."""

        def attempt(positions: list[int]) -> list[int] | None:
            config = reduce(overlaid, (changes[each] for each in positions), dict(self._settings))
            result = self._check(config, "repeat" if self._failing.is_flaky else "once")
            return positions if result.status == "pass" else None

        everything = list(range(len(changes)))
        return [changes[each] for each in minimise(everything, attempt)] if attempt(everything) else []

    def _blame_passes(self, passes: Passes, is_optimisers_fault: bool) -> None:
        names = self._pass_names(passes)
        if not names:
            return
        self._bench.progress.say(f"trying {len(names)} optimiser passes")
        self.found.tried.append(f"switching off {len(names)} optimiser passes")
        blamed = 0
        for guilty in self._guilty_sets(passes, names, is_optimisers_fault):
            result = self._try(overlaid(self._settings, {passes.key: guilty}), rank=blamed)
            blamed += result is not None and result.status == "pass"
            if blamed >= MOST_PASS_CURES:
                break

    def _guilty_sets(
        self, passes: Passes, names: list[str], is_optimisers_fault: bool
    ) -> Iterator[list[str]]:
        left = names
        while fewest := self._fewest([{passes.key: [name]} for name in left]):
            guilty = [change[passes.key][0] for change in fewest]
            yield guilty
            left = [name for name in left if name not in guilty]
            if not left:
                return
        # All off at once may fail for want of a pass that the framework needs.
        if left is names and is_optimisers_fault:
            for name in (*reversed(names), *passes.groups):
                if self._check(overlaid(self._settings, {passes.key: [name]}), "once").status == "pass":
                    yield [name]
                    return

    def _pass_names(self, passes: Passes) -> list[str]:
        """Those least likely to be at fault come first."""
        cell = with_config(self._failing.cell, overlaid(self._settings, passes.logging))
        subject = Subject(self._budget.limited(self._bench.subject.case), self._bench.subject.reference)
        log = self._bench.examine(cell, subject, lambda checked: checked.outcome.log, "once")
        names = dict.fromkeys((*passes.enablers, *re.findall(passes.logged_as, log), *passes.known))
        return [name for name in names if name not in (*passes.groups, *self._settings.get(passes.key, ()))]


def _differs(first: CellResult, second: CellResult) -> bool:
    errors = [
        (one.max_abs_error or 0.0, other.max_abs_error or 0.0)
        for one, other in zip(first.outputs, second.outputs, strict=False)
        if one.status != "pass"
    ]
    return set(first.symptoms) != set(second.symptoms) or any(abs(a - b) > 0.2 * max(a, b) for a, b in errors)
