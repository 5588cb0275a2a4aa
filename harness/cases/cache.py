"""A run's cases: each prepared when it is first needed, and let go when its last cell is done."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness.cases.prepare import prepare_case
from harness.domain.case import Case, Reference
from harness.domain.plan import CaseSpec, Plan, shown_address
from harness.domain.progress import Progress
from harness.domain.results import CaseInfo
from harness.files import hash_values


@dataclass
class _Place:
    guard: threading.RLock = field(default_factory=threading.RLock)
    case: Case | Exception | None = None
    reference: tuple[Reference, str] | None = None


class CaseCache:
    def __init__(self, plan: Plan, scratch: Path, downloads: Path, progress: Progress) -> None:
        self._specs = plan.cases
        self._scratch = scratch
        self._downloads = downloads
        self._progress = progress
        self._places: dict[str, _Place] = {}
        self.described: dict[str, CaseInfo] = {}

    def check_local(self) -> None:
        """So that a slip in the matrix is told before anything is built. A folder's cases need not wait."""
        for name, spec in self._specs.items():
            if not spec.addresses and not (spec.is_found and len(self._specs) > 1):
                self.case(name)
        if with_code := [name for name, spec in self._specs.items() if spec.code or spec.is_pytorch]:
            self._progress.warn(
                f"this matrix runs code ({', '.join(with_code)}), with your permissions unless in a container"
            )

    def case(self, name: str) -> Case:
        """Raises BadInput or Unavailable, each time that it is asked."""
        place = self._places.setdefault(name, _Place())
        with place.guard:
            if place.case is None:
                try:
                    place.case = self._prepare(self._specs[name])
                except Exception as error:
                    place.case = error
        if isinstance(place.case, Exception):
            raise place.case
        return place.case

    def peek(self, name: str) -> Case | None:
        """If it is ready."""
        case = getattr(self._places.get(name), "case", None)
        return case if isinstance(case, Case) else None

    def reference(self, name: str, find: Callable[[Case], tuple[Reference, str]]) -> tuple[Reference, str]:
        """With the part of the key that its cells share."""
        place = self._places.setdefault(name, _Place())
        with place.guard:
            place.reference = place.reference or find(self.case(name))
            return place.reference

    def release(self, name: str) -> None:
        self._places.pop(name, None)
        shutil.rmtree(self._folder(name), ignore_errors=True)

    def _folder(self, name: str) -> Path:
        return self._scratch / f"case-{hash_values(name)[:16]}"

    def _prepare(self, spec: CaseSpec) -> Case:
        for address in spec.addresses:
            self._progress.say(f"fetching {shown_address(address)}")
        case = prepare_case(spec, self._folder(spec.name), self._downloads)
        self.described[spec.name] = CaseInfo(
            model=shown_address(case.spec.model),
            hashes=dict(case.hashes),
            inputs=list(case.inputs),
            notes=list(case.notes),
        )
        return case
