"""Checks what `bisect` and `diagnose` find against the truth.json of each known-bug case.

    python benchmarks/investigations.py [--step map|between|diagnose] [--case NAME] [--folder FOLDER]

map        `bisect --all` must give the known transitions.
between    From a good release to a bad one, `bisect` may test ceil(log2 n) + 3 releases for each transition.
diagnose   `diagnose` must find a workaround if one is known, and repro.py must work in a fresh environment.
"""

from __future__ import annotations

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from known_bugs import Series, find_series, matrix_for
from measuring import CASES
from uv import find_uv_bin

Check = tuple[bool, str]


def infermatrix(verb: str, series: Series, folder: Path, *arguments: str) -> dict[str, Any]:
    """Run a command on one series, and return the JSON that it prints."""
    path = folder / "matrix.yaml"
    path.write_text(json.dumps(matrix_for({"case": series}, voted=False, everything=False)))
    command = [sys.executable, "-m", "harness", verb, str(path), "--format", "json", *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, check=False, cwd=folder)
    if not finished.stdout:
        sys.exit(finished.stderr)
    found: dict[str, Any] = json.loads(finished.stdout)
    return found


def true_boundaries(series: Series) -> list[tuple[str, str]]:
    """List the pairs of neighbouring releases whose known statuses differ."""
    ordered = series.releases(everything=True)
    return [(a, b) for a, b in pairwise(ordered) if series.statuses[a] != series.statuses[b]]


def check_map(series: Series, folder: Path) -> Iterator[Check]:
    """Check that `bisect --all` finds the known transitions, and none for a flaky case."""
    found = infermatrix("bisect", series, folder, "--all")
    pairs = [(each["before"], each["after"]) for each in found["transitions"]]
    if series.truth["flaky"]:
        yield not pairs and bool(found["flaky"]), f"{len(found['flaky'])} flaky releases, transitions {pairs}"
        return
    known = [pair for pair in pairs if set(pair) <= series.statuses.keys()]
    probed = found["probed"]
    wrong = [
        version for version in series.statuses if probed.get(version) not in series.right_answers(version)
    ]
    beyond = [pair for pair in pairs if pair not in known]
    text = f"{known}" + (f"; before the truth's releases, {beyond}" if beyond else "")
    yield (
        known == true_boundaries(series) and not wrong,
        text + (f"; {len(wrong)} statuses differ" if wrong else ""),
    )


def check_between(series: Series, folder: Path) -> Iterator[Check]:
    """Bisect each boundary between passing and failing releases, starting as far from it as possible."""
    ordered = series.releases(everything=True)
    stretches = [list(group) for _, group in groupby(ordered, lambda each: series.statuses[each] == "pass")]
    for older, newer in pairwise(stretches):
        good, bad = (older[0], newer[-1]) if series.statuses[older[0]] == "pass" else (newer[-1], older[0])
        found = infermatrix("bisect", series, folder, "--good", good, "--bad", bad)
        pairs = [(each["before"], each["after"]) for each in found["transitions"]]
        tested, listed = len(found["probed"]), len(found["releases"])
        limit = (math.ceil(math.log2(listed)) + 3) * max(1, len(pairs))
        is_right = (older[-1], newer[0]) in pairs and set(pairs) <= set(true_boundaries(series))
        yield is_right and tested <= limit, f"{pairs} from {tested} of {listed} releases, limit {limit}"


def check_diagnosis(series: Series, folder: Path) -> Iterator[Check]:
    """Diagnose the newest failing release, preferring one in which the known workaround helps."""
    ordered = series.releases(everything=True)
    failing = [each for each in ordered if series.statuses[each] not in ("pass", "unsupported")]
    with_workaround = series.truth.get("by_version_with_workaround", {})
    bad = [each for each in failing if with_workaround.get(each) == "pass"] or failing
    if not bad:
        return
    found = infermatrix("diagnose", series, folder, "--version", bad[-1], "--out", "out")
    if found["reproducer"] is None:
        yield False, f"{bad[-1]} is {found['status']} here"
        return
    workarounds = [each["change"] for each in found["cures"]]
    nodes = found["reduced"]["nodes"] if found["reduced"] else "all"
    exits = script_exits(found, folder)
    is_right = (bool(workarounds) or not series.truth["workaround"]) and exits == [1] + [0] * (len(exits) - 1)
    yield (
        is_right and len(exits) > 1,
        f"{bad[-1]}: {nodes} nodes, repro.py exits {exits}, workarounds {workarounds}",
    )


def script_exits(found: dict[str, Any], folder: Path) -> list[int]:
    """Run repro.py in an environment built from requirements.txt alone, and return its exit statuses.

    It runs as it is, then with the workaround, and then on a good release.
    """
    uv, python = [find_uv_bin(), "--quiet"], str(folder / "venv" / "bin" / "python")
    subprocess.run([*uv, "venv", "--python", sys.executable, str(folder / "venv")], check=True)

    def install(*arguments: str) -> None:
        subprocess.run([*uv, "pip", "install", "--python", python, *arguments], check=True, cwd=folder)

    def script(*arguments: str) -> int:
        return subprocess.run(
            [python, "out/repro.py", *arguments], capture_output=True, cwd=folder
        ).returncode

    install("--no-deps", "--requirement", "out/requirements.txt")
    exits = [script(), *([script("--workaround")] if found["workarounds"] else [])]
    good = [each["version"] for each in found["script_checks"][1:] if not each["with_workaround"]]
    if good:
        (folder / "left-out.txt").write_text("openvino-telemetry")
        install(f"{found['series']['package']}=={good[0]}", "--excludes", "left-out.txt")
        exits.append(script())
    return exits


STEPS = {"map": check_map, "between": check_between, "diagnose": check_diagnosis}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path, default=CASES, help="default: examples/cases")
    parser.add_argument("--step", choices=STEPS, action="append", help="default: each in turn")
    parser.add_argument("--case", default="", help="run only the cases whose name contains this")
    arguments = parser.parse_args()
    cases = {
        name: each for name, each in find_series(arguments.folder, False).items() if arguments.case in name
    }
    if not cases:
        parser.error(f"there is no such truth.json under {arguments.folder}")
    misses = 0
    for step in arguments.step or STEPS:
        verdicts = []
        for name, series in cases.items():
            with tempfile.TemporaryDirectory() as folder:
                start = time.monotonic()
                for is_right, text in STEPS[step](series, Path(folder)):
                    verdicts.append(is_right)
                    seconds, start = time.monotonic() - start, time.monotonic()
                    print(f"  {'ok  ' if is_right else 'MISS'} {name} ({seconds:.0f} s): {text}", flush=True)
        print(f"{step}: {sum(verdicts)} of {len(verdicts)} agree", flush=True)
        misses += verdicts.count(False)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
