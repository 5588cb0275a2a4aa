"""Properties that the elementwise comparison must have for any tensor."""

import json

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from harness.domain.plan import UserTolerance
from harness.judge.output import judge_output
from harness.judge.tolerance import BANDS, Context

SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5)
DTYPES = st.sampled_from(["f2", "f4", "f8", "i8", "u1", "?", "c8", "U3"])
ANY_TENSOR = arrays.arrays(DTYPES, SHAPES)
CONTEXTS = st.builds(Context, st.sampled_from(list(BANDS)), st.integers(1, 5000))
SEEDS = st.integers(0, 2**32 - 1)
SCALES = st.integers(-12, 12).map(lambda power: 10.0**power)
ROUNDING = {"f32": 2.0**-24, "tf32": 2.0**-11, "f16": 2.0**-11, "bf16": 2.0**-8}


def status(actual, expected, context):
    return judge_output("y", actual, expected, context).status


def normal(seed, size=600):
    return np.random.RandomState(seed).standard_normal(size)


@given(ANY_TENSOR, CONTEXTS)
def test_any_tensor_agrees_with_itself(tensor, context):
    assert status(tensor.copy(), tensor, context) == "pass"


@given(st.data(), SHAPES, DTYPES, CONTEXTS)
def test_any_pair_gets_a_verdict_that_is_strict_json(data, shape, dtype, context):
    actual, expected = (data.draw(arrays.arrays(dtype, shape)) for _ in range(2))
    result = judge_output("y", actual, expected, context)
    assert bool(result.symptoms) == (result.status == "mismatch")
    assert json.loads(json.dumps(result.model_dump(), allow_nan=False))["status"] == result.status


@given(SEEDS, SCALES, st.sampled_from(list(ROUNDING)), st.integers(1, 5000))
def test_rounding_passes_at_any_scale(seed, scale, precision, nodes):
    expected = normal(seed) * scale
    actual = expected * (1 + normal(seed // 2) * ROUNDING[precision])
    assert status(actual, expected, Context(precision, nodes, scale)) == "pass"


@given(SEEDS, SCALES, st.integers(0, 599), st.sampled_from([-1, 1]), st.integers(1, 5000))
def test_one_wrong_element_is_found_at_any_scale_and_in_either_direction(seed, scale, place, sign, nodes):
    expected = normal(seed) * scale
    actual = expected.copy()
    actual[place] += sign * 0.02 * scale
    assert judge_output("y", actual, expected, Context("f32", nodes, scale)).region == f"[{place}]"


@given(SEEDS, SCALES, CONTEXTS, st.sampled_from([np.nan, np.inf, -np.inf]), st.integers(0, 599))
def test_no_tolerance_lets_a_nan_or_an_infinity_through(seed, scale, context, value, place):
    expected = normal(seed) * scale
    actual = expected.copy()
    actual[place] = value
    assert status(actual, expected, context) == status(expected, actual, context) == "mismatch"


@given(SEEDS, CONTEXTS)
def test_unrelated_values_and_zeros_never_pass(seed, context):
    expected = normal(seed)
    assert status(expected[::-1], expected, context) == status(expected * 0, expected, context) == "mismatch"


@given(arrays.arrays("i8", st.integers(1, 300)), st.integers(0), CONTEXTS)
def test_integers_are_exact(expected, place, context):
    actual = expected.copy()
    actual[place % actual.size] ^= 1
    assert status(actual, expected, context) == "mismatch"


@given(SEEDS, st.floats(0, 1), st.floats(0, 1), st.floats(0, 1), CONTEXTS)
def test_a_given_tolerance_means_what_it_means_to_numpy(seed, error, rtol, atol, context):
    expected = normal(seed, 20)
    actual = expected + normal(seed // 2, 20) * error
    given_one = Context(context.precision, context.node_count, user=UserTolerance(rtol, atol))
    assert (status(actual, expected, given_one) == "pass") == np.allclose(actual, expected, rtol, atol)


@given(SEEDS, st.floats(1e-7, 1), st.floats(0, 1), CONTEXTS)
def test_a_smaller_error_never_fails_where_a_larger_one_passed(seed, error, share, context):
    expected, noise = normal(seed), normal(seed // 2) * error**3
    assume(status(expected + noise, expected, context) == "pass")
    assert status(expected + noise * share, expected, context) == "pass"
