"""What a vote settles, what it leaves open, and what its description says."""

import numpy as np
import pytest
from graphs import unary

from harness.cases.prepare import prepare_case
from harness.domain.job import Outcome
from harness.domain.plan import CaseSpec
from harness.domain.results import Failure
from harness.judge.vote import Vote, count_releases, count_votes, vote_from

RIGHT = np.linspace(-1, 1, 16, dtype="f4").reshape(2, 8)


@pytest.fixture
def case(tmp_path):
    return prepare_case(CaseSpec("m", unary(tmp_path / "m.onnx")), tmp_path / "case", tmp_path)


@pytest.fixture
def vote(tmp_path):
    def cast(voter, values):
        np.save(path := tmp_path / f"{voter}.npy", values)
        return Vote(voter, {"y": path}, framework=voter.split()[0])

    return cast


def test_the_outvoted_runtime_is_named_and_only_the_agreeing_one_is_kept(case, vote):
    odd, first, second = vote("odd", -RIGHT), vote("a", RIGHT), vote("b", RIGHT)
    reference = count_votes([odd, first, second], ["y"], case)
    assert reference.description == "voted: a and b agree; odd disagrees on y"
    assert (reference.outputs, reference.independent_outputs) == (first.outputs, (second.outputs,))


def test_two_runtimes_that_differ_give_no_reference(case, vote):
    reference = count_votes([vote("a", RIGHT), vote("b", -RIGHT)], ["y"], case)
    assert not reference.outputs and "a and b differ" in reference.description


def test_two_releases_give_a_reference_only_if_they_agree(case, vote):
    newest, others = vote("a 2", RIGHT), [Vote("b", abstention="failed at load")]
    reference = count_releases([newest, vote("a 1", RIGHT)], others, ["y"], case)
    assert (reference.outputs, reference.sole_sources) == (newest.outputs, {"y": "a"})
    assert "checked only against a 1" in reference.description and "b failed" in reference.description
    reference = count_releases([newest, vote("a 1", -RIGHT)], others, ["y"], case)
    assert not reference.outputs and "a 2 and a 1 differ on y" in reference.description


def test_a_long_refusal_is_cut_between_words_and_comes_with_the_whole_hint(case, tmp_path):
    failure = Failure(kind="exception", stage="infer", message="misshapen " * 99 + "the height must be 48")
    refusal = vote_from("a", Outcome(tmp_path, "", failure), case)
    assert set(refusal.abstention.split()[3:-5]) == {"...", "misshapen"}
    description = count_votes([refusal], ["y"], case).description
    assert "give `inputs` or `shapes`" in description and "the height must be 48" in description
