"""The sentences and the table that describe a bisection."""

import pytest

from harness.domain.investigation import Bisection
from harness.report.bisection import sentences, strip

SERIES = {**dict.fromkeys(("case", "block", "framework", "package", "device", "config"), "x"), "settings": {}}


@pytest.mark.parametrize(
    ("status", "was", "now", "change", "rows"),
    [
        (
            "error",
            "at load",
            "at infer",
            "a failure at load to a failure at infer",
            ["error at load", "error at infer"],
        ),
        ("mismatch", "wrong values", "nan", "wrong values to nan", ["mismatch", "mismatch: nan"]),
    ],
)
def test_a_symptom_is_worded_according_to_its_status(status, was, now, change, rows):
    found = Bisection(
        series=SERIES,
        probed={"1": status, "2": status},
        transitions=[],
        symptom_changes=[{"before": "1", "after": "2", "was": was, "now": now}],
        answered=True,
        releases=[
            {"version": "1", "status": status, "symptom": was},
            {"version": "2", "status": status, "symptom": now},
        ],
        reference="given",
        run="folder",
    )
    assert sentences(found)[0] == (
        "It already fails in 1, the oldest release that could be judged, "
        "and still fails in 2, the newest release that could be judged."
    )
    assert sentences(found)[-1] == f"The symptom changes in 2, from {change}."
    assert [row[2] for row in strip(found)] == rows
