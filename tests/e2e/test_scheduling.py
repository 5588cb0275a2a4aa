"""What overlaps with what, and what leaves the cache."""

import os
import threading

import pytest
from project import control

from harness.engine.dispatch import Batch, Dispatcher
from harness.envs.cache import Cache, disk_usage
from harness.envs.eviction import trim
from harness.files import lock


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


def test_the_longest_unused_environments_go_first_and_never_one_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("INFERMATRIX_CACHE", str(tmp_path))
    cache = Cache()
    cache.downloads.mkdir()
    (shared := cache.downloads / "numpy").write_bytes(bytes(5000))
    for age, name in enumerate(["newest", "newer", "older", "oldest"]):
        (folder := cache.environments / name).mkdir(parents=True)
        (folder / "own").write_bytes(bytes(1000))
        (folder / "numpy").hardlink_to(shared)
        os.utime(folder, (1e9 - age, 1e9 - age))
    trim(cache, 9000, print)
    assert len(os.listdir(cache.environments)) == 4 and shared.exists()
    with lock(cache.lock_of(cache.environments / "oldest", "use"), shared=True):
        trim(cache, 7000, print)
    assert sorted(os.listdir(cache.environments)) == ["newest", "oldest"] and not shared.exists()


def test_a_run_marks_what_it_used_and_trims_the_cache(project):
    cache = project.own_cache()
    project.matrix({"c": control()}, {"opencv": {"versions": ["4.10.0.82", "4.10.0.84"]}})
    assert project.run().code == 0
    sizes = [disk_usage([each]) for each in (cache / "envs").iterdir()]
    project.variables["INFERMATRIX_CACHE_LIMIT"] = str(max(sizes) + 2**20)
    assert project.run("--only", "version=4.10.0.82").code == 0
    assert ["4.10.0.82" in each.name for each in (cache / "envs").iterdir()] == [True]
    project.variables["INFERMATRIX_CACHE_LIMIT"] = "lots"
    assert project.run().code == 2
