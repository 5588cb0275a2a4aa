"""Renders a run as JUnit XML, for the test view of a CI system."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.domain.changes import Change, Diff
from harness.domain.results import CellResult, Run
from harness.report.changes import change_sentence
from harness.report.findings import MESSAGE_LIMIT, tally
from harness.report.rerun import run_command, selections
from harness.report.run_formats import RenderOptions
from harness.report.text import one_line, printable, sentence, shortened

COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(run: Run, options: RenderOptions) -> Iterator[str]:
    """Yield the report for `--format junit`."""
    yield junit_xml(run)


def junit_xml(run: Run, diff: Diff | None = None) -> str:
    """Return a suite for each block and a test for each cell.

    A night's `diff` adds a suite of its changes. Then, like the night itself, only its regressions fail.
    """
    unexpected, command = {cell.id for cell in run.unexpected}, run_command(run.header)
    if diff is not None:
        unexpected &= {each.id for each in diff.regressions} | {c.id for c in run.cells if c.internal_error}
    blocks: dict[str, list[Element]] = defaultdict(list)
    for cell, selection in zip(run.cells, selections(run), strict=True):
        blocks[cell.block].append(_cell_test(cell, cell.id in unexpected, " ".join([command, *selection])))
    suites = [_suite(block, tests, run) for block, tests in blocks.items()]
    if run.header.finished is None or (run.nothing_judged and diff is None):
        suites.append(_suite("infermatrix.run", [_no_verdict_test(run)], run))
    if diff is not None:
        tests = list(map(_change_test, diff.changes)) or [_test("infermatrix.changes", "nothing changed")]
        suites.append(_suite("infermatrix.changes", tests, run))
    totals = {
        key: str(sum(int(each.attrib[key]) for each in suites)) for key in ("tests", "failures", "errors")
    }
    root = Element("testsuites", totals, name="infermatrix", time="0")
    root.extend(suites)
    indent(root)
    # ASCII with character references stays correct whatever encoding stdout has.
    body = tostring(root, "unicode").encode("ascii", "xmlcharrefreplace").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}'


def _suite(name: str, tests: Sequence[Element], run: Run) -> Element:
    counts = {key: str(sum(test.find(tag) is not None for test in tests)) for key, tag in COUNTED.items()}
    suite = Element("testsuite", {"name": one_line(name), "tests": str(len(tests)), **counts}, time="0")
    # JUnit's timestamp has no zone. Ours is UTC.
    suite.set("timestamp", one_line(run.header.started)[: len("2000-01-01T00:00:00")])
    suite.set("hostname", one_line(run.header.host.name))
    suite.extend(tests)
    return suite


def _test(group: str, name: str) -> Element:
    return Element("testcase", classname=one_line(group), name=printable(name), time="0")


def _fail(test: Element, tag: str, kind: str, message: str, details: Sequence[str | None]) -> None:
    problem = SubElement(test, tag, type=kind, message=shortened(message, MESSAGE_LIMIT))
    problem.text = printable("\n".join(filter(None, details)))


def _cell_test(cell: CellResult, is_unexpected: bool, command: str) -> Element:
    test = _test(f"{cell.block}.{cell.case}", cell.id)
    verdict = f"{cell.status}: {cell.message}" if cell.message else cell.status
    if is_unexpected:
        outputs = [
            f"{each.name}: {each.detail or each.status}" for each in cell.outputs if each.status != "pass"
        ]
        where = cell.hardware and f"On {cell.hardware}"
        _fail(test, "failure", cell.status, verdict, [verdict, *outputs, where, f"Run it again: {command}"])
    elif cell.status != "pass":
        known = f"Known: {sentence(cell.known_reason or 'no reason given')} " if cell.known else ""
        SubElement(test, "skipped", message=one_line(known + shortened(verdict, MESSAGE_LIMIT)))
    return test


def _no_verdict_test(run: Run) -> Element:
    """Return an error for a run that is unfinished or judged nothing, which would otherwise look green."""
    is_unfinished = run.header.finished is None
    test = _test("infermatrix.run", "the run finished" if is_unfinished else "a cell was judged")
    _fail(test, "error", "unfinished" if is_unfinished else "nothing judged", tally(run), [tally(run)])
    return test


def _change_test(change: Change) -> Element:
    test = _test("infermatrix.changes", f"{change.kind}: {change.id or change.old_id}")
    words = change_sentence(change)
    if change.regression:
        differences = [
            f"{each.what}: {each.old or 'none'} -> {each.new or 'none'}" for each in change.differences
        ]
        _fail(test, "failure", change.kind, words, [words, *differences])
    else:
        SubElement(test, "system-out").text = printable(words)
    return test
