"""Writes the folder of a merged run."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

import harness
from harness.domain.results import CellResult, HostInfo, Run, RunHeader
from harness.errors import BadInput
from harness.files import hash_values, write_atomically
from harness.log import log_duration
from harness.store.merging.cases import shared_cases
from harness.store.merging.cells import Candidate, candidates_of, merged_cells
from harness.store.portable import ORIGINS, ORIGINS_FILE, PortableRun, Warn
from harness.store.reader import CELL_FILE, HEADER_FILE
from harness.store.writer import new_run_folder, now


def merge_runs(sources: Sequence[PortableRun], results: Path, warn: Warn) -> Run:
    """Merge the runs into a new folder in `results`, and return the new run. A failure leaves no folder."""
    candidates = [each for source in sources for each in candidates_of(source)]
    if not candidates:
        raise BadInput("these runs hold no cell", "Finish them with `infermatrix run --resume`.")
    cases, machines = shared_cases(sources), _machines(candidates)
    kept = merged_cells(candidates, warn)
    names = sorted({name for each in sources for name in each.run.header.merged_from or [each.name]})
    header = RunHeader(
        infermatrix=harness.__version__,
        # No matrix has this path, so neither `--resume` nor `nightly` will build on the merged run.
        source=f"merged:{hash_values(names)[:8]}",
        started=min(each.run.header.started for each in sources),
        finished=now(),
        strict=any(each.run.header.strict for each in sources),
        fail_on=sorted({status for each in sources for status in each.run.header.fail_on}),
        host=next(iter(machines.values())),
        cases=cases,
        planned=[cell.id for cell, _ in kept],
        machines=machines,
        merged_from=names,
    )
    folder = new_run_folder(results)
    try:
        with log_duration("merged %d of %d cells into %s", len(kept), len(candidates), folder):
            _write(folder, header, kept)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return Run(folder=str(folder), header=header, cells=[cell for cell, _ in kept])


def _machines(candidates: Sequence[Candidate]) -> dict[str, HostInfo]:
    """Describe each machine key by the first host, by name, that has it."""
    machines: dict[str, HostInfo] = {}
    for each in sorted(candidates, key=lambda each: (each.machine.name, each.origin.recency)):
        machines.setdefault(each.key.planned.machine, each.machine)
    return dict(sorted(machines.items()))


def _write(folder: Path, header: RunHeader, kept: Sequence[tuple[CellResult, Candidate]]) -> None:
    for cell, came_from in kept:
        (target := folder / str(cell.folder)).mkdir(parents=True)
        for path in came_from.source.files[came_from.cell.id]:
            if path.name != CELL_FILE:
                shutil.copyfile(path, target / path.name)
        (target / CELL_FILE).write_text(cell.model_dump_json(indent=1), encoding="utf-8")
    (folder / ORIGINS_FILE).write_bytes(ORIGINS.dump_json({cell.id: each.origin for cell, each in kept}))
    # The header is written last, because a folder counts as a run only once it has one.
    write_atomically(folder / HEADER_FILE, header.model_dump_json(indent=1, by_alias=True))
