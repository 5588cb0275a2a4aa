"""`diff` on real releases."""

import pytest
from project import smoke_case
from virtual_clock import clocked


def test_a_change_of_speed_counts_only_if_it_shows_side_by_side(project):
    def night(numpy, milliseconds):
        block = {
            "versions": "1.21.0",
            "requirements": f"numpy=={numpy}",
            "configs": clocked(project, milliseconds),
        }
        project.matrix({"c": smoke_case()}, {"onnxruntime": block})
        assert project.run(timing=True).code == 0

    night("1.26.4", "1")
    night("2.0.2", "3")
    by_night = project.command("diff", "--format", "json", "--time-budget", 600)
    assert (by_night.json["changes"], by_night.code) == ([], 0)
    clocked(project, "3 if numpy.__version__ > '2' else 1")
    finished = project.command("diff", "--format", "json", "--time-budget", 600)
    (change,) = finished.json["changes"]
    assert (change["kind"], change["speed"]["ratio"], finished.code) == ("slower", pytest.approx(3), 1)
    assert change["differences"] == [{"what": "package numpy", "old": "1.26.4", "new": "2.0.2"}]
