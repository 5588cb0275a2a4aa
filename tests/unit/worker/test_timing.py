"""Timing one loaded model."""

from types import SimpleNamespace

import numpy as np

from harness.worker.timing import time_model


def test_a_model_that_writes_into_its_inputs_gets_new_ones_for_every_run():
    seen = []

    def spoil(feed):
        seen.append(feed["x"].item())
        feed["x"] += 1
        return 0.001

    adapter = SimpleNamespace(bare_call=lambda feed: lambda: spoil(feed))
    assert len(time_model(adapter, {"x": np.zeros(())}, spoil, 0.001, True)["samples_ms"]) >= 3
    assert set(seen) == {0}
