"""The entry point of the `infermatrix` command."""

import gc
import sys

INTERRUPTED = 130


def program() -> int:
    """Run the command line in a process that is about to exit, and return the exit status."""
    try:
        # The import is in here because it is slow enough for Ctrl-C, or a memory limit, to land in it.
        from harness.cli import main

        status = main()
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        print(f"error: infermatrix could not start: {error!r}", file=sys.stderr)
        print("  Check the limits that `ulimit -a` shows, or install infermatrix again.", file=sys.stderr)
        return 1
    gc.freeze()  # This skips a needless garbage collection at exit.
    return status


if __name__ == "__main__":
    sys.exit(program())
