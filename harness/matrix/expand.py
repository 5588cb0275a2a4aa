"""Expand cases x blocks x versions x devices x configs into cells, applying `exclude` and then `include`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from harness import versions
from harness.domain.packages import ReleaseSource
from harness.domain.plan import (
    CaseSpec,
    Cell,
    ContainerSpec,
    EnvironmentSpec,
    NoEnvironment,
    Selector,
    VirtualEnvSpec,
    WheelImage,
)
from harness.errors import BadInput, Location, placing, suggest
from harness.frameworks.base import Framework
from harness.log import LOG
from harness.matrix.blocks import Block
from harness.matrix.resolve import Resolved, resolve

MAX_CELLS = 50_000


def expand(
    cases: Mapping[str, CaseSpec],
    blocks: Sequence[Block],
    excludes: Sequence[Selector],
    included: Sequence[Block],
    source: ReleaseSource,
) -> tuple[list[Cell], list[Cell]]:
    """Return the cells to run, in order, and the cells that `exclude` removed."""
    everything = [*blocks, *included]
    # The size is checked before any index is queried, and again once ranges have become releases.
    _check_count([(block, len(block.versions) * len(block.devices)) for block in everything])
    columns = [list(_resolve_block(block, source)) for block in everything]
    _check_count(list(zip(everything, map(len, columns), strict=True)))
    cells: dict[str, Cell] = {}
    excluded = []
    for position, (block, resolved) in enumerate(zip(everything, columns, strict=True)):
        for case, (requested, device, found), config in product(block.cases, resolved, block.configs):
            cell = cell_of(cases[case], block, requested, device, found, config)
            if position >= len(blocks) or not any(selector.matches(cell) for selector in excludes):
                _add(cells, cell, block.versions[requested])
            else:
                excluded.append(cell)
    case_order = {name: position for position, name in enumerate(cases)}
    block_order = {
        label: position for position, label in enumerate(dict.fromkeys(b.label for b in everything))
    }
    kept = sorted(
        cells.values(),
        key=lambda c: (case_order[c.case], block_order[c.block], versions.sort_key(c.version or c.requested)),
    )
    return kept, excluded


def narrowed(block: Block, include: Selector, where: Location) -> Block:
    """Return a block that holds only the cells of an `include` entry.

    The entry may name a version or a device that the block does not list.
    """
    given = include.values
    for device in given.get("device", ()):
        block.framework.device(device)
    usual_config = "default" if "default" in block.configs else next(iter(block.configs))
    for config in set(given.get("config", ())) - set(block.configs):
        raise BadInput(f"the block '{block.label}' has no config '{config}'", suggest(config, block.configs))
    return replace(
        block,
        cases=given.get("case", block.cases),
        versions=dict.fromkeys(given["version"], where) if "version" in given else block.versions,
        devices=given.get("device", block.devices[:1]),
        configs={name: block.configs[name] for name in given.get("config", [usual_config])},
    )


def _check_count(sizes: Sequence[tuple[Block, int]]) -> None:
    total = sum(len(block.cases) * len(block.configs) * size for block, size in sizes)
    if total > MAX_CELLS:
        cause = f"the matrix has {total:,} cells before `exclude`, past the limit of {MAX_CELLS:,}"
        raise BadInput(cause, "Split it, or give each block only the `cases` that it needs.")


def _resolve_block(block: Block, source: ReleaseSource) -> Iterator[tuple[str, str, Resolved]]:
    """Yield (requested version, device, release) for a block, and log what each version resolved to."""
    for requested, where in block.versions.items():
        with placing(where):
            resolved = [
                (device, found)
                for device in block.devices
                for found in resolve(block, requested, device, source)
            ]
        listing = ", ".join(dict.fromkeys(_describe(found) for _, found in resolved))
        LOG.info("resolved version %s of the block %s to %s", requested, block.label, listing)
        yield from ((requested, device, found) for device, found in resolved)


def _describe(found: Resolved) -> str:
    if isinstance(found.environment, NoEnvironment):
        return f"no release of {found.package}"
    return f"{found.package} {found.version or 'as its image or interpreter holds it'}"


def cell_of(case: CaseSpec, block: Block, requested: str, device: str, found: Resolved, config: str) -> Cell:
    """Return the cell for one combination, with the case's requirements added to its environment."""
    return Cell(
        case=case.name,
        block=block.label,
        framework=block.framework.name,
        package=found.package,
        requested=requested,
        version=found.version,
        device=device,
        config=config,
        settings=block.configs[config],
        environment=_for_case(found.environment, case, block.framework),
        is_latest=found.is_latest,
        on_each_hardware=block.on_each_hardware,
    )


def _for_case(environment: EnvironmentSpec, case: CaseSpec, framework: Framework) -> EnvironmentSpec:
    """Add to an environment the packages and the network access that a case needs."""
    needed = case.requirements
    if case.is_pytorch and framework.converter:
        # `diagnose` needs onnx to export the module before reducing it.
        needed += ("torch", "onnx")
    elif case.is_pytorch and not any(each.is_pytorch for each in framework.formats):
        needed = ()

    def with_requirements(wheels: VirtualEnvSpec) -> VirtualEnvSpec:
        return replace(wheels, requirements=wheels.requirements + needed)

    if isinstance(environment, VirtualEnvSpec) and needed:
        return with_requirements(environment)
    if not isinstance(environment, ContainerSpec):
        return environment
    environment = replace(environment, sandbox=replace(environment.sandbox, network=case.network))
    if isinstance(image := environment.image, WheelImage):
        return replace(environment, image=replace(image, wheels=with_requirements(image.wheels)))
    # A model that is not code needs no packages added to the user's image.
    is_code = case.code is not None or case.is_pytorch
    return replace(environment, requirements=environment.requirements + needed) if is_code else environment


def _add(cells: dict[str, Cell], cell: Cell, where: Location) -> None:
    """Add a cell unless it is already there, as when two spellings name one release."""
    first = cells.setdefault(cell.id, cell)
    if (first.case, first.block, first.config) != (cell.case, cell.block, cell.config):
        raise BadInput(
            f"two cells would have the id '{cell.id}'", "Take the slashes out of the names.", where
        )
