"""What counts as a change between two runs."""

from contextlib import closing

import pytest
from made_up_runs import HOST, made_cell, made_run

from harness.domain.results import CaseInfo, EnvironmentInfo, Gpu, Latency
from harness.nightly.comparing import compare_runs
from harness.nightly.history import History
from harness.nightly.speeds import with_speeds
from harness.report.diffs import render_diff
from harness.store.writer import RunWriter

CASES = {"net": CaseInfo(model="m.onnx", hashes={"model": "a"}, inputs=[])}


def cells(text, **fields):
    """As in `1.0:pass 1.1:mismatch`."""
    return [made_cell(*word.split(":"), runs=1, **fields) for word in text.split()]


def changes(old, new, past=None):
    diff = compare_runs(made_run(old), made_run(new), past or History()).diff
    return [(each.kind, each.old_version, each.version, each.regression) for each in diff.changes]


def stored(night, folder):
    with closing(RunWriter(folder, made_run(night).header)) as writer:
        for cell in night:
            writer.add(cell, {})
    return History([folder])


def environment(**packages):
    return EnvironmentInfo(kind="venv", python="3.11", packages=packages, framework_build="1.0")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("1.0:pass 1.1:error", "1.0:pass 1.1:error", []),
        ("1.0:pass", "1.0:mismatch", [("broke", "1.0", "1.0", True)]),
        ("1.0:pass", "1.0:unsupported", [("broke", "1.0", "1.0", True)]),
        ("1.0:unjudged", "1.0:crash", [("broke", "1.0", "1.0", True)]),
        ("1.0:error", "1.0:pass", [("fixed", "1.0", "1.0", False)]),
        ("1.0:error", "1.0:crash", [("changed", "1.0", "1.0", False)]),
        ("1.0:pass", "1.0:unavailable", [("changed", "1.0", "1.0", False)]),
        ("1.0:mismatch", "1.0:unjudged", [("changed", "1.0", "1.0", False)]),
        ("1.0:unavailable", "1.0:mismatch", [("changed", "1.0", "1.0", False)]),
        ("1.0:pass", "1.0:flaky", [("changed", "1.0", "1.0", False)]),
        ("1.0:pass", "1.0:timeout", [("changed", "1.0", "1.0", False)]),
        ("1.0:flaky", "1.0:pass", []),
        ("1.0:flaky", "1.0:crash", [("changed", "1.0", "1.0", False)]),
        ("1.0:pass", "1.1:error", [("broke", "1.0", "1.1", True)]),
        ("1.9:pass", "1.9:pass 1.10:pass", [("new", "1.9", "1.10", False)]),
        (
            "1.9:pass",
            "1.9:pass 1.10:error 1.11:error",
            [("broke", "1.9", "1.10", True), ("new", "1.10", "1.11", False)],
        ),
        ("1.0:error", "1.0:error 1.1:pass", [("fixed", "1.0", "1.1", False)]),
        ("1.0:pass 1.1:unavailable", "1.0:pass 1.1:unavailable 1.2:crash", [("broke", "1.0", "1.2", True)]),
        ("1.0:pass 1.1:pass", "1.1:pass", [("gone", "1.0", "1.0", False)]),
        ("", "1.0:pass 1.1:error", [("new", None, "1.0", False), ("new", None, "1.1", False)]),
    ],
)
def test_each_kind_of_change(old, new, expected):
    assert changes(cells(old), cells(new)) == expected


@pytest.mark.parametrize(("old", "new"), [("1.0", "1.1"), ("1.1", "1.0")])
def test_latest_is_followed_wherever_it_moves(old, new):
    found = changes(cells(f"{old}:pass", requested="latest"), cells(f"{new}:error", requested="latest"))
    assert found == [("broke", old, new, True)]


def test_a_known_failure_is_a_change_and_no_regression():
    assert changes(cells("1.0:pass"), cells("1.0:error", known=True)) == [("broke", "1.0", "1.0", False)]


def test_a_device_that_has_gone_is_a_regression_once_and_a_missing_wheel_never():
    there, gone = cells("1.0:pass", device="cuda"), cells("1.0:unavailable", device="cuda", stage="device")
    assert changes(there, gone) == [("gone", "1.0", "1.0", True)]
    assert changes(gone, gone) == []
    assert changes(there, cells("1.0:unavailable", device="cuda", stage="environment"))[0][3] is False


@pytest.mark.parametrize(
    ("nights", "expected"),
    [
        (["1.0:pass", "1.0:unavailable", "1.1:mismatch"], [("broke", "1.0", "1.1", True)]),
        (["1.0:pass", "1.0:timeout", "1.1:mismatch"], [("broke", "1.0", "1.1", True)]),
        (["1.0:pass", "1.0:flaky", "1.1:mismatch"], [("broke", "1.0", "1.1", True)]),
        (["1.0:pass", "1.0:timeout", "1.0:pass"], []),
        (["1.0:flaky", "1.0:pass", "1.0:mismatch"], []),
        (["1.0:flaky", "1.0:pass", "1.1:flaky"], [("changed", "1.0", "1.1", False)]),
        (["1.0:pass 1.1:error", "1.0:pass", "1.0:pass 1.1:error"], []),
        (["1.0:pass 1.1:pass", "1.1:pass", "1.0:error 1.1:pass"], [("broke", "1.0", "1.0", True)]),
    ],
)
def test_one_odd_night_neither_hides_a_regression_nor_invents_one(tmp_path, nights, expected):
    assert changes(cells(nights[1]), cells(nights[2]), stored(cells(nights[0]), tmp_path)) == expected


def test_a_device_that_went_during_an_outage_is_still_told(tmp_path):
    outage, gone = (cells("1.0:unavailable", device="cuda", stage=each) for each in ("environment", "device"))
    assert changes(outage, gone, stored(cells("1.0:pass", device="cuda"), tmp_path)) == [
        ("gone", "1.0", "1.0", True)
    ]


def test_a_latest_that_will_not_install_is_a_change():
    old, new = cells("1.0:pass", requested="latest"), cells("1.1:unavailable", requested="latest")
    assert changes(old, new) == [("changed", "1.0", "1.1", False)]


def test_machines_side_by_side_are_each_held_against_themselves():
    def night(on_second):
        return cells("1.0:mismatch", machine="a", host="a") + cells(f"1.0:{on_second}", machine="b", host="b")

    assert changes(night("pass"), night("pass")[::-1]) == []
    assert changes(night("pass"), night("mismatch")) == [("broke", "1.0", "1.0", True)]


def test_what_else_differed_is_listed_as_plain_text():
    card = HOST.model_copy(update={"cpu": "Other", "gpus": [Gpu(name="P40", vendor="nvidia", driver="535")]})
    changed = {"net": CASES["net"].model_copy(update={"hashes": {"model": "b"}})}
    old = made_run(cells("1.0:pass", environment=environment(numpy="1")), cases=CASES)
    hostile = "=1+1 \x1b[31m<b>@you</b>"
    new = made_run(
        cells("1.0:error", environment=environment(numpy="2"), message=hostile), cases=changed, host=card
    )
    diff = compare_runs(old, new, History()).diff
    assert {each.what for each in diff.changes[0].differences} == {
        "package numpy",
        "CPU",
        "GPUs",
        "driver",
        "model of net",
    }
    assert "package numpy in onnxruntime 1.0: 1 to 2" in render_diff(diff, "table")
    assert "\x1b" not in render_diff(diff, "table") and ",'=1+1" in render_diff(diff, "csv")
    assert "<b>" not in render_diff(diff, "markdown") and "@you" not in render_diff(diff, "markdown")


def test_timings_of_two_nights_are_no_evidence():
    def night(milliseconds):
        latency = Latency(median_ms=milliseconds, p90_ms=milliseconds, samples=9)
        return made_run(cells("1.0:pass", latency=latency, environment=environment()))

    def never(cell):
        raise AssertionError("there is nothing to run side by side")

    assert with_speeds(compare_runs(night(1), night(9), History()), night(9), never, None).changes == []
