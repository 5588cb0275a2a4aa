"""Helpers for the benchmarks that time whole commands."""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from uv import find_uv_bin

INFERMATRIX = str(Path(sys.executable).with_name("infermatrix"))
CASES = Path(__file__).resolve().parent.parent / "examples" / "cases"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# With this variable set, every timed command would compile its modules again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass
class Measured:
    """A command's wall-clock time, and what it printed."""

    seconds: float
    out: str


def measure(*command, cwd=None, allowed=(0, 1), **variables):
    """Time a command with extra environment variables. Exit if its exit status is not an allowed one."""
    started = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env={**os.environ, **variables}, capture_output=True, text=True
    )
    seconds = time.perf_counter() - started
    if done.returncode not in allowed:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return Measured(seconds, done.stdout)


def make_venv(folder, *requirements):
    """Create a virtual environment with these requirements, and return its Python."""
    uv = [find_uv_bin(), "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--compile-bytecode", "--python", folder, *requirements], check=True
    )
    return Path(folder) / "bin" / "python"


def add_against_option(parser):
    """Add `--against PYTHON`, whose parsed value is the `infermatrix` command of that interpreter."""

    def command_beside(python):
        command = Path(python).absolute().with_name("infermatrix")
        if not command.exists():
            raise argparse.ArgumentTypeError(f"there is no infermatrix command beside {python}")
        return str(command)

    parser.add_argument(
        "--against",
        type=command_beside,
        metavar="PYTHON",
        help="Compare only with another checkout, which is installed in this interpreter.",
    )


def side_by_side(label, rounds, seconds_of):
    """Time this checkout and the other in alternating runs, and print the ratio of their times.

    `seconds_of` is called with "this" or "other". The two swap places in every round, so that a drift in the
    machine's speed favours neither.
    """
    orders = (("this", "other"), ("other", "this"))
    times = [{side: seconds_of(side) for side in orders[number % 2]} for number in range(rounds)]
    this, other = (median(each[side] for each in times) for side in orders[0])
    ratios = [each["this"] / each["other"] for each in times]
    print(
        f"{label}: this checkout takes {this:.3f} s and the other {other:.3f} s. The ratio is "
        f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f} in {rounds} rounds).",
        flush=True,
    )
