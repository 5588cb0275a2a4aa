"""A toy framework with real wheels, so that whole runs and searches can be tested with no network.

It is installed as a plugin, through the entry point, and `harness/` knows nothing of it.
Its releases 1.2 and 1.3 get the sign of a negative scale wrong, unless `fast_path` is off.
"""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from harness.frameworks import FRAMEWORKS

RUNTIME = """
import json

__version__ = "{version}"


def load(path, fast_path):
    with open(path) as file:
        model = json.load(file)
    exec(model.get("on_load", ""))
    scale = abs(model["scale"]) if fast_path and __version__ in ("1.2", "1.3") else model["scale"]
    return lambda x: x * scale
"""


def write_wheel(folder, name, version, files):
    info = f"{name}-{version}.dist-info"
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    # The tag makes infermatrix pick the tests' own Python, which is the one that their numpy was built for.
    tag = "py3{}-none-any".format(*sys.version_info[1:])
    with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


class ToyIndex:
    """A folder of wheels that stands for the index, and the folder in which the test runs."""

    def __init__(self, wheels, folder):
        self.wheels, self.folder = wheels, folder

    def publish(self, *versions):
        for version in versions:
            write_wheel(self.wheels, "toyrt", version, {"toyrt.py": RUNTIME.format(version=version)})

    def model(self, name="model.toy", scale=-3, **keys):
        """Write a model. The default is one that shows the bug. `on_load` is code that loading it runs."""
        (self.folder / name).write_text(json.dumps({"shape": [2, 4], "scale": scale, **keys}))
        return name

    def matrix(self, versions, **keys):
        cases, frameworks = {"negate": {"model": self.model()}}, {"toy": {"versions": versions}}
        (self.folder / "matrix.yaml").write_text(
            json.dumps({"cases": cases, "frameworks": frameworks, **keys})
        )


@pytest.fixture
def toy(tmp_path, tmp_path_factory, monkeypatch):
    """Install the plugin, publish the releases 1.0 to 1.4, and change to an empty folder."""
    site, wheels, libraries = (tmp_path_factory.mktemp(name) for name in ("site", "wheels", "libraries"))
    (info := site / "toy_plugin-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[infermatrix.frameworks]\ntoy = toy_plugin:TOY\n")
    # Every environment needs numpy. This wheel lends it the tests' own, and nothing else of theirs.
    for name in ("numpy", "numpy.libs"):
        (libraries / name).symlink_to(Path(np.__file__).parents[1] / name)
    write_wheel(wheels, "numpy", np.__version__, {"numpy.pth": f"{libraries}\n"})
    index = ToyIndex(wheels, tmp_path)
    index.publish("1.0", "1.1", "1.2", "1.3", "1.4")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    monkeypatch.chdir(tmp_path)
    FRAMEWORKS.forget_plugins()
    yield index
    FRAMEWORKS.forget_plugins()
