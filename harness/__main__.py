"""The entry point of the `infermatrix` command."""

import gc
import sys

from harness.cli import main


def program() -> int:
    """Run the command line in a process that is about to exit, and return the exit status."""
    status = main()
    gc.freeze()  # This skips a needless garbage collection at exit.
    return status


if __name__ == "__main__":
    sys.exit(program())
