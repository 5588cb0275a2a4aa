"""Converts cell results to a pandas DataFrame."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from harness.domain.results import CellResult
from harness.report.formats import CELL_COLUMNS, cell_row

if TYPE_CHECKING:
    import pandas as pd


def to_dataframe(cells: Iterable[CellResult]) -> pd.DataFrame:
    """Return one row for each cell, with the columns of `--format csv`.

    Text is kept exactly as it is, without the escaping that the CSV needs for spreadsheets.
    """
    # Importing pandas takes longer than reporting a small run does.
    import pandas as pd

    return pd.DataFrame([cell_row(cell) for cell in cells], columns=list(CELL_COLUMNS)).astype(CELL_COLUMNS)
