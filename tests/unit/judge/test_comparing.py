"""The comparisons that fit a task: what each lets pass, and what it must not."""

import numpy as np
import pytest

from harness.domain.sources import Comparison
from harness.judge.comparing import compare_output
from harness.judge.near_ties import explain_ties
from harness.judge.output import judge_output
from harness.judge.tolerance import Context
from harness.judge.verdict import verdict_on

RANDOM = np.random.RandomState(0)
BOXES = np.array([[[10, 10, 50, 50], [60, 60, 90, 99], [5, 70, 30, 95], [0, 0, 9, 9]]], "f4")
FOUND = {
    "boxes": BOXES,
    "scores": np.array([[0.9, 0.6, 0.6, 0.05]], "f4"),
    "labels": np.array([[1, 2, 3, 1]]),
}
DETECTIONS = Comparison("detections", scores="scores", labels="labels")


@pytest.fixture
def judge(tmp_path):
    def judged(comparison, actual, expected, name=None, precision="f32"):
        sides = [side if isinstance(side, dict) else {"y": side} for side in (actual, expected)]
        files = [{key: tmp_path / f"{i}{key}.npy" for key in side} for i, side in enumerate(sides)]
        for side, paths in zip(sides, files, strict=True):
            for key, path in paths.items():
                np.save(path, side[key])
        lead = next(iter(sides[1]))
        return compare_output(name or lead, *files, {lead: comparison}, Context(precision))

    return judged


def changed(outputs, name, index, value):
    copy = {key: tensor.copy() for key, tensor in outputs.items()}
    copy[name][index] = value
    return copy


def test_cosine_judges_each_vector_by_its_direction(judge):
    vectors, cosine = RANDOM.randn(50, 64).astype("f4"), Comparison("cosine")
    assert judge(cosine, vectors * 1.1 + 1e-3, vectors).status == "pass"
    assert "1 of 50 vectors" in judge(cosine, changed({"y": vectors}, "y", 7, vectors[8]), vectors).detail
    assert judge(cosine, vectors * 0, vectors).symptoms == ["all-zeros"]
    assert judge(cosine, changed({"y": vectors}, "y", (0, 0), np.nan), vectors).symptoms == ["nan"]
    assert judge(cosine, vectors[:2], vectors).symptoms == ["shape"]


def test_top_k_lets_near_ties_swap_and_nothing_else(judge):
    scores, top = np.array([[5, 3, 3.0001, 1, 0]], "f4"), Comparison("top-k", k=2)
    assert judge(top, np.array([[9, 4, 3, 0, 1]], "f4"), scores).status == "pass"
    assert "[3, 0], not [0, 2]" in judge(top, np.array([[5, 3, 3, 6, 0]], "f4"), scores).detail
    assert judge(top, scores * 0 + 1, scores).symptoms == ["constant"]
    assert judge(top, np.array([7, 4, 1]), np.array([4, 7, 2])).status == "pass"
    assert judge(top, np.array([7, 5, 1]), np.array([4, 7, 2])).status == "mismatch"


def test_detections_match_in_any_order_and_any_number_below_the_threshold(judge):
    shuffled = {name: tensor[:, [2, 0, 1]] for name, tensor in FOUND.items()}
    assert {judge(DETECTIONS, shuffled, FOUND, name).status for name in FOUND} == {"pass"}
    edge = [changed(FOUND, "scores", (0, 3), score) for score in (0.298, 0.302)]
    assert judge(DETECTIONS, *edge).status == judge(DETECTIONS, *edge[::-1]).status == "pass"


@pytest.mark.parametrize(
    ("name", "index", "value", "words"),
    [
        ("labels", (0, 1), 3, "misses 1 of the 3 detections that reach 0.3, and has 1 others"),
        ("boxes", (0, 0, 2), 70, "misses 1"),
        ("scores", (0, 0), 0.7, "misses 1"),
        ("scores", (0, 3), 0.8, "misses 0 of the 3 detections that reach 0.3, and has 1 others"),
    ],
)
def test_a_wrong_label_box_or_score_fails_the_detections(judge, name, index, value, words):
    assert words in judge(DETECTIONS, changed(FOUND, name, index, value), FOUND).detail


def test_a_duplicate_an_empty_list_and_one_score_for_all_are_faults(judge):
    assert judge(DETECTIONS, {k: v[:, [0, 0, 1, 2]] for k, v in FOUND.items()}, FOUND).status == "mismatch"
    assert "misses 3" in judge(DETECTIONS, dict.fromkeys(FOUND, np.array([])), FOUND).detail
    assert judge(DETECTIONS, changed(FOUND, "scores", ..., 0.0542), FOUND, "scores").symptoms == ["constant"]


def test_with_nothing_detected_nothing_is_proved(judge):
    faint = {**FOUND, "scores": FOUND["scores"] / 10}
    assert judge(DETECTIONS, faint, faint).status == "unjudged"


def test_detections_come_packed_or_as_logits_too(judge):
    table = np.concatenate([FOUND["labels"][..., None], FOUND["scores"][..., None], BOXES], -1)[0]
    packed = Comparison("detections", columns=("label", "score", "x1", "y1", "x2", "y2"))
    assert (judge(packed, table[::-1], table).status, judge(packed, table[1:], table).status) == (
        "pass",
        "mismatch",
    )
    detr = Comparison("detections", scores="logits", format="cxcywh", activation="softmax", background=-1)
    raw = {"boxes": BOXES / 100, "logits": np.array([[[9, 0, 0], [0, 9, 0], [0, 0, 9], [0, 0, 9]]], "f4")}
    assert judge(detr, changed(raw, "boxes", (0, 3), 0.5), raw).status == "pass"
    assert judge(detr, changed(raw, "boxes", (0, 1), 0.5), raw).status == "mismatch"


def test_keypoints_may_move_a_little_and_unsure_ones_anywhere(judge):
    points = {"y": np.array([[10, 10, 0.9], [200, 300, 0.8], [50, 50, 0.1]], "f4")}
    near = changed(changed(points, "y", (0, 0), 11), "y", (2, 0), 150)
    assert judge(Comparison("keypoints"), near, points).status == "pass"
    assert (
        "1 of 2 keypoints" in judge(Comparison("keypoints"), changed(points, "y", (1, 1), 280), points).detail
    )
    assert "loses 1" in judge(Comparison("keypoints"), changed(points, "y", (1, 2), 0), points).detail


def test_keypoints_come_as_simcc_vectors_or_heatmaps_too(judge):
    peaks = np.eye(64, dtype="f4")
    vectors, simcc = {"x": peaks[None, [5, 40]], "v": peaks[None, [9, 20]]}, Comparison("keypoints", y="v")
    assert judge(simcc, {**vectors, "v": peaks[None, [10, 20]]}, vectors).status == "pass"
    assert judge(simcc, {**vectors, "v": peaks[None, [19, 20]]}, vectors).status == "mismatch"
    maps, heat = peaks[[9, 50]].reshape(1, 2, 8, 8), Comparison("keypoints", heatmaps=True)
    assert [judge(heat, np.roll(maps, shift, -1), maps).status for shift in (1, 3)] == ["pass", "mismatch"]


def test_masks_may_differ_at_the_edge_and_a_small_class_still_counts(judge):
    labels = np.zeros((1, 100, 100), "i8")
    labels[0, :80], labels[0, 90:93, :3] = 1, 2
    masks = Comparison("masks")
    assert judge(masks, changed({"y": labels}, "y", np.s_[0, 80, :30], 1), labels).status == "pass"
    assert "1 of 2 masks" in judge(masks, np.where(labels == 2, 0, labels), labels).detail
    logits = np.moveaxis(np.eye(3, dtype="f4")[labels], -1, 1)
    assert judge(Comparison("masks", axis=1), logits * 3 - 1, logits).status == "pass"
    assert judge(masks, logits[:, ::-1], logits).status == "mismatch"


def test_text_is_judged_by_its_characters_and_not_its_lines(judge):
    right = np.array(["The same image", "was right"])
    assert judge(Comparison("text"), np.array("The same  image was right"), right).status == "pass"
    typo = np.array(["The same imaqe was right"])
    assert "imaqe" in judge(Comparison("text"), typo, right).detail
    assert judge(Comparison("text", max_error_rate=0.05), typo, right).status == "pass"
    assert judge(Comparison("text"), np.array([]), right).status == "mismatch"


def explained(actual, expected):
    outputs = [judge_output(name, actual[name], expected[name], Context()) for name in expected]
    return [each for each in explain_ties(outputs, actual, expected, Context()) if each.status != "pass"]


def test_reordered_near_ties_are_said_to_be_that_with_the_comparison_to_use():
    first, *_ = explained({name: tensor[:, [0, 2, 1, 3]] for name, tensor in FOUND.items()}, FOUND)
    assert first.symptoms == ["reordered"]
    assert "`compare: {boxes: {method: detections, scores: scores, labels: labels}}`" in first.detail
    best = {"values": FOUND["scores"], "indices": FOUND["labels"]}
    assert "top-k" in explained({**best, "indices": best["indices"][:, [0, 2, 1, 3]]}, best)[0].detail


def test_a_reordering_that_is_no_tie_is_not_excused():
    swapped = {**{name: tensor[:, [1, 0, 2, 3]] for name, tensor in FOUND.items()}, "scores": FOUND["scores"]}
    for actual in (swapped, changed(FOUND, "boxes", (0, 1), 0), changed(FOUND, "labels", (0, 2), 2)):
        assert all("reordered" not in each.symptoms for each in explained(actual, FOUND))


def test_a_last_row_that_ties_with_nothing_is_not_excused():
    assert "reordered" not in explained(changed(FOUND, "boxes", (0, 3), 9000), FOUND)[0].symptoms


@pytest.mark.parametrize("method", ["cosine", "top-k"])
@pytest.mark.parametrize("shape", [(1, 100, 1, 1), (100, 1), ()])
def test_axes_of_length_one_do_not_make_everything_pass(judge, method, shape):
    right, other = (np.asarray(RANDOM.rand(*shape), "f4") for _ in range(2))
    assert [judge(Comparison(method), each, right).status for each in (right, other)] == ["pass", "mismatch"]


def test_float_masks_are_labels_probabilities_or_logits_and_else_need_a_threshold(judge):
    labels, masks = RANDOM.randint(1, 5, (32, 32)).astype("f4"), Comparison("masks")
    assert judge(masks, 5 - labels, labels).status == "mismatch"
    chances = (labels > 2) * np.float32(1.0000001)
    assert [judge(masks, each, chances).status for each in (chances + 1e-7, 1 - chances)] == [
        "pass",
        "mismatch",
    ]
    assert judge(masks, labels * 50.3, labels * 50.3).status == "unjudged"


def test_detections_read_scores_by_class_either_way_round_and_doubt_a_wrong_description(judge):
    by_class = {"boxes": BOXES, "scores": np.array([[[0.9, 0, 0, 0], [0, 0, 0, 0.8], [0, 0, 0, 0]]], "f4")}
    plain = Comparison("detections", scores="scores")
    assert judge(plain, changed(by_class, "boxes", (0, 1), 0), by_class).status == "pass"
    assert judge(plain, changed(by_class, "boxes", (0, 3), 0), by_class).status == "mismatch"
    for misread in (changed(FOUND, "boxes", np.s_[..., 2:], 4), {**FOUND, "scores": FOUND["scores"] * 100}):
        assert judge(DETECTIONS, misread, misread).status == "unjudged"


def test_keypoints_in_depth_of_several_people_and_with_twin_peaks(judge):
    people = (RANDOM.rand(1, 3, 17, 3) * 200).astype("f4")
    deep = Comparison("keypoints", columns=("x", "y", "z"))
    assert judge(Comparison("keypoints"), people, people).status == "unjudged"
    assert judge(deep, people[:, ::-1], people).status == "pass"
    assert judge(deep, people + np.float32([0, 0, 50]), people).status == "mismatch"
    twins = np.zeros((2, 1, 8, 8), "f4")
    twins[:, 0, 0, 0], twins[:, 0, 7, 7] = (1, 0.9999999), (0.9999999, 1)
    assert judge(Comparison("keypoints", heatmaps=True), *twins).status == "pass"


def test_a_verdict_explains_a_group_once_whatever_its_details_say(judge):
    wrong = changed(FOUND, "labels", (0, 0), 7)
    outputs = [judge(DETECTIONS, wrong, FOUND, name) for name in FOUND]
    assert [each.goes_with for each in outputs] == [None, "boxes", "boxes"]
    reworded = [outputs[0], *(each.model_copy(update={"detail": "see the boxes"}) for each in outputs[1:])]
    assert verdict_on(reworded, {}).message == f"'boxes' {outputs[0].detail}"
    swapped = explained({name: tensor[:, [0, 2, 1, 3]] for name, tensor in FOUND.items()}, FOUND)
    assert [(each.name, each.goes_with) for each in swapped] == [("boxes", None), ("labels", "boxes")]


def test_a_large_offset_does_not_turn_a_shuffle_into_near_ties(judge):
    scores, top = (1000 + 0.02 * np.random.RandomState(0).randn(4, 100)).astype("f4"), Comparison("top-k")
    result = judge(top, np.roll(scores, 1, 1), scores)
    assert result.status == "unjudged" and "varies too little" in result.detail
    assert judge(top, scores + np.float32(0.05), scores).status == "pass"


def test_a_large_offset_does_not_hide_an_error_in_a_short_vector(judge):
    logits, cosine = np.float32([[-85.2, -83.9, -86.4, -84.5, -85.9, -84.1]]), Comparison("cosine")
    assert judge(cosine, changed({"y": logits}, "y", (0, 4), -84), logits).status == "mismatch"
    assert judge(cosine, logits + np.float32([1e-3, -1e-3] * 3), logits).status == "pass"
    pairs = np.float32([[0.5, 0.5], [0.9, 0.1]])
    assert judge(cosine, pairs + np.float32([1e-3, -1e-3]), pairs).status == "pass"
