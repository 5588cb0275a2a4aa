"""A fixed list of releases, for tests of planning that must not depend on an index."""

import textwrap

from harness.domain.packages import Indexes, Release, Wheel
from harness.matrix.document import read_document
from harness.matrix.planning import make_plan

RELEASES = {
    "onnxruntime": "1.2.0 1.14.1 1.15.0 1.18.0 1.18.1 1.19.0 1.19.2 1.20.0 1.20.1 1.21.0 1.22.0rc1",
    "onnxruntime-gpu": "1.18.1 1.19.2 1.20.0 1.20.2 1.21.0",
    "openvino": "2025.2.0 2025.3.0",
    "opencv-python-headless": "4.1.0.25 4.8.0.74 4.8.0.76 4.8.1.78 4.10.0.82 4.10.0.84",
    "paddlepaddle": "2.6.2 3.0.0",
    "paddlepaddle-gpu": "2.5.2 2.6.2",
}
YANKED = {"4.8.0.74"}


class FixedReleases:
    """Stands in for the catalog of releases, and answers from `RELEASES`."""

    def releases(self, package, indexes, holding=None):
        return [
            Release(package, version, (Wheel(f"x-{version}-py3-none-any.whl", version),), version in YANKED)
            for version in RELEASES.get(package, "").split()
        ]


def plan_of(folder, text, only=()):
    """Write this text as a matrix file, and return its plan."""
    path = folder / "matrix.yaml"
    path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
    return make_plan(read_document(path), Indexes(), FixedReleases(), only)
