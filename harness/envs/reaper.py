"""A small process that outlives the host, however that ends, to end what the host started.

Each line on stdin is `+GROUP` or `-GROUP`. When stdin closes, the groups still listed are ended.
"""

import os
import signal
import sys
import time

GRACE_S = 1.0


def signal_groups(groups: set[int], number: int) -> set[int]:
    alive = set()
    for group in groups:
        try:
            os.killpg(group, number)
            alive.add(group)
        except OSError:
            pass
    return alive


def reap() -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    # TERM first, so that a worker can end the cell that it forked.
    groups = signal_groups(groups, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_S
    while groups and time.monotonic() < deadline:
        time.sleep(0.01)
        groups = signal_groups(groups, 0)
    signal_groups(groups, signal.SIGKILL)


if __name__ == "__main__":
    reap()
