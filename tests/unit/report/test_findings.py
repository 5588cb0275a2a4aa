"""What a run says about how much it checked, and about whose fault a failure is."""

import json
from xml.etree import ElementTree

import pytest
from made_up_runs import made_cell, made_run

import infermatrix
from harness.cli import main
from harness.domain.changes import Diff
from harness.nightly.comparing import change_for
from harness.report.changes import change_sentence
from harness.report.findings import findings
from harness.report.junit import junit_xml
from harness.report.pages import markdown_page, terminal_page
from harness.report.text import shortened


def cells(statuses):
    return [made_cell(f"1.{minor}", status) for minor, status in enumerate(statuses.split())]


@pytest.mark.parametrize(
    ("statuses", "ending"),
    [
        ("pass pass", "2 pass. Nothing failed."),
        ("pass unjudged unjudged unsupported", "No checked cell failed. 3 of 4 cells were not checked."),
        ("error unavailable", "1 unexpected failure. 1 of 2 cells was not checked."),
        ("unjudged unavailable", "No cell could be judged."),
    ],
)
def test_the_last_line_says_how_much_went_unchecked(statuses, ending):
    run = made_run(cells(statuses))
    for page in (terminal_page(run, False), markdown_page(run)):
        assert page.splitlines()[-1].endswith(ending)


def test_an_internal_error_fails_the_run_and_is_owned_up_to():
    broken = made_cell("1.1", "unavailable", internal_error=True, known=True, message="KeyError: 'y'\nTrace")
    run = made_run([made_cell("1.0"), broken])
    page = terminal_page(run, False)
    assert run.exit_status == 1 and "infermatrix itself failed in 1 cell." in page.splitlines()[-1]
    assert "not in any release" in findings(run)[0] and "KeyError: 'y'" in findings(run)[0]
    assert ElementTree.fromstring(junit_xml(run, Diff(old="a", new="b", changes=[]))).get("failures") == "1"


def test_a_doubtful_expectation_blames_no_release():
    doubted = [made_cell(each, "mismatch", doubt="two runtimes agree", message="'y' is off") for each in "12"]
    (sentence,) = findings(made_run(doubted))
    assert "two runtimes agree" in sentence and "'y' is off" in sentence and "is wrong in" not in sentence


def test_fail_on_refuses_only_the_statuses_that_it_names(toy, capsys):
    toy.matrix("1.4")
    matrix = json.loads((toy.folder / "matrix.yaml").read_text())
    matrix["frameworks"]["gone"] = {"framework": "toy", "interpreter": "/no/such/python"}
    (toy.folder / "matrix.yaml").write_text(json.dumps(matrix))
    assert infermatrix.run(timing=False, fail_on=["unjudged", "unsupported"]).ok
    assert main(["run", "--no-timing", "--resume", "--fail-on", "unjudged, Unavailable"]) == 1
    assert main(["report"]) == 1 and infermatrix.load_run().fail_on == ["unavailable", "unjudged"]
    capsys.readouterr()
    assert main(["run", "--fail-on", "unjuged"]) == 2 and "Did you mean 'unjudged'" in capsys.readouterr().err


def test_a_nights_junit_fails_only_what_fails_the_night():
    old, broken = made_cell("1.0", "error"), made_cell("1.1", "crash")
    diff = Diff(old="a", new="b", changes=[change_for("broke", broken, None, regression=True)])
    suite = ElementTree.fromstring(junit_xml(made_run([old, broken]), diff)).find("testsuite")
    assert {test.get("name"): test[0].tag for test in suite} == {old.id: "skipped", broken.id: "failure"}
    outage = junit_xml(made_run(cells("unavailable")), Diff(old="a", new="b", changes=[]))
    assert ElementTree.fromstring(outage).get("errors") == "0"


def test_a_change_keeps_the_cause_at_the_end_of_an_error():
    message = "RuntimeError: Exception from src/core.cpp:104:\n" * 30 + "Eltwise shapes do not match\n"
    change = change_for("broke", made_cell("1.1", "error", message=message), made_cell("1.0"))
    assert "Eltwise shapes do not match" in change_sentence(change)


@pytest.mark.parametrize("limit", range(30, 40))
def test_a_message_is_shortened_between_words(limit):
    text = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda"
    assert set(shortened(text, limit).split()) <= {*text.split(), "..."}
