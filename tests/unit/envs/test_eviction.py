"""The cache is trimmed to its size limit."""

import logging
import os

import pytest

from harness.envs.cache import Cache
from harness.envs.eviction import size_limit, trim
from harness.errors import BadInput
from harness.files import lock


def test_the_longest_unused_environments_go_first_and_never_one_in_use(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "infermatrix")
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
    assert caplog.messages == [
        f"evicted {name} from the cache" for name in ("uv", "envs/older", "envs/newer")
    ]


@pytest.mark.parametrize(
    ("typed", "size"),
    [
        *((typed, 20 << 30) for typed in ("20g", "20G", "20gb", "20gi", "20GiB", " 20 g ")),
        *((typed, 100) for typed in ("100", "100b")),
        ("1.5k", 1536),
        ("500m", 500 << 20),
        ("2t", 2 << 40),
        ("0", 0),
        ("", 50 << 30),
    ],
)
def test_the_limit_is_in_binary_units(monkeypatch, typed, size):
    monkeypatch.setenv("INFERMATRIX_CACHE_LIMIT", typed)
    assert size_limit() == size


@pytest.mark.parametrize("typed", ["lots", "1,5g", "-1g", "5 g b", "1e9"])
def test_a_limit_that_is_not_a_size_is_refused(monkeypatch, typed):
    monkeypatch.setenv("INFERMATRIX_CACHE_LIMIT", typed)
    with pytest.raises(BadInput, match="is not a size"):
        size_limit()
