"""JUnit XML, and the size limit on Markdown."""

from xml.etree import ElementTree

import pytest
from made_up_runs import made_cell, made_change, made_run

from harness.domain.changes import Diff, Difference
from harness.domain.status import STATUSES
from harness.report.findings import tally
from harness.report.junit import junit_xml
from harness.report.limits import within_limit
from harness.report.pages import markdown_page

CASES = {"net": {"model": "net.onnx", "hashes": {}, "inputs": []}}


def parsed(run, diff=None):
    root = ElementTree.fromstring(junit_xml(run, diff).encode("ascii"))
    for group in (root, *root):
        for key, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
            assert int(group.get(key)) == len(list(group.iter(tag)))
    assert all(int(suite.get("skipped")) == len(list(suite.iter("skipped"))) for suite in root)
    return root


def having(root, tag):
    return {test.get("name"): test.find(tag) for test in root.iterfind(f".//testcase[{tag}]")}


@pytest.mark.parametrize("strict", [False, True])
def test_junit_fails_exactly_the_unexpected_cells_and_says_why_it_skips(strict):
    cells = [made_cell(f"1.{n}", status, message=f"why {n}") for n, status in enumerate(STATUSES)]
    known = made_cell("2.0", "crash", known=True, known_reason="upstream bug")
    run = made_run([*cells, known], strict=strict)
    root = parsed(run)
    failures, skips = having(root, "failure"), having(root, "skipped")
    assert list(failures) == [cell.id for cell in run.unexpected] and len(failures) == (9 if strict else 6)
    assert len(skips) == (1 if strict else 4) and not having(root, "error")
    assert "upstream bug" in skips[known.id].get("message")
    for cell in cells[1:]:
        assert {**failures, **skips}[cell.id].get("message") == f"{cell.status}: {cell.message}"
    assert "--only version=1.1 " in failures[cells[1].id].text


@pytest.mark.parametrize(
    ("run", "kind"),
    [
        (made_run([made_cell()], finished=None), "unfinished"),
        (made_run([made_cell(status="unavailable")]), "nothing judged"),
        (made_run([]), "nothing judged"),
    ],
)
def test_junit_is_not_green_without_a_verdict(run, kind):
    assert [error.get("type") for error in parsed(run).iter("error")] == [kind]


def test_junit_fails_the_regressions_among_the_changes():
    lost, mended = made_cell("1.0", "unsupported"), made_cell("1.1")
    numpy = Difference(what="numpy", old="1.26", new="2.0")
    changes = [made_change(lost, "broke", regression=True, differences=[numpy]), made_change(mended, "fixed")]
    root = parsed(made_run([lost, mended]), Diff(old="a", new="b", changes=changes))
    assert root.find("testsuite[@name='infermatrix.changes']").get("tests") == "2"
    ((name, failure),) = having(root, "failure").items()
    assert name == f"broke: {lost.id}" and "numpy: 1.26 -> 2.0" in failure.text
    assert not having(parsed(made_run([mended]), Diff(old="a", new="b", changes=[])), "failure")


def test_junit_is_well_formed_whatever_the_text():
    text = "]]></failure><a b='\"&amp; é \x1b[31mred\x00\x0b\ud800\ufffe\uffff end"
    fields = dict.fromkeys(("case", "block", "message", "hardware", "known_reason"), text)
    cells = [made_cell(v, "error", known=v == "2").model_copy(update=fields) for v in "12"]
    change = made_change(made_cell(), "broke", regression=True).model_copy(update={"id": text})
    regressions = [change, made_change(cells[0], "broke", regression=True)]
    root = parsed(made_run(cells), Diff(old="a", new="b", changes=regressions))
    assert "]]></failure><a b='\"&amp; é red" in having(root, "failure")[cells[0].id].text
    assert root.find(".//a") is None and len(having(root, "failure")) == 3


@pytest.fixture(scope="module")
def long_report():
    cells = [made_cell(f"1.{n}", block=f"blöck-{block}") for block in range(4) for n in range(20)]
    run = made_run([*cells, made_cell("2.0", "mismatch", message="wrong")], cases=CASES)
    return run, markdown_page(run)


def rows_in(markdown):
    return sum(line.startswith(("| 1.", "| 2.")) for line in markdown.splitlines())


def test_markdown_is_cut_between_rows_and_keeps_its_end(long_report):
    run, whole = long_report
    for limit in range(400, len(whole.encode()), 13):
        cut = within_limit(whole, limit)
        assert limit - 300 < len(cut.encode()) <= limit
        (notice,) = set(cut.splitlines()) - set(whole.splitlines())
        assert f" {len(run.cells) - rows_in(cut)} table rows" in notice
        before, _, after = cut.partition(notice)
        assert whole.startswith(before.rstrip()) and whole.endswith(after)
        assert tally(run) in after and "net is wrong" in after
        assert not before or before.rstrip().splitlines()[-1].startswith("| 1.")


def test_markdown_that_fits_is_untouched_and_no_limit_is_passed(long_report):
    _, whole = long_report
    assert within_limit(whole, len(whole.encode())) == whole
    assert all(len(within_limit(whole, limit).encode()) <= limit for limit in range(0, 400, 7))
    huge = within_limit("### Changes\n\n" + "- é broke\n" * 200_000 + "\nThe tally.")
    assert 900_000 < len(huge.encode()) < 1 << 20 and huge.endswith("\n\nThe tally.")


def test_a_code_block_is_never_left_open():
    assert "```" not in within_limit("Start.\n\n```\n" + "line\n\n" * 100 + "```\n\n" + "End.", 300)
