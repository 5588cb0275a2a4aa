"""The elementwise comparison of one output, with its symptoms and default tolerances."""

import numpy as np
import pytest

from harness.domain.plan import UserTolerance
from harness.domain.results import Observation
from harness.judge.output import judge_output
from harness.judge.tolerance import Context

RANDOM = np.random.RandomState(0)
X = RANDOM.standard_normal((4, 6, 50)).astype("f4")
NOISE = RANDOM.standard_normal(X.shape).astype("f4")


def judge(actual, expected, api=None, **context):
    return judge_output(
        "y", np.asarray(actual), np.asarray(expected), Context(**context), api or Observation()
    )


def changed(tensor, where, value):
    copy = tensor.copy()
    copy[where] = value
    return copy


@pytest.mark.parametrize(
    ("actual", "symptoms", "region"),
    [
        (np.zeros_like(X), ["all-zeros"], None),
        (np.full_like(X, 0.0542), ["constant"], None),
        (np.full_like(X, np.nan), ["nan"], None),
        (changed(X, (1, 2, 3), np.nan), ["nan", "region"], "[1, 2, 3]"),
        (changed(X, np.s_[:, 4:], -np.inf), ["inf", "region"], "[:, 4:6, :]"),
        (changed(X, np.s_[2, :, 10:20], 9), ["region"], "[2, :, 10:20]"),
        (changed(X + 1, np.s_[:, 1:5, 1:49], X[:, 1:5, 1:49]), ["region"], "all but [:, 1:5, 1:49]"),
        (X + (NOISE > 1), ["values"], None),
        (X - 1, ["values"], None),
        (X.reshape(6, 4, 50), ["shape"], None),
        (X[None], ["shape"], None),
        (X.astype("f8"), ["dtype"], None),
    ],
)
def test_symptoms(actual, symptoms, region):
    result = judge(actual, X)
    assert (result.status, result.symptoms, result.region) == ("mismatch", symptoms, region)


@pytest.mark.parametrize(
    ("actual", "expected", "status"),
    [
        (np.zeros((3, 0), "f4"), np.zeros((3, 0), "f4"), "pass"),
        (np.zeros((0, 3), "f4"), np.zeros((3, 0), "f4"), "mismatch"),
        (np.float32(2), np.float32(2), "pass"),
        (np.float32(2.1), np.float32(2), "mismatch"),
        (np.float32([2]), np.float32(2), "mismatch"),
        (np.int64(3), np.int64(4), "mismatch"),
        (np.int64([2**60 + 1]), np.int64([2**60]), "mismatch"),
        ([True, False], [True, True], "mismatch"),
        (["a", "bb"], np.array(["a", "bb"], "U9"), "pass"),
        (["a", "b"], ["a", "c"], "mismatch"),
        ([np.nan, np.inf, -np.inf, -0.0], [np.nan, np.inf, -np.inf, 0.0], "pass"),
        ([np.inf], [-np.inf], "mismatch"),
        ([1.0], [np.nan], "mismatch"),
        ([1.7e308], [-1.7e308], "mismatch"),
        ([1 + 1j], [1 - 1j], "mismatch"),
    ],
)
def test_edges(actual, expected, status):
    assert judge(actual, expected).status == status


def test_a_healthy_detector_passes_where_a_fixed_allclose_raises_an_alarm():
    logits = changed(X * 10, (0, 0, 0), 0.05)
    healthy = changed(logits + NOISE * 1e-5, (0, 0, 0), 0.05 + 2.3e-3)
    assert not np.allclose(healthy, logits, rtol=1e-3, atol=1e-4)
    assert judge(healthy, logits).status == "pass"


@pytest.mark.parametrize("huge", [(0, 0, 0), np.s_[:, :, 10:]])
def test_huge_values_do_not_hide_errors_in_the_rest(huge):
    expected = X.copy()
    expected[huge] -= 1e6
    assert judge(changed(expected, (1, 1, 1), expected[1, 1, 1] + 0.05), expected).region == "[1, 1, 1]"


@pytest.mark.parametrize(
    ("error", "passes_at"),
    [
        (1e-6, ["f32", "tf32", "f16", "bf16"]),
        (4e-4, ["tf32", "f16", "bf16"]),
        (5e-3, ["bf16"]),
        (1e-1, []),
    ],
)
def test_the_tolerance_follows_the_precision_that_ran(error, passes_at):
    statuses = {
        each: judge(X + NOISE * error, X, precision=each).status for each in ("f32", "tf32", "f16", "bf16")
    }
    assert [precision for precision, status in statuses.items() if status == "pass"] == passes_at


@pytest.mark.parametrize(("precision", "nodes", "error"), [("f32", 1, 0.03), ("f16", 400, 0.3)])
def test_a_column_of_scores_is_not_judged_at_the_scale_of_the_boxes(precision, nodes, error):
    detections = (RANDOM.random_sample((300, 6)) * [640, 640, 640, 640, 1, 80]).astype("f4")
    wrong = changed(detections, np.s_[:, 4], detections[:, 4] + error)
    assert judge(wrong, detections, precision=precision, node_count=nodes).region == "[:, 4]"


def test_a_deep_graph_at_low_precision_admits_doubt_but_not_zeros_or_garbage():
    deep = {"precision": "bf16", "node_count": 1500}
    assert judge(X + NOISE * 0.02, X, **deep).status == "pass"
    assert judge(X + NOISE * 0.1, X, **deep).status == "unjudged"
    assert judge(X * 1.1, X, **deep).detail.startswith("is scaled by 1.1")
    assert judge(changed(X, np.s_[0, 0], 0), X, **deep).status == "mismatch"
    assert judge(X + NOISE, X, **deep).status == "mismatch"


def test_what_is_left_of_a_cancellation_is_not_called_wrong():
    assert judge(NOISE * 1e-8, np.zeros_like(X)).status == "pass"
    assert judge(NOISE * 1e-8, X * 1e-8).status == "unjudged"
    assert judge(NOISE * 1e-8, X * 1e-8, input_scale=1e-8).status == "mismatch"


def test_the_users_tolerance_is_taken_to_the_letter():
    off = changed(X, (0, 0, 0), X[0, 0, 0] + 1e-5)
    assert judge(off, X, user=UserTolerance(0, 5e-6)).status == "mismatch"
    assert judge(X + 0.4, X, user=UserTolerance(atol=0.5)).status == "pass"


def test_an_api_that_pads_and_widens_is_not_blamed_for_that_alone():
    old_opencv = Observation(min_rank=2, keeps_dtypes=False)
    labels = np.int64([1, 2, 3, 4])
    assert judge(labels.astype("f4")[:, None], labels, old_opencv).status == "pass"
    assert judge(labels.astype("f4")[None] + 0.5, labels, old_opencv).status == "mismatch"
    assert judge(labels.reshape(2, 2), labels, old_opencv).symptoms == ["shape"]
    assert judge(labels[None], labels[:, None], old_opencv).symptoms == ["shape"]
