"""Listing releases is logged once for each source, without its secrets."""

import logging

import pytest

from harness.domain.packages import Indexes
from harness.envs.catalog import Catalog
from harness.envs.listings import Source


def test_a_wheel_folder_is_listed_and_logged_once(tmp_path, caplog):
    (tmp_path / "demo-1.0-py3-none-any.whl").touch()
    catalog = Catalog(tmp_path / "listings", pytest.fail)
    indexes = Indexes(find_links=(tmp_path.as_uri(),), no_index=True)
    with caplog.at_level(logging.INFO, "infermatrix"):
        found = [release.version for _ in range(2) for release in catalog.releases("demo", indexes)]
    assert found == ["1.0", "1.0"]
    (message,) = caplog.messages
    assert message.startswith(f"listed the files of demo at {tmp_path} in ")


@pytest.mark.parametrize(
    ("url", "logged"),
    [
        ("https://me:hunter2@index.invalid/simple", "https://index.invalid/simple"),
        ("https://index.invalid/simple?key=hunter2", "https://index.invalid/simple"),
        ("https://index.invalid/hunter2hunter2/simple", "https://index.invalid/***/simple"),
        (None, "the default index"),
    ],
)
def test_an_index_is_logged_without_its_secret(url, logged):
    assert Source(url).log_name == logged
