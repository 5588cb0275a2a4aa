"""Cases x blocks x versions x devices x configs, less `exclude`, plus `include`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from harness import versions
from harness.domain.model_formats import TORCH_MODULE
from harness.domain.packages import ReleaseSource
from harness.domain.plan import (
    CaseSpec,
    Cell,
    ContainerSpec,
    EnvironmentSpec,
    Selector,
    VirtualEnvSpec,
    WheelImage,
)
from harness.errors import BadInput, Location, placing, suggest
from harness.frameworks.base import Framework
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
    """The cells that stay, and those that `exclude` took out."""
    everything = [*blocks, *included]
    # Once before any index is asked, and again when ranges have become releases.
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
    """The block that holds just an `include` entry's cells. Its version and device need not be listed."""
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
    for (requested, where), device in product(block.versions.items(), block.devices):
        with placing(where):
            yield from ((requested, device, found) for found in resolve(block, requested, device, source))


def cell_of(case: CaseSpec, block: Block, requested: str, device: str, found: Resolved, config: str) -> Cell:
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
    needed = case.requirements
    if case.is_pytorch and framework.converter:
        # onnx is for the export that `diagnose` reduces.
        needed += ("torch", "onnx")
    elif case.is_pytorch and TORCH_MODULE not in framework.formats:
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
    # A plain model runs in someone's image as it is.
    is_code = case.code is not None or case.is_pytorch
    return replace(environment, requirements=environment.requirements + needed) if is_code else environment


def _add(cells: dict[str, Cell], cell: Cell, where: Location) -> None:
    """Two spellings of one release make one cell."""
    first = cells.setdefault(cell.id, cell)
    if (first.case, first.block, first.config) != (cell.case, cell.block, cell.config):
        raise BadInput(
            f"two cells would have the id '{cell.id}'", "Take the slashes out of the names.", where
        )
