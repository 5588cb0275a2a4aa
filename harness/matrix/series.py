"""Choose the series that `bisect` and `diagnose` follow: one case, block, device and config."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness import versions
from harness.domain.investigation import SeriesIdentity
from harness.domain.packages import Indexes, ReleaseSource
from harness.domain.plan import CaseSpec, Cell, Plan, Settings
from harness.errors import BadInput, Location, placing
from harness.frameworks import framework_named
from harness.matrix.bare_model import typed_settings
from harness.matrix.blocks import Block, read_setting
from harness.matrix.document import Document
from harness.matrix.expand import cell_of
from harness.matrix.planning import plan_with_blocks
from harness.matrix.reading import device_name
from harness.matrix.resolve import package_for, resolve

MAX_LISTED = 30


@dataclass(frozen=True)
class SeriesOptions:
    """The command-line options that pick a series from a matrix, or adjust it."""

    only: Sequence[str] = ()
    framework: str | None = None
    device: str | None = None
    config: Sequence[str] = ()
    isolation: str | None = None
    pre: bool = False
    indexes: Indexes = field(default_factory=Indexes)


@dataclass(frozen=True)
class Series:
    """One case, block, device and config, from which a cell can be made for any release."""

    plan: Plan
    case: CaseSpec
    block: Block
    device: str
    config: str
    settings: Settings
    source: ReleaseSource

    @property
    def package(self) -> str:
        return package_for(self.block, self.device)

    @property
    def holds_one_release(self) -> bool:
        """Whether the block names a fixed image or interpreter, so that no other release can be tried."""
        return not (self.block.isolation.installs_wheels or self.block.isolation.takes_version)

    def cell(self, version: str) -> Cell:
        """Return the cell for a version, whether or not the block lists that version."""
        found = resolve(self.block, version, self.device, self.source)[-1]
        block = replace(self.block, configs={self.config: self.settings})
        return cell_of(self.case, block, version, self.device, found, self.config)

    def identity(self) -> SeriesIdentity:
        """Return the names and settings that identify the series in a stored result."""
        return SeriesIdentity(
            case=self.case.name,
            block=self.block.label,
            framework=self.block.framework.name,
            package=self.package,
            device=self.device,
            config=self.config,
            settings=dict(self.settings),
        )


def choose_series(
    document: Document, indexes: Indexes, source: ReleaseSource, options: SeriesOptions
) -> Series:
    """Return the one series that the options leave, or raise BadInput with the choices."""
    plan, blocks = plan_with_blocks(document, indexes, source, options.only, options.isolation)
    cells = _of_framework(plan.cells, options.framework)
    if options.device is not None:
        device = device_name(options.device)
        # The user may ask for a device that the matrix does not list.
        cells = [cell for cell in cells if cell.device == device] or [
            replace(c, device=device) for c in cells
        ]
    found = list({(cell.case, cell.block, cell.device, cell.config): cell for cell in cells}.values())
    if len(found) > 1:
        raise _several(found)
    cell, block = found[0], blocks[found[0].block]
    with placing(Location("--device")):
        block.framework.device(cell.device)
    block = replace(block, pre=block.pre or options.pre, indexes=block.indexes.overlaid_with(options.indexes))
    settings, name = cell.settings, cell.config
    if options.config:
        settings = _adjusted(settings, options.config, block, plan.cases[cell.case].code == "script")
        name = "custom" if name == "default" else f"{name}+custom"
    case = plan.cases[cell.case]
    # A script's reference may need the keys that --config gives.
    plan = replace(plan, every_cell=(*plan.every_cell, replace(cell, settings=settings, config=name)))
    return Series(replace(plan, cases={case.name: case}), case, block, cell.device, name, settings, source)


def only_version(series: Series) -> str:
    """Return the block's version, for a command that was given none. Raise BadInput if it has several."""
    typed = list(series.block.versions)
    if len(typed) > 1 or versions.is_range(typed[0]):
        hint = f"Name the one that fails, with --version. The block has: {', '.join(typed)}."
        raise BadInput("several releases match", hint, Location("--version"))
    return typed[0]


def _of_framework(cells: Sequence[Cell], typed: str | None) -> list[Cell]:
    if typed is None:
        return list(cells)
    if typed not in {cell.framework for cell in cells} and typed in {cell.block for cell in cells}:
        hint = f"Pick it with --only block={typed}."
        raise BadInput(f"'{typed}' is a block's label, not a framework", hint, Location("--framework"))
    with placing(Location("--framework")):
        name = framework_named(typed).name
    if not (chosen := [cell for cell in cells if cell.framework == name]):
        listing = ", ".join(dict.fromkeys(cell.framework for cell in cells))
        hint = f"Add a block for it, or pick one of: {listing}."
        raise BadInput(f"no series runs on {name}", hint, Location("--framework"))
    return chosen


def _several(cells: Sequence[Cell]) -> BadInput:
    """Return the error that lists the matching series, each with the options that would pick it."""
    keys = [key for key in ("case", "block", "device", "config") if len({getattr(c, key) for c in cells}) > 1]
    lines = [
        "/".join((cell.case, cell.block, cell.device, cell.config))
        + "    "
        + " ".join(f"--only {key}={getattr(cell, key)}" for key in keys)
        for cell in cells[:MAX_LISTED]
    ]
    lines += ["..."] if cells[MAX_LISTED:] else []
    return BadInput(f"{len(cells)} series match, and one is needed. Pick one of:", "\n  ".join(lines))


def _adjusted(settings: Settings, typed: Sequence[str], block: Block, is_open: bool) -> Settings:
    """Return the settings with the `--config` options applied."""
    adjusted = dict(settings)
    with placing(Location("--config")):
        for key, text in typed_settings(typed).items():
            value = read_setting(block.framework, key, text, is_open)
            adjusted[key] = {**settings.get(key, {}), **value} if isinstance(value, dict) else value
    return adjusted
