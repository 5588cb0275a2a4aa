"""Which files the HTML report may embed."""

import base64
import json

from cell_files import with_files
from made_up_runs import made_run

from harness.report.html.page import html_page


def test_no_file_outside_the_run_is_read(tmp_path):
    root, outside = tmp_path / "run", tmp_path / "private"
    with_files(tmp_path, "private")
    cells = [
        with_files(root, "dots", folder="../private"),
        with_files(root, "absolute", folder=str(outside)),
        with_files(root, "linked-folder", folder="link"),
        with_files(root, "names", pictures=["../../private/a.png", str(outside / "a.png"), "b.png", "\x00"]),
    ]
    (root / "link").symlink_to(outside)
    (root / "names/b.png").symlink_to(outside / "a.png")
    (root / "names/timing-log.txt").symlink_to(outside / "log.txt")
    text = html_page(made_run(cells, root))
    assert "start of names" in text and "start of private" not in text
    assert base64.b64encode((outside / "a.png").read_bytes()).decode() not in text
    assert json.loads(text.partition('id="data">')[2].partition("</script>")[0])["left_out"] == 11
