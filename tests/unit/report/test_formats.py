"""The table of run formats, and the DataFrame."""

import csv
import subprocess
import sys

import pytest
from made_up_runs import made_cell, made_run

from harness.report.dataframe import to_dataframe
from harness.report.formats import render_run
from harness.report.run_formats import RUN_FORMATS

TIMED = made_cell(case="=1+1", threads=2, latency={"median_ms": 1.5, "p90_ms": 2, "samples": 9})
CELLS = [TIMED, made_cell("1.20", "mismatch", symptoms=["nan", "region"], message="two\nlines")]


@pytest.mark.parametrize("name", RUN_FORMATS)
def test_every_format_has_a_renderer(name):
    assert "mismatch" in "".join(render_run(made_run(CELLS), name, colour=False))


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("run_formats", {"pydantic", "numpy"}), ("pages", {"pandas"}), ("dataframe", {"pandas"})],
)
def test_importing_a_report_module_loads_nothing_heavy(module, heavy):
    code = f"import sys, harness.report.{module}; print(*sys.modules)"
    assert heavy.isdisjoint(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_the_dataframe_has_the_columns_of_the_csv_with_types_and_unescaped_text():
    frame = to_dataframe(iter(CELLS))
    assert list(frame) == next(csv.reader(render_run(made_run(CELLS), "csv", colour=False)))
    assert list(frame.loc[0, ["case", "threads", "median_ms", "known"]]) == ["=1+1", 2, 1.5, False]
    assert list(frame.loc[1, ["version", "symptoms", "message"]]) == ["1.20", "nan region", "two\nlines"]
    assert frame.loc[1, ["threads", "median_ms"]].isna().all()
    empty = to_dataframe([])
    assert empty.empty and empty.dtypes.equals(frame.dtypes)
