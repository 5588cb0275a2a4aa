"""The text, summary and HTML tables put each cell in the same place."""

from made_up_runs import made_cell, made_run

from harness.report.grid import grids
from harness.report.html.tables import tables
from harness.report.summary import summarise

CELLS = [
    made_cell("1.10.0", "error", device="cuda", stage="load", requested="1.10"),
    made_cell("1.10.1", requested="1.10"),
    made_cell("1.9.0", "mismatch"),
    made_cell("1.9.0", config="plain"),
]


def test_a_row_is_a_version_as_typed_and_the_cpu_comes_first():
    (text,), (html,) = grids(made_run(CELLS), lambda cell: cell.status), tables(made_run(CELLS), ())
    assert text.headers == ["version", "config", "cpu", "cuda"]
    assert text.rows == [
        ["1.9.0", "default", "mismatch", "-"],
        ["1.10.1", "default", "pass", "error at load  (1.10.0)"],
        ["1.9.0", "plain", "pass", "-"],
    ]
    assert [[row.version, row.config] for row in html.rows] == [row[:2] for row in text.rows]
    assert [row.cells for row in html.rows] == [[2, None], [1, 0], [3, None]]


def test_two_releases_under_one_name_are_both_shown():
    run = made_run([made_cell(version, requested="latest", machine="a") for version in ("2.0", "1.0")])
    assert [(row.version, row.cells) for row in tables(run, ())[0].rows] == [("1.0", [1]), ("2.0", [0])]
    assert next(grids(run, lambda cell: cell.status)).rows == [["1.0", "pass"], ["2.0", "pass"]]


def test_the_summary_counts_each_status_in_each_release():
    statuses = {"a": ("pass", "pass"), "b": ("pass", "crash")}
    cells = [
        made_cell(version, status, case=case)
        for case, pair in statuses.items()
        for version, status in zip(("1.9", "1.10"), pair, strict=True)
    ]
    counts = summarise(made_run(cells))[0][0]
    assert counts.headers == ["where", "version", "pass", "crash"]
    assert counts.rows == [["onnxruntime cpu", "1.9", "2", "0"], ["onnxruntime cpu", "1.10", "1", "1"]]
