"""Choosing the newest run of a results folder."""

import shutil

import pytest
from project import ROOT

from harness.store.history import newest_whole
from harness.store.reader import UnknownSchema


def test_a_damaged_run_is_skipped_and_one_with_a_newer_schema_is_not(tmp_path):
    older, newer = (shutil.copytree(ROOT / "tests/stored_runs/schema-1", tmp_path / name) for name in "ab")
    (newer / "run.json").write_text("{")
    warnings = []
    assert newest_whole(None, tmp_path, warnings.append).folder == str(older)
    assert len(warnings) == 1 and str(newer) in warnings[0]
    (newer / "run.json").write_text('{"schema": 2}')
    with pytest.raises(UnknownSchema):
        newest_whole(None, tmp_path, pytest.fail)
