"""The cases of one run. Each is prepared when it is first needed, and removed after its last cell."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from harness.cases.links import without_links
from harness.cases.other_inputs import describe_change
from harness.cases.prepare import prepare_case
from harness.domain.case import Case
from harness.domain.plan import CaseSpec, shown_address
from harness.domain.progress import Progress
from harness.domain.results import CaseInfo
from harness.files import hash_values
from harness.log import log_duration


class CaseCache:
    """Prepares each case once, in whichever thread asks for it first."""

    def __init__(
        self, specs: Mapping[str, CaseSpec], scratch: Path, downloads: Path, progress: Progress
    ) -> None:
        self._specs = specs
        self._scratch = scratch
        self._downloads = downloads
        self._progress = progress
        self._guards: dict[str, threading.Lock] = {}
        self._cases: dict[str, Case | Exception] = {}
        self.described: dict[str, CaseInfo] = {}
        """What the run's header records about each case that has been prepared."""

    def check_local(self) -> None:
        """Prepare the cases that need no download, so that bad input is reported before anything is built.

        The cases of a test-data folder are left for later, because a bad one does not stop the others.
        """
        for name, spec in self._specs.items():
            if not spec.addresses and not (spec.is_found and len(self._specs) > 1):
                self.get(name)
        if with_code := [name for name, spec in self._specs.items() if spec.code or spec.is_pytorch]:
            self._progress.warn(
                f"this matrix runs code ({', '.join(with_code)}), with your permissions unless in a container"
            )

    def get(self, name: str) -> Case:
        """Return the prepared case. If it could not be prepared, raise the same error on every call."""
        with self._guards.setdefault(name, threading.Lock()):
            if (case := self._cases.get(name)) is None:
                try:
                    case = self._prepare(self._specs[name])
                except Exception as error:
                    case = error
                self._cases[name] = case
        if isinstance(case, Exception):
            raise case
        return case

    def with_other_inputs(self, spec: CaseSpec) -> Case:
        """Prepare a case again, with other `shapes` and `generate`. `get` still returns the first one."""
        first = self.get(spec.name)
        case = prepare_case(spec, self._folder(spec.name) / "other", self._downloads)
        case = without_links(case, self._folder(spec.name) / "other" / "model")
        change = describe_change(first.spec, spec, case.model)
        note = f"the default inputs did not work in this model, so these were used: {change}"
        return replace(case, notes=(*case.notes, note))

    def record_notes(self, case: Case) -> None:
        """Keep the notes that the case has gained since it was prepared, for the run's header."""
        if (info := self.described[case.spec.name]).notes != list(case.notes):
            self.described[case.spec.name] = info.model_copy(update={"notes": list(case.notes)})

    def peek(self, name: str) -> Case | None:
        """Return the case if it is ready, without waiting for it."""
        case = self._cases.get(name)
        return case if isinstance(case, Case) else None

    def release(self, name: str) -> None:
        """Forget the case, and delete its prepared tensors."""
        self._guards.pop(name, None)
        self._cases.pop(name, None)
        shutil.rmtree(self._folder(name), ignore_errors=True)

    def _folder(self, name: str) -> Path:
        return self._scratch / f"case-{hash_values(name)[:16]}"

    def _prepare(self, spec: CaseSpec) -> Case:
        for address in spec.addresses:
            self._progress.say(f"fetching {shown_address(address)}")
        with log_duration("prepared the case %s", spec.name):
            case = prepare_case(spec, self._folder(spec.name), self._downloads)
            case = without_links(case, self._folder(spec.name) / "model")
        self.described[spec.name] = CaseInfo(
            model=shown_address(case.spec.model),
            hashes=dict(case.hashes),
            inputs=list(case.inputs),
            notes=list(case.notes),
        )
        return case
