"""Makes docs/report.png from a stored run's HTML report, with a failing cell opened.

python benchmarks/screenshot.py RUN_FOLDER
"""

from __future__ import annotations

import io
import sys
from pathlib import Path

from PIL import Image
from support import chromium

from harness.domain.status import FAILURES
from harness.report.html.page import html_page
from harness.store.reader import find_run, read_run

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / "docs" / "report.png"
MOST_BYTES = 200_000


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    run = read_run(find_run(sys.argv[1], Path("results")))
    failing = [position for position, cell in enumerate(run.cells) if cell.status in FAILURES]
    if not failing:
        sys.exit("This run has no failing cell to open.")
    chosen = max(failing, key=lambda position: any(each.pictures for each in run.cells[position].outputs))
    # The picture is published, so it shows the source's name without its local path.
    source = Path(run.header.source)
    run = run.model_copy(update={"header": run.header.model_copy(update={"arguments": [source.name]})})
    with chromium.headless_chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 1000}, color_scheme="light")
        page.set_content(html_page(run))
        page.click(f".cell[data-cell='{chosen}']")
        page.mouse.move(0, 0)
        picture = Image.open(io.BytesIO(page.screenshot()))
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        TARGET, optimize=True
    )
    size = TARGET.stat().st_size
    print(f"{TARGET.relative_to(ROOT)}: {size / 1000:.0f} kB")
    if size > MOST_BYTES:
        sys.exit("That is too large for the README.")


if __name__ == "__main__":
    main()
