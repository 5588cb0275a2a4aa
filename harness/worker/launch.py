"""Start the worker in any interpreter, without putting the host's packages on its path.

Usage: python launch.py (serve | job) ADAPTER_FILE FOLDER [--spawn] [--tidy]
"""

import importlib
import importlib.util
import os
import sys

PACKAGE = "infermatrix"
"""The worker's folder is imported under this name, so adapters find `infermatrix.adapter` in it.

It is not imported as `harness`, because a user's script may have a package of that name.
"""


def launch() -> None:
    """Import the worker's folder as a package, and run the server with this process's arguments."""
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    spec = importlib.util.spec_from_file_location(
        PACKAGE, os.path.join(here, "__init__.py"), submodule_search_locations=[here]
    )
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(PACKAGE + ".server").main(sys.argv[1:])


if __name__ == "__main__":
    launch()
