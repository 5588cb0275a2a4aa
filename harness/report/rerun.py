"""Builds the command that runs one cell of a stored run again."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from harness import versions
from harness.domain.results import CellResult, Run, RunHeader


def run_command(header: RunHeader) -> str:
    """Return the run's own command line, without its `--only` options."""
    return shlex.join(["infermatrix", "run", *_without_only(header.arguments or [header.source])])


def selections(run: Run) -> Iterator[list[str]]:
    """For each cell, yield the `--only` options that pick it and no other, quoted for a shell."""
    planned: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for cell in run.cells:
        planned[cell.series].add(planned_version(cell))
    exact = {series: _exact_spellings(found) for series, found in planned.items()}
    for cell in run.cells:
        version = exact[cell.series][planned_version(cell)]
        keys = {"case": cell.case, "block": cell.block, "version": version}
        keys |= {"device": cell.device, "config": cell.config}
        yield [f"--only {shlex.quote(f'{key}={value}')}" for key, value in keys.items()]


def planned_version(cell: CellResult) -> str:
    """Return the version that `--only` matches. For an interpreter or an image, it is the typed one."""
    is_resolved = cell.version and cell.id.startswith(f"{cell.case}/{cell.block}/{cell.version}/")
    return cell.version if cell.version and is_resolved else cell.requested


def _exact_spellings(planned: Collection[str]) -> dict[str, str]:
    """Put `===` before each version that would also select another, as `1.20` selects 1.20.1."""
    parsed = {typed: version for typed in planned if (version := versions.parse(typed))}
    starts = Counter(
        start
        for version in parsed.values()
        for start in {(*version.release, 0, 0)[:length] for length in range(1, len(version.release) + 3)}
    )
    shared = {typed for typed, version in parsed.items() if starts[version.release] > 1}
    return {typed: f"==={typed}" if typed in shared else typed for typed in planned}


def _without_only(arguments: Sequence[str]) -> Iterator[str]:
    """Drop the `--only` options. A repeated key matches either value, so they would select more cells."""
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--only":
            next(remaining, None)
        elif not argument.startswith("--only="):
            yield argument
