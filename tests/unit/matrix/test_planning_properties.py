"""Random matrices expand to the same cells as a brute-force product, or give a located error."""

import json
import tempfile
from itertools import product
from pathlib import Path

from fixed_releases import RELEASES, plan_of
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from harness.errors import BadInput

SHARED = sorted(set(RELEASES["onnxruntime"].split()) & set(RELEASES["onnxruntime-gpu"].split()))
AXES = {
    "case": ["a", "b b", "1.20"],
    "block": ["first", "second"],
    "version": SHARED,
    "device": ["cpu", "cuda", "tensorrt"],
    "config": ["default", "off", "x"],
}


@st.composite
def matrices(draw):
    axes = {
        key: draw(st.lists(st.sampled_from(values), min_size=1, unique=True)) for key, values in AXES.items()
    }
    selector = st.fixed_dictionaries(
        {}, optional={key: st.sampled_from(values) for key, values in axes.items()}
    )
    single = st.fixed_dictionaries({key: st.sampled_from(values) for key, values in axes.items()})
    return axes, draw(st.lists(selector.filter(bool), max_size=3)), draw(st.lists(single, max_size=2))


def cells_of(axes, exclude, include, only=()):
    block = {
        "framework": "onnxruntime",
        "versions": axes["version"],
        "devices": axes["device"],
        "configs": dict.fromkeys(axes["config"]),
    }
    matrix = {
        "cases": dict.fromkeys(axes["case"], "m.onnx"),
        "frameworks": dict.fromkeys(axes["block"], block),
        "exclude": exclude,
        "include": include,
    }
    with tempfile.TemporaryDirectory() as folder:
        return plan_of(Path(folder), json.dumps(matrix), only).cells


def by_brute_force(axes, exclude, include):
    every = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    kept = [cell for cell in every if not any(entry.items() <= cell.items() for entry in exclude)]
    return {"/".join(cell[key] for key in AXES) for cell in kept + include}


@settings(max_examples=60)
@given(matrices())
def test_the_cells_are_the_product_less_exclude_plus_include_each_once(matrix):
    assume(expected := by_brute_force(*matrix))
    assert sorted(cell.id for cell in cells_of(*matrix)) == sorted(expected)


@settings(max_examples=60)
@given(matrices())
def test_ids_do_not_depend_on_the_order_in_the_file(matrix):
    assume(by_brute_force(*matrix))
    axes, exclude, include = matrix
    backwards = {key: values[::-1] for key, values in axes.items()}
    assert {c.id for c in cells_of(backwards, exclude[::-1], include[::-1])} == {
        c.id for c in cells_of(*matrix)
    }


@settings(max_examples=60)
@given(matrices(), st.sampled_from(list(AXES)))
def test_only_splits_the_cells_without_loss(matrix, key):
    axes = matrix[0]
    parts = [cell.id for value in axes[key] for cell in cells_of(axes, [], [], [f"{key}={value}"])]
    assert sorted(parts) == sorted(by_brute_force(axes, [], []))


WORDS = st.sampled_from(
    [
        "cases",
        "frameworks",
        "onnxruntime",
        "model",
        "versions",
        "devices",
        "configs",
        "env",
        "1.20",
        "cpu",
        "",
        "-1",
    ]
)
JUNK = st.recursive(
    st.none() | WORDS | st.text(max_size=4), lambda x: st.lists(x) | st.dictionaries(WORDS, x), max_leaves=6
)
PLACES = [
    *(
        ("cases", "m", key)
        for key in ("model", "inputs", "tolerance", "shapes", "reference", "requirements", "seed")
    ),
    *(
        ("frameworks", "onnxruntime", key)
        for key in ("versions", "devices", "configs", "python", "package", "cases")
    ),
    *((key,) for key in ("cases", "frameworks", "exclude", "include", "known", "find_links", "timeout")),
]


@given(st.sampled_from(PLACES), JUNK)
def test_any_value_anywhere_gives_cells_or_a_located_message(place, junk):
    matrix = section = {"cases": {"m": {"model": "m.onnx"}}, "frameworks": {"onnxruntime": {}}}
    for key in place[:-1]:
        section = section[key]
    section[place[-1]] = junk
    with tempfile.TemporaryDirectory() as folder:
        try:
            answer = plan_of(Path(folder), json.dumps(matrix)).cells
        except BadInput as error:
            answer = error.where.line and error.suggestion
    assert answer
