import gc
import sys

from harness.cli import main


def program() -> int:
    status = main()
    gc.freeze()  # spares a last collection, at exit
    return status


if __name__ == "__main__":
    sys.exit(program())
