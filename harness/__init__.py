"""A compatibility matrix harness for inference frameworks.

The public interface is the `infermatrix` command, the matrix file and the JSON output.
In Python, only `harness.__version__` and `harness.cli.main` are public.
"""

__version__ = "0.1.0"
