"""Turn a parsed matrix into a plan, which lists the cells to run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from harness import versions
from harness.domain.packages import Indexes, Release, ReleaseSource
from harness.domain.plan import CaseSpec, Cell, KnownFailure, Plan, Selector
from harness.domain.status import STATUSES, Status
from harness.errors import BadInput, Location, placing, suggest
from harness.matrix.blocks import Block, read_block, read_indexes
from harness.matrix.case_specs import read_case
from harness.matrix.document import Document
from harness.matrix.expand import cell_of, expand, narrowed
from harness.matrix.reading import at
from harness.matrix.resolve import resolve
from harness.matrix.schema import MatrixFile
from harness.matrix.sections import SelectorSection
from harness.matrix.selectors import SelectorReader
from harness.matrix.validate import validate


def make_plan(
    document: Document,
    user_indexes: Indexes,
    source: ReleaseSource,
    only: Sequence[str] = (),
    isolation: str | None = None,
) -> Plan:
    """Check a matrix, resolve its versions and return its plan.

    `only` holds the `--only` options, and `isolation` overrides that of every block.
    """
    return plan_with_blocks(document, user_indexes, source, only, isolation)[0]


def plan_with_blocks(
    document: Document,
    user_indexes: Indexes,
    source: ReleaseSource,
    only: Sequence[str],
    isolation: str | None,
) -> tuple[Plan, dict[str, Block]]:
    """Return the same plan as `make_plan`, together with the matrix's blocks by label."""
    matrix = validate(document)
    if isolation is not None:
        matrix = _with_isolation(matrix, isolation)
    indexes = user_indexes.overlaid_with(read_indexes(matrix, document, ()))
    cases = document.found_cases or {name: read_case(name, matrix, document) for name in matrix.cases}
    if document.found_cases:
        matrix = matrix.model_copy(update={"cases": dict.fromkeys(cases, *matrix.cases.values())})
    blocks = {label: read_block(label, matrix, document, indexes) for label in matrix.frameworks}
    reader = SelectorReader(cases, blocks)

    def selector(section: SelectorSection, *path: str | int) -> Selector:
        with at(document, *path):
            return reader.read(section.model_dump())

    excludes = [selector(each, "exclude", i) for i, each in enumerate(matrix.exclude)]
    known = tuple(
        KnownFailure(
            selector(each, "known", i),
            _statuses(each.status, document.locate("known", i)),
            each.reason,
            str(document.locate("known", i)),
        )
        for i, each in enumerate(matrix.known)
    )
    included = []
    for position, each in enumerate(matrix.include):
        with at(document, "include", position):
            entry = reader.read(each.model_dump())
            block = _block_to_include(entry, blocks, matrix, document, indexes)
            included.append(narrowed(block, entry, document.locate("include", position)))
    wanted = reader.read_only(only)
    if any(
        versions.LATEST in s.values.get("version", ())
        for s in (wanted, *excludes, *(k.selector for k in known))
    ):
        source = _AlwaysFresh(source)
    with at(document, "frameworks"):
        every_cell, excluded = expand(cases, list(blocks.values()), excludes, included, source)
    cells = _chosen(every_cell, wanted, document)
    used = {name: cases[name] for name in dict.fromkeys(cell.case for cell in cells)}
    references = {}
    for name in used:
        own = matrix.cases[name].reference
        path = ("cases", name, "reference") if own else ("reference",)
        if (section := own or matrix.reference) and cases[name].expected is None:
            references[name] = _reference_cell(
                name, selector(section, *path), every_cell, document.locate(*path)
            )
        elif document.reference_release is not None:
            label, version = document.reference_release
            references[name] = _cell_in_release(cases[name], blocks[label], version, source)
    # Some cells learn their version only when they run. That is in time for `known`, but not for `exclude`.
    unresolved = any(cell.version is None for cell in every_cell)
    unmatched = [("exclude", i) for i, entry in enumerate(excludes) if not any(map(entry.matches, excluded))]
    unmatched += [
        ("known", i)
        for i, entry in enumerate(known)
        if not unresolved and not any(map(entry.selector.matches, every_cell))
    ]
    warnings = tuple(
        f"{document.locate(*path)}: this `{path[0]}` entry matches no cell" for path in unmatched
    )
    plan = Plan(
        document.source.resolve(),
        used,
        cells,
        indexes,
        known,
        references,
        warnings,
        tuple(every_cell),
        reference_asked_by="--reference" if document.reference_release else "the matrix",
    )
    return plan, {block.label: block for block in included} | blocks


def _with_isolation(matrix: MatrixFile, isolation: str) -> MatrixFile:
    blocks = {
        label: block and block.model_copy(update={"isolation": isolation})
        for label, block in matrix.frameworks.items()
    }
    return matrix.model_copy(update={"isolation": isolation, "frameworks": blocks})


class _AlwaysFresh:
    """A release source that always asks the index, for selectors that say `latest`.

    A stored listing may hold every pinned version and still lack the latest release.
    """

    def __init__(self, source: ReleaseSource) -> None:
        self._source = source

    def releases(self, package: str, indexes: Indexes, holding: str | None = None) -> list[Release]:
        return self._source.releases(package, indexes)


def _statuses(typed: Sequence[str], where: Location) -> tuple[Status, ...]:
    choices = {str(status): status for status in STATUSES if status != "pass"}
    for text in typed:
        if text.lower() not in choices:
            raise BadInput(f"'{text}' is not a kind of failure", suggest(text, choices), where)
    return tuple(choices[text.lower()] for text in typed)


def _block_to_include(
    entry: Selector, blocks: Mapping[str, Block], matrix: MatrixFile, document: Document, indexes: Indexes
) -> Block:
    """Return the block that an `include` entry refers to. A framework without a block gets a default one."""
    labels, frameworks = entry.values.get("block", blocks), entry.values.get("framework")
    found = [
        blocks[label] for label in labels if not frameworks or blocks[label].framework.name in frameworks
    ]
    if not found and frameworks and len(frameworks) == 1 and "block" not in entry.values:
        return read_block(frameworks[0], matrix, document, indexes)
    if len(found) > 1 and frameworks:
        found = [block for block in found if block.label in frameworks] or found
    if len(found) != 1:
        raise BadInput("this entry does not pick one block", f"Give `block`. {suggest('', blocks)}")
    return found[0]


def _chosen(cells: Sequence[Cell], wanted: Selector, document: Document) -> tuple[Cell, ...]:
    if not cells:
        raise BadInput("`exclude` leaves no cell", "Narrow it.", document.locate("exclude"))
    chosen = tuple(filter(wanted.matches, cells))
    if not chosen:
        raise BadInput("no cell matches", "`--dry-run` without `--only` lists the cells.", Location("--only"))
    return chosen


def _cell_in_release(case: CaseSpec, block: Block, version: str, source: ReleaseSource) -> Cell:
    """Return the cell that `--reference` stands for. It is on the CPU, unless the block leaves that out."""
    device = "cpu" if "cpu" in block.devices else block.devices[0]
    with placing(Location("--reference")):
        found = resolve(block, version, device, source)[-1]
    return cell_of(case, block, version, device, found, next(iter(block.configs)))


def _reference_cell(case: str, selector: Selector, cells: Sequence[Cell], where: Location) -> Cell:
    matching = [cell for cell in cells if cell.case == case and selector.matches(cell)]
    if len(matching) != 1:
        listing = ", ".join(cell.id for cell in matching[:6])
        hint = f"Add keys to pick one of: {listing}." if matching else "Add that cell with `include`."
        raise BadInput(
            f"`reference` matches {len(matching)} cells of '{case}', and must match one", hint, where
        )
    return matching[0]
