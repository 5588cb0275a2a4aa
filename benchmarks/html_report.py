"""Times how long an HTML report of 10,000 cells takes to write, load and use.

    python benchmarks/html_report.py

The runs are made up. Every cell is timed over 10 rounds, one in 20 fails with its own log and picture, and
there are 30 earlier nights. A time in the browser lasts until the next painted frame, and is the median of 5.
"""

from __future__ import annotations

import random
import statistics
import tempfile
import time
from itertools import product
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page
from support import chromium, made_up_runs

from harness.domain.results import CellResult
from harness.report.html.page import html_page

SHAPES = {
    "1,288 cases x 8 releases": (1288, 8, ["cpu"], 1),
    "2 tables of 250 releases x 4 devices x 5 configs": (2, 250, ["cpu", "cuda", "cuda.1", "tensorrt"], 5),
}
NIGHTS, ROUNDS, REPEATS = 30, 10, 5
PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
SEARCH = "const box = document.querySelector('[name=text]'); box.value = '{}';" + (
    "box.dispatchEvent(new Event('input', {{bubbles: true}}))"
)
ACTIONS = {
    "filter": SEARCH.format("mismatch"),
    "clear the filter": SEARCH.format(""),
    "open a cell": "document.querySelector('.cell.bad').click()",
    "close it": "document.querySelector('#panel header button').click()",
    "show more": "document.querySelector('#more').click()",
    "latency view": "document.querySelector('[value=latency]').click()",
    "history view": "document.querySelector('[value=history]').click()",
}


def timed_cell(folder: Path, rng: random.Random, version: str, **identity: str) -> CellResult:
    """Make up a timed cell. If it fails, write its log and picture too."""
    rounds = sorted(rng.gauss(10, 0.5) for _ in range(ROUNDS))
    latency = {"median_ms": statistics.median(rounds), "p90_ms": rounds[-1], "samples": 200}
    latency |= {"rounds_ms": rounds, "low_ms": rounds[0], "high_ms": rounds[-1]}
    packages = {"onnxruntime": version, **{f"package-{number}": "1.2.3" for number in range(12)}}
    environment = {"kind": "venv", "python": "3.11", "packages": packages, "framework_build": version}
    status = "mismatch" if rng.random() < 0.05 else "pass"
    output = {"name": "y", "status": status, "shape": [1, 1000], "max_abs_error": rng.random()}
    name = f"cells/{rng.getrandbits(128):x}"
    if status != "pass":
        (folder / name).mkdir(parents=True)
        (folder / name / "log.txt").write_text(rng.randbytes(20_000).hex("\n", 40))
        Image.frombytes("L", (160, 160), rng.randbytes(160 * 160)).save(folder / name / "difference-0.png")
        output["pictures"] = ["difference-0.png"]
    return made_up_runs.made_cell(
        version, status, latency=latency, environment=environment, outputs=[output], folder=name, **identity
    )


def browser_times(page: Page, path: Path) -> dict[str, float]:
    """Load the report, perform each action on it, and return the milliseconds that each took."""
    page.goto("about:blank")
    page.goto(path.as_uri())
    times = {"load": page.evaluate(f"async () => {{ {PAINTED}; return performance.now() }}")}
    for label, action in ACTIONS.items():
        steps = f"const start = performance.now(); {action}; {PAINTED}; return performance.now() - start"
        times[label] = page.evaluate(f"async () => {{ {steps} }}")
    return times


def measure(page: Page, folder: Path, cases: int, releases: int, devices: list[str], configs: int) -> None:
    """Write a report of this shape, and print its size and times."""
    rng = random.Random(0)
    cells = [
        timed_cell(folder, rng, f"1.{release}.0", case=f"case-{case}", device=device, config=f"c{config}")
        for case, release, device, config in product(range(cases), range(releases), devices, range(configs))
    ]
    start, path = time.perf_counter(), folder / "report.html"
    history = (made_up_runs.made_run(cells, f"night-{day}", day) for day in range(1, NIGHTS + 1))
    path.write_text(html_page(made_up_runs.made_run(cells, folder), history))
    seconds = time.perf_counter() - start
    print(f"  {len(cells):,} cells, {path.stat().st_size / 1e6:.1f} MB, written in {seconds:.1f} s")
    repeats = [browser_times(page, path) for _ in range(REPEATS)]
    for label in repeats[0]:
        print(f"  {label}: {statistics.median(each[label] for each in repeats):.0f} ms", flush=True)


def main() -> None:
    with chromium.headless_chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        for label, shape in SHAPES.items():
            print(label)
            with tempfile.TemporaryDirectory() as name:
                measure(page, Path(name), *shape)


if __name__ == "__main__":
    main()
