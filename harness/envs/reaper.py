"""A small process that outlives the host and ends the host's children, even if the host is killed.

Each line on stdin is `+GROUP` or `-GROUP`, which adds or removes a process group. When stdin closes, the
groups that are still listed are ended.
"""

import os
import signal
import sys
import time

GRACE_S = 1.0


def signal_groups(groups: set[int], number: int) -> set[int]:
    """Send a signal to each process group, and return the groups that still exist."""
    alive = set()
    for group in groups:
        try:
            os.killpg(group, number)
            alive.add(group)
        except OSError:
            pass
    return alive


def reap() -> None:
    """Follow stdin until it closes, and then end the listed groups."""
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    # SIGTERM comes first, so that a worker can end the cell that it forked.
    groups = signal_groups(groups, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_S
    while groups and time.monotonic() < deadline:
        time.sleep(0.01)
        groups = signal_groups(groups, 0)
    signal_groups(groups, signal.SIGKILL)


if __name__ == "__main__":
    reap()
