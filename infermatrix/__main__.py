"""`python -m infermatrix` is the `infermatrix` command."""

import sys

from harness.__main__ import program

sys.exit(program())
