"""Below f32, an output is held to the noise of healthy runs, whatever the method."""

import numpy as np
import pytest

from harness.domain.probes import Probes
from harness.domain.sources import Comparison
from harness.judge.comparing import compare_output
from harness.judge.metrics import metrics_of
from harness.judge.output import judge_output
from harness.judge.tolerance import Context

RANDOM = np.random.RandomState(1000)
LOGITS = (RANDOM.normal(-85, 3.7, (6, 500))).astype("f4")


def noisy(tensor, size, seed=99):
    return (tensor + size * tensor.std() * np.random.RandomState(seed).randn(*tensor.shape)).astype("f4")


def changed(tensor, where, value):
    copy = tensor.copy()
    copy[where] = value
    return copy


@pytest.fixture
def judge(tmp_path):
    """Judge a tensor at int8, beside the outputs of healthy runs or noise of the given size."""

    def saved(name, tensor):
        np.save(tmp_path / f"{name}.npy", tensor)
        return {"y": tmp_path / f"{name}.npy"}

    def judged(actual, expected=LOGITS, healthy=0.05, **comparison):
        runs = healthy if isinstance(healthy, list) else [noisy(expected, healthy, seed) for seed in range(3)]
        right = saved("expected", expected)
        probes = Probes(right, [saved(position, run) for position, run in enumerate(runs)])
        context = Context("int8", 400, probes=lambda: probes)
        return compare_output("y", saved("actual", actual), right, {"y": Comparison(**comparison)}, context)

    return judged


@pytest.mark.parametrize("method", ["elementwise", "cosine", "top-k"])
def test_healthy_logits_pass_and_a_shuffled_vocabulary_does_not(judge, method):
    assert judge(noisy(LOGITS, 0.06), method=method).status == "pass"
    assert judge(LOGITS[:, RANDOM.permutation(500)], method=method).status == "mismatch"


@pytest.mark.parametrize(
    ("mutate", "words"),
    [
        (lambda y: (y + 85) * 0.9 - 85, "is scaled by 0.899"),
        (lambda y: y + 1.85, "is shifted by 1.8"),
        (lambda y: y[[0, 2, 1, 3, 4, 5]], "has [1 and 2, :] in each other's places"),
        (lambda y: changed(y, np.s_[:, 7], y[:, 7] + 12), "in [:, 7]"),
        (lambda y: noisy(y, 0.3, seed=7), "is further off than healthy runs are"),
    ],
)
def test_an_error_that_rounding_would_not_make_is_named(judge, mutate, words):
    result = judge(mutate(noisy(LOGITS, 0.05)))
    assert result.status == "mismatch"
    assert words in result.detail


def test_a_zeroed_channel_is_found_though_the_whole_error_is_within_the_noise(judge):
    hidden = RANDOM.randn(40, 384).astype("f4")
    result = judge(changed(noisy(hidden, 0.15), np.s_[:, 7], 0), hidden, 0.15)
    assert (result.status, result.region) == ("mismatch", "[:, 7]")


def test_the_same_error_passes_or_fails_by_the_models_own_noise(judge):
    statuses = [judge(noisy(LOGITS, 0.06), healthy=size).status for size in (0.05, 0.02, 0.005)]
    assert statuses == ["pass", "unjudged", "mismatch"]


def test_noise_that_could_hide_garbage_gives_the_figures_and_no_verdict(judge):
    result = judge(noisy(LOGITS, 0.6), healthy=0.6)
    assert result.status == "unjudged"
    assert result.metrics["noise"] == pytest.approx(0.6, rel=0.1)
    assert "measured noise of rounding at int8 is 0.6" in result.detail


def test_offsets_of_rows_and_masked_values_do_not_widen_the_band(judge):
    offsets = LOGITS + np.float32([[0], [50], [-60], [90], [20], [-100]])
    healthy = [
        noisy(LOGITS, 0.05, n) - LOGITS + offsets + RANDOM.randn(6, 1).astype("f4") * 4 for n in range(3)
    ]
    assert judge(offsets[:, ::-1], offsets, healthy).status == "mismatch"
    masked, *healthy = (changed(noisy(LOGITS, 0.05, n), np.s_[:, 300:], -1e9) for n in range(4))
    assert judge(changed(masked, np.s_[:, :300], masked[:, 299::-1]), masked, healthy).status == "mismatch"
    assert judge(changed(masked, (0, 400), -85), masked, healthy).status == "mismatch"


def test_a_limit_that_the_user_gave_is_not_moved_by_the_noise(judge):
    assert judge(noisy(LOGITS, 0.05), rtol=0, atol=0.1).status == "mismatch"
    assert judge(LOGITS[:, ::-1], method="cosine", min=0.99).status == "pass"


def test_labels_pass_only_where_healthy_runs_tip_them(judge):
    labels = np.arange(100)
    healthy = [changed(labels, 3, 4), changed(labels, 9, 0)]
    assert judge(changed(labels, 3, 4), labels, healthy).status == "pass"
    assert judge(changed(labels, 50, 4), labels, healthy).status == "unjudged"
    assert judge(labels[::-1], labels, healthy).status == "mismatch"


def test_a_length_is_in_doubt_only_if_healthy_runs_change_it(judge):
    assert judge(LOGITS[:, :499]).status == "mismatch"
    assert judge(LOGITS[:, :499], healthy=[LOGITS[:, :498]]).status == "unjudged"


def test_masks_get_only_the_leeway_that_healthy_runs_need(judge):
    mask = changed(np.zeros((60, 60), "f4"), np.s_[:50], 1)
    eroded = [changed(mask, np.s_[:rows], 0) for rows in (1, 6, 12, 14)]
    statuses = [judge(each, mask, eroded[:1], method="masks").status for each in eroded[:3]]
    assert statuses == ["pass", "unjudged", "mismatch"]
    assert judge(eroded[2], mask, eroded[3:], method="masks").status == "unjudged"


@pytest.mark.parametrize("precision", ["f32", "f16", "bf16", "int8"])
@pytest.mark.parametrize("mean", [85, 3000, 1e5])
def test_no_offset_lets_a_shuffle_pass(precision, mean):
    expected = RANDOM.normal(mean, 1, (4, 100)).astype("f4")
    assert judge_output("y", expected[:, ::-1], expected, Context(precision, 400)).status != "pass"


def test_the_metrics_follow_their_definitions():
    actual = changed(noisy(LOGITS, 0.001), (0, 0), 0).astype("f8")
    assert metrics_of("logits", actual, LOGITS) == pytest.approx(
        {
            "relative_error": np.sqrt(np.mean((actual - LOGITS) ** 2)) / LOGITS.std(),
            "cosine": np.vdot(actual, LOGITS) / np.linalg.norm(actual) / np.linalg.norm(LOGITS),
            "top1_agreement": 5 / 6,
        },
        rel=1e-5,
    )
    assert metrics_of("hidden", np.full(3, 2.2), np.full(3, 2.0)) == {"relative_error": 0.1, "cosine": 1}
    assert metrics_of("hidden", np.ones(3), np.zeros(3)) == {"relative_error": None, "cosine": None}


@pytest.mark.parametrize("precision", ["f16", "bf16", "int8"])
def test_pixel_coordinates_beside_scores_are_not_excused_as_a_mask(judge, precision):
    random = np.random.RandomState(0)
    table = np.hstack([random.uniform(1100, 1900, (16, 4)), random.uniform(0, 0.1, (16, 92))]).astype("f4")
    rounded = table.astype("f2").astype("f4")
    wrong = changed(rounded, np.s_[:, :4], rounded[:, :4] * 1.25)
    assert judge_output("y", rounded, table, Context(precision)).status == "pass"
    assert judge_output("y", wrong, table, Context(precision)).status != "pass"
    result = judge(wrong, table, [rounded])
    assert result.status == "mismatch" and "off by 0.25 of itself" in result.detail
    assert result.tolerance.limits["huge_error"] < 0.05
