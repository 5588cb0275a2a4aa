"""A release that loses support for a model is a regression."""

from harness.domain.results import CellResult
from harness.judge.support import lost_support


def test_losing_an_operator_is_an_error_and_losing_a_flag_is_not():
    def cell(version, status, lack=None, config="default"):
        names = dict.fromkeys(("case", "block", "framework", "package", "requested", "device", "host"), "x")
        facts = {"status": status, "lack": lack, "runs": int(lack is None)}
        return CellResult(id=version + config, version=version, config=config, **names, **facts)

    cells = [
        cell("1.10", "unsupported", "operator"),
        cell("1.2", "unsupported", "operator"),
        cell("1.9", "pass"),
        cell("1.11", "unsupported", "flag"),
        cell("1.12", "unsupported", "format", config="other"),
    ]
    assert [(each.version, each.status) for each in lost_support(cells)] == [("1.10", "error")]
