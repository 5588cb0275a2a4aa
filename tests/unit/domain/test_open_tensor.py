"""Cells are judged in threads, and each of them reads tensors."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from harness.domain.case import open_tensor


def test_threads_can_read_tensors_while_a_collection_switches_between_them(tmp_path):
    """On Python 3.11.7, a bare `numpy.load` raises SystemError here."""
    np.save(tmp_path / "a.npy", np.ones((3, 4, 5), "f4"))

    def total(depth):
        return total(depth - 1) if depth else sum(open_tensor(tmp_path / "a.npy").size for _ in range(200))

    thresholds = gc.get_threshold()
    gc.callbacks.append(lambda *_: time.sleep(0))
    gc.set_threshold(20)
    try:
        with ThreadPoolExecutor(3) as threads:
            assert list(threads.map(total, range(3))) == [12000] * 3
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*thresholds)
