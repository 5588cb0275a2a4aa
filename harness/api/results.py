"""What `run` and `load_run` return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from harness.domain import results
from harness.domain.results import CaseInfo, CellIdentity, CellResult, FixedKnown, HostInfo
from harness.domain.status import Status

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Run:
    """The results of one run. The attributes are the keys of `infermatrix run --format json`."""

    schema: int = field(repr=False)
    run: str
    """The run's folder, or the archive that it was read from."""
    infermatrix: str = field(repr=False)
    source: str
    started: str = field(repr=False)
    finished: str | None = field(repr=False)
    strict: bool = field(repr=False)
    fail_on: list[Status] = field(repr=False)
    host: HostInfo = field(repr=False)
    arguments: list[str] = field(repr=False)
    nightly: bool = field(repr=False)
    fixed_known: list[FixedKnown] = field(repr=False)
    machines: dict[str, HostInfo] = field(repr=False)
    merged_from: list[str] = field(repr=False)
    cases: dict[str, CaseInfo] = field(repr=False)
    cells: Sequence[CellResult] = field(repr=False)
    _record: results.Run = field(repr=False)

    @property
    def ok(self) -> bool:
        """Whether the command would exit 0: something was judged, and only `known` cells failed."""
        return self._record.exit_status == 0

    def to_dataframe(self) -> pd.DataFrame:
        """Return a pandas DataFrame with one row for each cell, and the columns of `--format csv`."""
        from harness.report.dataframe import to_dataframe

        return to_dataframe(self.cells)


@dataclass(frozen=True)
class DryRun:
    """The cells that a run would check. The attributes are the keys of `--dry-run --format json`."""

    cells: Sequence[CellIdentity]
    schema: int = results.SCHEMA
    run: None = None


def public_run(record: results.Run) -> Run:
    """Wrap a stored run for the API's callers."""
    header = {name: value for name, value in record.header if name not in ("schema_version", "planned")}
    # A list would let a caller change `ok`. The cells of a large run stay on disk.
    cells = tuple(record.cells) if isinstance(record.cells, list) else record.cells
    return Run(schema=record.header.schema_version, run=record.folder, cells=cells, _record=record, **header)


def record_of(run: Run) -> results.Run:
    """Return the stored form of a run, which the reports take."""
    return run._record
