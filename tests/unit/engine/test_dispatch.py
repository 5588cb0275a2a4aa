"""Downloads, builds and cells overlap, and a failure stops the rest."""

import threading

import pytest

from harness.engine.dispatch import Batch, Dispatcher


def nothing():
    pass


def batch(cells, build=nothing, can_be_shared=True):
    return Batch(build, iter(cells), len(cells), nothing, can_be_shared)


def test_a_download_a_build_and_a_cell_run_at_once_even_with_one_job():
    meeting, met = threading.Barrier(3, timeout=60), []

    def meet():
        met.append(meeting.wait())

    Dispatcher([batch([meet]), batch([nothing], build=meet)], []).run(1, [meet], meeting.abort)
    assert sorted(met) == [0, 1, 2]


def test_jobs_share_a_large_environment_but_not_a_container():
    meeting, threads = threading.Barrier(2, timeout=60), set()
    shared = batch([meeting.wait] * 2 + [nothing] * 20)
    container = batch([lambda: threads.add(threading.get_ident())] * 500, can_be_shared=False)
    for each in (shared, container):
        Dispatcher([each], []).run(2, [], meeting.abort)
    assert (shared.left, container.left, len(threads)) == (0, 0, 1)


def test_a_failure_stops_the_rest():
    stopped = threading.Event()
    with pytest.raises(ZeroDivisionError):
        Dispatcher([batch([lambda: 1 / 0]), batch([nothing], build=stopped.wait)], []).run(2, [], stopped.set)
