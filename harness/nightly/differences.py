"""Finding what differed between two runs besides their results: software, machines and models."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from harness.domain.changes import BUILD_KEY, PACKAGE_KEY_PREFIX, Difference
from harness.domain.results import CellResult, Run
from harness.envs.docker.memory_limit import describe_limit

Facts = Mapping[str, str | None]


def software_of(cell: CellResult) -> Facts:
    """Return the facts about a cell's software, which can be set up again beside another release."""
    facts: dict[str, str | None] = {"settings": json.dumps(cell.settings, sort_keys=True, ensure_ascii=False)}
    if (found := cell.environment) is not None:
        facts |= {
            "Python": found.python,
            BUILD_KEY: found.framework_build,
            "image digest": found.image_digest,
        }
        facts |= {PACKAGE_KEY_PREFIX + name: version for name, version in found.packages.items()}
    return facts


def sandbox_facts(cell: CellResult) -> Facts:
    """Return the limits that a cell's container had."""
    limit = cell.environment.memory_limit_bytes if cell.environment else None
    return {"memory limit": describe_limit(limit) if limit else None}


def machine_facts(cell: CellResult, run: Run) -> Facts:
    """Return the facts about the machine that ran a cell."""
    host = run.machine_of(cell)
    return {
        "CPU": host.cpu,
        "CPU features": " ".join(host.cpu_features),
        "cores": str(host.cores),
        "GPUs": ", ".join(gpu.name for gpu in host.gpus) or None,
        "driver": ", ".join(dict.fromkeys(gpu.driver for gpu in host.gpus if gpu.driver)) or cell.driver,
        "system": host.platform,
        **{f"variable {name}": value for name, value in host.variables.items()},
        "infermatrix": run.header.infermatrix,
    }


def case_facts(case: str, run: Run) -> Facts:
    """Return the hashes of a case's files."""
    info = run.header.cases.get(case)
    return {f"{part} of {case}": digest for part, digest in (info.hashes if info else {}).items()}


def differences(old: Facts, new: Facts, scope: str = "") -> Iterator[Difference]:
    """Yield the facts that differ. `scope` is added to the name of each."""
    for what in dict.fromkeys([*old, *new]):
        if old.get(what) != new.get(what):
            yield Difference(what=what + scope, old=old.get(what), new=new.get(what))


def between_cells(old: CellResult, old_run: Run, new: CellResult, new_run: Run) -> list[Difference]:
    """List everything that differed for two cells."""
    found = [
        *_between_environments(old, new),
        *differences(machine_facts(old, old_run), machine_facts(new, new_run)),
        *differences(case_facts(old.case, old_run), case_facts(new.case, new_run)),
    ]
    if old.reference and new.reference:
        found += differences({"reference": old.reference}, {"reference": new.reference})
    # The key also covers what is not stored by itself.
    if not found and old.host == new.host and old.key and new.key and old.key != new.key:
        what = "tolerance, timeout, reference values or a rebuild"
        found.append(Difference(what=what, old=old.key, new=new.key))
    return found


def between_runs(pairs: list[tuple[CellResult, CellResult]], old_run: Run, new_run: Run) -> list[Difference]:
    """List each difference once. `pairs` holds each old cell with the new one that follows it."""
    found: dict[Difference, None] = {}
    for old, new in pairs:
        found |= dict.fromkeys(differences(machine_facts(old, old_run), machine_facts(new, new_run)))
        if old.case in old_run.header.cases and new.case in new_run.header.cases:
            found |= dict.fromkeys(differences(case_facts(old.case, old_run), case_facts(new.case, new_run)))
        found |= dict.fromkeys(_between_environments(old, new, f" in {new.block} {new.requested}"))
    return list(found)


def _between_environments(old: CellResult, new: CellResult, scope: str = "") -> Iterator[Difference]:
    if old.environment and new.environment:
        yield from differences(software_of(old), software_of(new), scope)
        yield from differences(sandbox_facts(old), sandbox_facts(new), scope)
