"""Looks for what separates the machines on which a cell fails from those on which it passes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from harness import versions
from harness.domain.machines import is_described
from harness.domain.results import CellResult, Run
from harness.domain.status import FAILURES
from harness.report.machine_labels import MachineLabels, features_apart, grouped, image_of
from harness.report.text import joined, releases_named

MAX_PACKAGES = 3
Cells = Sequence[CellResult]


@dataclass(frozen=True)
class Factor:
    """A property of a machine or an environment that might explain a failure, such as the driver."""

    name: str
    value: Callable[[CellResult], Hashable | None]
    """Returns a cell's value of the factor, or None if it was not recorded."""
    words: Callable[[Cells], list[str]] | None = None
    """Returns each cell's value as a phrase for a sentence."""

    def is_ruled_out(self, failing: Cells, passing: Cells) -> bool:
        """Return whether a failing and a passing cell share a value, so that this factor can't decide."""
        return bool(set(map(self.value, failing)) & set(map(self.value, passing)) - {None})

    def separates(self, failing: Cells, passing: Cells) -> bool:
        """Return whether every cell has a value, and no failing cell shares one with a passing cell."""
        is_known = None not in map(self.value, (*failing, *passing))
        return is_known and not self.is_ruled_out(failing, passing)


def factor_findings(run: Run, labels: MachineLabels) -> Iterator[str]:
    """Yield a sentence for each cell that fails on some machines and passes on others."""
    judged = [
        cell for cell in run.cells if cell.machine and (cell.status == "pass" or cell.status in FAILURES)
    ]
    same_cell = grouped(
        judged,
        lambda cell: (cell.case, cell.block, cell.framework, cell.device, labels.config(cell), cell.version),
    )
    releases: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for (case, block, _, device, config, version), cells in same_cell.items():
        failing = [cell for cell in cells if cell.status != "pass"]
        passing = [cell for cell in cells if cell.status == "pass"]
        if failing and passing and version:
            releases[case, block, device, config, _explained(run, failing, passing)].append(version)
    for (case, block, device, config, explanation), found in releases.items():
        where = f"{block} {releases_named(sorted(found, key=versions.sort_key))}, on {device}"
        where += "" if config == "default" else f" with config {config}"
        yield f"The failure of {case} in {where}, {explanation}"


def _explained(run: Run, failing: Cells, passing: Cells) -> str:
    """Return the end of the sentence, which says which factors separate the two groups."""
    factors = _factors(run, failing[0].device)
    followed = [each for each in factors if each.separates(failing, passing)]
    unknown = [
        each.name for each in factors if each not in followed and not each.is_ruled_out(failing, passing)
    ]
    if len(followed) == 1:
        lead = f"may follow {followed[0].name}" if unknown else f"follows {followed[0].name} alone"
        text = f"{lead}: it {_contrast(followed[0], failing, passing)}."
    elif followed:
        listing = joined([f"{each.name} ({_contrast(each, failing, passing)})" for each in followed])
        text = f"can't be attributed to one factor, since these are confounded: {listing}."
    elif alike_cells := _alike_but_disagreeing(factors, failing, passing):
        failing, passing = alike_cells
        alike = joined([each.name for each in factors if each.value(failing[0]) is not None])
        text = (
            f"follows no factor: machines that are alike in {alike} disagree. "
            f"It fails on {_hosts(failing)}, and passes on {_hosts(passing)}."
        )
    else:
        text = f"follows no single factor: it fails on {_hosts(failing)}, and passes on {_hosts(passing)}."
    if unknown:
        text += f" Some machines did not record {joined(unknown)}."
    if others := [each.name for each in _minor_factors(run) if each.separates(failing, passing)]:
        text += f" The failing and passing machines also differ in {joined(others)}."
    return text


def _alike_but_disagreeing(
    factors: Sequence[Factor], failing: Cells, passing: Cells
) -> tuple[Cells, Cells] | None:
    """Return failing and passing cells that agree in every factor, if there are any."""

    def values(cell: CellResult) -> tuple[Hashable, ...]:
        return tuple(each.value(cell) for each in factors)

    passes = grouped(passing, values)
    return next(
        ((cells, passes[key]) for key, cells in grouped(failing, values).items() if key in passes), None
    )


def _hosts(cells: Cells) -> str:
    return joined(sorted({cell.host for cell in cells}))


def _contrast(factor: Factor, failing: Cells, passing: Cells) -> str:
    cells = [*failing, *passing]
    words = factor.words(cells) if factor.words else [f"on {factor.value(cell)}" for cell in cells]
    fails, passes = (joined(sorted(set(side))) for side in (words[: len(failing)], words[len(failing) :]))
    return f"fails {fails}, and passes {passes}"


def _factors(run: Run, device: str) -> list[Factor]:
    def features(cell: CellResult) -> frozenset[str] | None:
        machine = run.machine_of(cell)
        return frozenset(machine.cpu_features) if is_described(machine) else None

    of_card = [
        Factor("the GPU model", lambda cell: cell.hardware),
        Factor("the driver", lambda cell: cell.driver),
    ]
    return [
        *(of_card if device != "cpu" else []),
        Factor(
            "the CPU's instruction set",
            features,
            lambda cells: features_apart([features(cell) or () for cell in cells]),
        ),
        Factor("the image", image_of, lambda cells: [f"with {image_of(cell)}" for cell in cells]),
        Factor("the packages", _packages, _packages_apart),
    ]


def _minor_factors(run: Run) -> list[Factor]:
    """Return the less likely causes. Almost any two machines differ in them, so they are only mentioned."""

    def variables(cell: CellResult) -> Hashable | None:
        machine = run.machine_of(cell)
        is_own = is_described(machine) and machine.name == cell.host
        return frozenset(machine.variables.items()) if is_own else None

    def cpu(cell: CellResult) -> str | None:
        machine = run.machine_of(cell)
        return machine.cpu if is_described(machine) or cell.device == "cpu" else None

    return [
        Factor("the CPU model", cpu),
        Factor("the number of cores", lambda cell: run.machine_of(cell).cores or None),
        Factor("the tuning variables", variables),
        Factor("the version of Python", lambda cell: cell.environment and cell.environment.python),
        Factor("the framework's build", lambda cell: cell.environment and cell.environment.framework_build),
        Factor("the precision", lambda cell: cell.precision),
        Factor("the reference", lambda cell: cell.reference),
        Factor("the tolerance", _tolerances),
    ]


def _tolerances(cell: CellResult) -> Hashable | None:
    return tuple(output.tolerance for output in cell.outputs if output.tolerance) or None


def _packages(cell: CellResult) -> frozenset[tuple[str, str]] | None:
    return frozenset(cell.environment.packages.items()) if cell.environment else None


def _packages_apart(cells: Cells) -> list[str]:
    """Describe each cell by the packages in which the cells differ."""
    installed = [dict(_packages(cell) or ()) for cell in cells]
    names = sorted({name for each in installed for name in each})
    differing = [name for name in names if len({each.get(name) for each in installed}) > 1]
    shown, rest = differing[:MAX_PACKAGES], ", ..." if differing[MAX_PACKAGES:] else ""
    return [
        "with " + ", ".join(f"{name} {each[name]}" if name in each else f"no {name}" for name in shown) + rest
        for each in installed
    ]
