"""Timing a command, for the benchmarks that compare infermatrix with something bare."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

INFERMATRIX = str(Path(sys.executable).with_name("infermatrix"))
CASES = Path(__file__).parent.parent / "examples" / "cases"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# It would make every start compile its modules again, on both sides.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass
class Measured:
    seconds: float
    out: str


def measure(*command, cwd=None, allowed=(0, 1), **variables):
    started = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env={**os.environ, **variables}, capture_output=True, text=True
    )
    seconds = time.perf_counter() - started
    if done.returncode not in allowed:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return Measured(seconds, done.stdout)


def make_venv(folder, *requirements):
    """Returns its Python."""
    uv = [find_uv_bin(), "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--compile-bytecode", "--python", folder, *requirements], check=True
    )
    return Path(folder) / "bin" / "python"
