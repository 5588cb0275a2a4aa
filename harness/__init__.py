"""The implementation of infermatrix, a compatibility matrix harness for inference frameworks.

The public Python API is the `infermatrix` package. Here, only `harness.__version__` and `harness.cli.main`
are public. docs/architecture.md follows one cell through these subpackages.
"""

__version__ = "0.1.0"
