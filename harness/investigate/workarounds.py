"""Searching for a config under which a failing release is right."""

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
from harness.engine.check import Subject
from harness.frameworks.settings import Passes, describe_change, overlaid
from harness.investigate.budget import Budget, OutOfTime
from harness.investigate.failing_cell import WRONG_OUTPUTS, FailingCell
from harness.investigate.investigation import Investigation
from harness.investigate.minimise import minimise

CONFIRMATIONS = 2
# A flag that changes nothing passes some runs of a race too.
FLAKY_CONFIRMATIONS, FLAKY_ROUNDS = 6, 24
MOST_PASS_WORKAROUNDS = 3


@dataclass
class Workarounds:
    """What the search found. `false_cures` are configs that change the failure and are still wrong."""

    cures: list[Attempt] = field(default_factory=list)
    """The configs that make it pass, the narrowest first."""
    false_cures: list[Attempt] = field(default_factory=list)
    tried: list[str] = field(default_factory=list)
    is_complete: bool = True


def with_config(cell: Cell, config: Settings) -> Cell:
    """Return the cell with other settings, and a config name that describes the change."""
    return replace(cell, settings=config, config=describe_change(cell.settings, config) or cell.config)


def find_workarounds(investigation: Investigation, failing: FailingCell, budget: Budget) -> Workarounds:
    """Try the framework's known flags and its optimiser passes, for as long as the budget lasts."""
    search = _Search(investigation, failing, budget)
    try:
        search.run()
    except OutOfTime:
        search.found.is_complete = False
    return search.found


class _Search:
    def __init__(self, investigation: Investigation, failing: FailingCell, budget: Budget) -> None:
        self._investigation = investigation
        self._failing = failing
        self._budget = budget
        self._settings = failing.cell.settings
        self._harmless: list[Settings] = []
        self.found = Workarounds()

    def run(self) -> None:
        framework = self._investigation.framework
        for key in self._settings:
            self._try({name: value for name, value in self._settings.items() if name != key})
        fixed_keys: set[str] = set()
        for change in framework.workarounds(framework.device(self._failing.cell.device)):
            # A second value of one key is a broader form of the same workaround.
            keys = {key for key, value in change.items() if not isinstance(value, dict)}
            result = None if keys & fixed_keys else self._try(overlaid(self._settings, change))
            if result is not None and result.status == "pass":
                fixed_keys |= keys
            elif result is not None and result.status in (self._failing.failure.status, *WRONG_OUTPUTS):
                self._harmless.append(change)
        if framework.passes is not None:
            self._blame_passes(framework.passes, is_optimisers_fault=framework.passes.all_off in fixed_keys)
        if not self.found.cures and len(self._harmless) > 1:
            self.found.tried.append("those flags together")
            if together := self._fewest(self._harmless):
                self._try(reduce(overlaid, together, dict(self._settings)))

    def _try(self, config: Config, rank: int | None = None) -> CellResult | None:
        """Try a config and record what it does. A result that passes has been confirmed."""
        if config == self._settings:
            return None
        change = describe_change(self._settings, config)
        self._investigation.progress.say(f"trying {change}")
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
            self._investigation.writer.add(result, {})
        elif self._misleads(result):
            self.found.false_cures.append(attempt)
        return result

    def _check(self, config: Settings, purpose: Purpose = "repeat") -> CellResult:
        whole = self._investigation.subject
        subject = Subject(self._budget.limited(whole.case), whole.reference)
        return self._investigation.check(with_config(self._failing.cell, config), subject, purpose)

    def _confirmed(self, config: Config, result: CellResult) -> CellResult | None:
        """Repeat a config that passed, and return the result. Return None if the repeats prove nothing."""
        was, now = self._failing.failure.precision, result.precision
        # A coarser precision passes only because its tolerance is wider.
        if was and now and coarsest(was, now) != was:
            return None
        if not self._failing.is_flaky:
            for _ in range(CONFIRMATIONS):
                if (again := self._check(config)).status in WRONG_OUTPUTS:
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
        """Return whether it runs, and is wrong in a way that could be taken for progress."""
        first = self._failing.failure
        if result.status not in WRONG_OUTPUTS or self._failing.is_flaky:
            return False
        if first.status not in WRONG_OUTPUTS:
            return True
        # Values read from out of bounds differ in every process, whatever the flags.
        return _differs(first, result) and not _differs(first, self._check(self._settings))

    def _fewest(self, changes: Sequence[Settings]) -> list[Settings]:
        """Return the fewest of these changes that pass together, or none if all of them together do not."""

        def attempt(positions: list[int]) -> list[int] | None:
            config = reduce(overlaid, (changes[each] for each in positions), dict(self._settings))
            result = self._check(config, "repeat" if self._failing.is_flaky else "once")
            return positions if result.status == "pass" else None

        everything = list(range(len(changes)))
        return [changes[each] for each in minimise(everything, attempt)] if attempt(everything) else []

    def _blame_passes(self, passes: Passes, is_optimisers_fault: bool) -> None:
        """Find the optimiser passes that, when switched off, make the cell pass."""
        names = self._pass_names(passes)
        if not names:
            return
        self._investigation.progress.say(f"trying {len(names)} optimiser passes")
        self.found.tried.append(f"switching off {len(names)} optimiser passes")
        blamed = 0
        for faulty in self._faulty_sets(passes, names, is_optimisers_fault):
            result = self._try(overlaid(self._settings, {passes.key: faulty}), rank=blamed)
            blamed += result is not None and result.status == "pass"
            if blamed >= MOST_PASS_WORKAROUNDS:
                break

    def _faulty_sets(
        self, passes: Passes, names: list[str], is_optimisers_fault: bool
    ) -> Iterator[list[str]]:
        left = names
        while fewest := self._fewest([{passes.key: [name]} for name in left]):
            faulty = [change[passes.key][0] for change in fewest]
            yield faulty
            left = [name for name in left if name not in faulty]
            if not left:
                return
        # Switching all off at once may fail, because the framework needs some of them.
        if left is names and is_optimisers_fault:
            for name in (*reversed(names), *passes.groups):
                if self._check(overlaid(self._settings, {passes.key: [name]}), "once").status == "pass":
                    yield [name]
                    return

    def _pass_names(self, passes: Passes) -> list[str]:
        """List the optimiser's passes, with those least likely to be at fault first."""
        cell = with_config(self._failing.cell, overlaid(self._settings, passes.logging))
        subject = Subject(
            self._budget.limited(self._investigation.subject.case), self._investigation.subject.reference
        )
        logs: list[str] = []
        self._investigation.check(cell, subject, "once", lambda checked: logs.append(checked.outcome.log))
        names = dict.fromkeys((*passes.enablers, *re.findall(passes.logged_as, "".join(logs)), *passes.known))
        return [name for name in names if name not in (*passes.groups, *self._settings.get(passes.key, ()))]


def _differs(first: CellResult, second: CellResult) -> bool:
    errors = [
        (one.max_abs_error or 0.0, other.max_abs_error or 0.0)
        for one, other in zip(first.outputs, second.outputs, strict=False)
        if one.status != "pass"
    ]
    return set(first.symptoms) != set(second.symptoms) or any(abs(a - b) > 0.2 * max(a, b) for a, b in errors)
