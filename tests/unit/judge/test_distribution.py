"""The test of a random operator's noise passes rounding, and fails a wrong distribution."""

from statistics import NormalDist

import numpy as np
import pytest

from harness.domain.reference import QUANTILE_LEVELS, NoiseDistribution
from harness.judge.distribution import distribution_fault

NORMAL = NoiseDistribution("RandomNormal", 0, 1, tuple(map(NormalDist().inv_cdf, QUANTILE_LEVELS)))
SAMPLE = np.random.default_rng(0).standard_normal((512, 512), "f4")
UNIFORM = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, SAMPLE.shape)


def test_normal_noise_passes_at_full_and_at_reduced_precision():
    assert distribution_fault(SAMPLE, NORMAL, "f32") is None
    truncated = (SAMPLE.view("u4") & 0xFFFF0000).view("f4")
    assert distribution_fault(truncated, NORMAL, "bf16") is None


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        (SAMPLE + 0.02, "has mean"),
        (SAMPLE * 1.02, "deviation 1.02"),
        (UNIFORM, "of its values below"),
        (np.where(SAMPLE > 4, np.inf, SAMPLE), "not finite"),
    ],
    ids=["offset", "gain", "shape", "infinity"],
)
def test_other_noise_fails(sample, words):
    assert words in distribution_fault(sample, NORMAL, "f32")
