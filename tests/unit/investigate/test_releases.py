"""Listing the releases that a search may test."""

import pytest
from fixed_releases import FixedReleases
from project import case

from harness.domain.packages import Indexes
from harness.investigate.releases import ReleaseList
from harness.matrix.document import read_document
from harness.matrix.series import SeriesOptions, choose_series


@pytest.mark.parametrize(("pre", "newest"), [(False, "1.21.0"), (True, "1.22.0rc1")])
def test_patch_releases_are_listed_and_pre_releases_on_request(project, pre, newest):
    document = read_document(
        project.matrix({"pad": case("pad-avgpool-fusion")}, {"onnxruntime": {"versions": "1.19"}})
    )
    timeline = ReleaseList(choose_series(document, Indexes(), FixedReleases(), SeriesOptions(pre=pre)), None)
    names = [entry.version for entry in timeline.entries()]
    assert (names[:3], names[-1]) == (["1.15.0", "1.18.0", "1.18.1"], newest)
    assert timeline.entries(["1.14.1"])[0].version == "1.14.1"
