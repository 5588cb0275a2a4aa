"""Do `bisect` and `diagnose` find what is known? Checks both against each truth.json in FOLDER.

    python benchmarks/investigations.py FOLDER [--step map|between|diagnose] [--case NAME]

map        `bisect --all` gives the truth's transitions
between    from a good release to a bad one, it tests at most ceil(log2 n) + 3 releases for each transition
diagnose   it finds a cure where the truth has one, and repro.py works in a fresh environment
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
from uv import find_uv_bin

Check = tuple[bool, str]


def infermatrix(verb: str, series: Series, folder: Path, *arguments: str) -> dict[str, Any]:
    path = folder / "matrix.yaml"
    path.write_text(json.dumps(matrix_for({"case": series}, voted=False, everything=False)))
    command = [sys.executable, "-m", "harness", verb, str(path), "--format", "json", *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, check=False, cwd=folder)
    if not finished.stdout:
        sys.exit(finished.stderr)
    found: dict[str, Any] = json.loads(finished.stdout)
    return found


def true_boundaries(series: Series) -> list[tuple[str, str]]:
    ordered = series.releases(everything=True)
    return [(a, b) for a, b in pairwise(ordered) if series.statuses[a] != series.statuses[b]]


def check_map(series: Series, folder: Path) -> Iterator[Check]:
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
    """Across each boundary of a good stretch, from the far ends of the stretches on either side."""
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
    ordered = series.releases(everything=True)
    failing = [each for each in ordered if series.statuses[each] not in ("pass", "unsupported")]
    cured = series.truth.get("by_version_with_workaround", {})
    bad = [each for each in failing if cured.get(each) == "pass"] or failing
    if not bad:
        return
    found = infermatrix("diagnose", series, folder, "--version", bad[-1], "--out", "out")
    if found["reproducer"] is None:
        yield False, f"{bad[-1]} is {found['status']} here"
        return
    cures = [cure["change"] for cure in found["cures"]]
    nodes = found["reduced"]["nodes"] if found["reduced"] else "all"
    exits = script_exits(found, folder)
    is_right = (bool(cures) or not series.truth["workaround"]) and exits == [1] + [0] * (len(exits) - 1)
    yield is_right and len(exits) > 1, f"{bad[-1]}: {nodes} nodes, repro.py exits {exits}, cures {cures}"


def script_exits(found: dict[str, Any], folder: Path) -> list[int]:
    """From requirements.txt alone; then with the workaround, and after an upgrade or downgrade."""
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
    parser.add_argument("folder", type=Path)
    parser.add_argument("--step", choices=STEPS, action="append", help="default: each in turn")
    parser.add_argument("--case", default="", help="only those whose name holds this")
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
