"""The HTML report, opened from a file in a real browser."""

import shlex

import pytest
from cell_files import with_files
from chromium import find_chromium, headless_chromium
from made_up_runs import HOST, made_cell, made_change, made_run
from playwright.sync_api import expect
from project import case, require

from harness.domain.changes import Diff, Difference
from harness.domain.results import FixedKnown, OutputResult
from harness.domain.status import STATUSES
from harness.report.changes import change_sentence
from harness.report.findings import tally
from harness.report.html import attachments
from harness.report.html.page import html_page
from harness.store.reader import find_run, read_run

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def page():
    require(find_chromium(), "Chromium")
    with headless_chromium() as browser:
        yield browser.new_context(offline=True).new_page()


@pytest.fixture
def show(page, tmp_path):
    """Opens a report. Afterwards, it must have asked for nothing, and raised and logged nothing."""
    path, troubles = tmp_path / "report.html", []

    def on_request(request):
        if request.url != path.as_uri() and not request.url.startswith("data:"):
            troubles.append(request.url)

    def on_message(message):
        troubles.append(str(message))

    def open_report(run, history=(), diff=None, width=1280, scheme="light"):
        path.write_text(html_page(run, history, diff), encoding="ascii")
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(color_scheme=scheme)
        page.goto(path.as_uri())
        return page

    listeners = {"request": on_request, "console": on_message, "pageerror": on_message}
    for event, listener in listeners.items():
        page.on(event, listener)
    yield open_report
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert troubles == []


def drawn(page):
    return page.locator(".cell").evaluate_all("(all) => all.map((each) => Number(each.dataset.cell))")


def opened(page, position):
    page.click(f".cell[data-cell='{position}']")
    return page.text_content("#panel")


def timed(version, median, status="pass", verdict=None, against="", **fields):
    latency = {"median_ms": median, "p90_ms": median * 2, "samples": 50, **fields.pop("latency", {})}
    if verdict:
        change = {"verdict": verdict, "against": against, "ratio": 0.5, "low": 0.4, "high": 0.6, "rounds": 9}
        latency["versus_previous"] = change
    return made_cell(version, status, latency=latency, **fields)


def test_a_real_mismatch_shows_its_picture_and_a_command_that_reruns_it(project, show):
    project.matrix(
        {"pad, pool": case("pad-avgpool-fusion")}, {"onnxruntime": {"versions": ["1.18.1", "1.19.0"]}}
    )
    assert project.run().code == 1
    run = read_run(find_run(None, project.folder / "results"))
    page = show(run)
    assert page.inner_text("h1") == "1 unexpected failure" and page.inner_text("#tally") == tally(run)
    assert "It passes in 1.18.1" in page.inner_text("#findings")
    assert page.locator(".cell .status").all_text_contents() == ["✓pass", "≠mismatch: region"]
    text = opened(page, 1)
    assert run.cells[1].message in text and f"numpy{run.cells[1].environment.packages['numpy']}" in text
    assert (
        page.locator("#panel img").evaluate("(image) => image.decode().then(() => image.naturalWidth)") > 100
    )
    program, *arguments = shlex.split(page.text_content("#command"))
    again = project.command(*arguments, "--dry-run", "--format", "json")
    assert program == "infermatrix" and [cell["id"] for cell in again.cells] == [run.cells[1].id]


@pytest.mark.parametrize("width", [1280, 360])
def test_the_keyboard_moves_opens_and_comes_back(show, width):
    devices = ("cpu", "cuda", "tensorrt")
    cells = [made_cell(f"1.{n}", device=device) for n in (8, 9, 10) for device in devices]
    del cells[4]
    page = show(made_run(cells), width=width)
    page.focus("#results")

    def after(key):
        page.keyboard.press(key)
        return page.evaluate("document.activeElement.dataset.cell ?? document.activeElement.id")

    keys = ("Tab", "ArrowRight", "ArrowDown", "End", "ArrowUp", "ArrowLeft", "ArrowLeft", "Enter", "Escape")
    assert [after(key) for key in keys] == ["0", "1", "6", "7", "4", "3", "3", "panel-title", "3"]
    assert not page.is_visible("#panel")
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    assert page.locator(".cell[tabindex='0']").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_changes_are_listed_and_filters_narrow_the_grid(show):
    cells = [
        made_cell("1.0"),
        made_cell("1.1", "error", message="Bad Kernel"),
        made_cell("1.1", "unsupported", device="cuda"),
        made_cell("1.1", "crash", block="other", known=True),
    ]
    lost = made_change(cells[2], "broke", regression=True)
    driver = Difference(what="driver", old="550", new="560")
    diff = Diff(old="a", new="b", changes=[lost], differences=[driver], notes=["A run was skipped."])
    page = show(
        made_run(cells, fixed_known=[FixedKnown(where="matrix.yaml:9", reason="old", cells=2)]), diff=diff
    )
    assert page.inner_text("h1") == "1 regression, 1 unexpected failure"
    for words in (change_sentence(lost), "driver: 550 → 560", "A run was skipped."):
        assert words in page.text_content("#changes")
    assert "matrix.yaml:9" in page.inner_text("#fixed-known")
    for name, value, wanted in (("status", "pass", [0]), ("block", "other", [3]), ("device", "cuda", [2])):
        page.select_option(f"[name={name}]", value)
        assert drawn(page) == wanted
        page.select_option(f"[name={name}]", "")
    for name, wanted in (("unexpected", [1]), ("changed", [2])):
        page.check(f"[name={name}]")
        assert drawn(page) == wanted
        page.uncheck(f"[name={name}]")
    page.fill("[name=text]", "kernel 1.1")
    assert drawn(page) == [1] and page.inner_text("#count") == "1 of 4 cells match."
    page.click("#changes button")
    assert change_sentence(lost) in page.text_content("#panel")


def test_latency_has_intervals_and_a_wrong_result_never_wins(show):
    interval = {"low_ms": 5, "high_ms": 15, "rounds_ms": [5, 10, 15], "p99_ms": 31, "load_ms": 32}
    first = timed("1.0", 10, latency={**interval, "compile_ms": 33, "first_ms": 34, "peak_memory_mb": 35})
    right = timed("1.1", 5, verdict="faster", against=first.id)
    wrong = timed("1.2", 2.5, "mismatch", verdict="faster", against=right.id)
    page = show(made_run([first, right, wrong, timed("1.3", 5, verdict="slower", against=wrong.id)]))
    assert ["faster" in text for text in page.locator(".cell").all_inner_texts()] == [
        False,
        True,
        False,
        False,
    ]
    text = opened(page, 0)
    for words in ("5.00 ms to 15.0 ms", "p9931.0", "Load32.0", "Compile33.0", "First run34.0", "35 MB"):
        assert words in text
    assert "faster: 0.50 times the time of 1.0 on cpu, 99% interval 0.40 to 0.60" in opened(page, 1)
    assert "no verdict against 1.1" in opened(page, 2)
    page.check("[value=latency]")
    assert page.locator("#results .note").all_text_contents() == ["", "faster \xd70.50", "wrong", ""]
    assert (
        page.locator("#results .wrong .cross").count() == 1 and page.locator("#results circle").count() == 3
    )
    bar = page.locator("#results .interval").evaluate("(bar) => [bar.getBBox().x, bar.getBBox().width]")
    dots = page.locator("#results circle").evaluate_all("(all) => all.map((dot) => dot.cx.baseVal.value)")
    assert dots[:2] == pytest.approx([bar[0] + bar[1] / 2, bar[0]], abs=0.2)


def test_machines_have_their_own_columns_and_charts(show):
    cards = {"aa": "Tesla P40", "bb": "NVIDIA H100"}
    cells = [timed(v, 3, device="cuda", machine=key, hardware=cards[key]) for key in cards for v in "12"]
    page = show(made_run(cells, machines=dict.fromkeys(cards, HOST)))
    headings = [text.splitlines()[0] for text in page.locator("thead th").all_inner_texts()]
    assert headings == ["version", *cards.values()] and drawn(page) == [0, 2, 1, 3]
    assert "It ran on bench (machine bb)" in opened(page, 2)
    page.check("[value=latency]")
    assert [figure.locator(".point").count() for figure in page.locator("figure").all()] == [2, 2]


def test_history_follows_latest_across_releases_and_shows_no_times(show):
    nights = [
        [timed("1.0", 77, requested="latest")],
        [made_cell("1.0", case="another")],
        [timed("1.1", 77, "crash", requested="latest", known=True)],
    ]
    history = (made_run(cells, f"night-{day}", day) for day, cells in enumerate(nights, 1))
    page = show(made_run([made_cell("1.2", "mismatch", requested="latest")]), history)
    page.check("[value=history]")
    assert page.locator("#results td").evaluate_all("(all) => all.map((each) => each.title)") == [
        "2026-01-31: 1.2, mismatch",
        "2026-01-03: 1.1, crash, known",
        "2026-01-02: not run",
        "2026-01-01: 1.0, pass",
    ]
    assert " ms" not in page.inner_text("#results")


def test_every_status_has_a_sign_and_enough_contrast_in_both_themes(show):
    cells = [made_cell(f"1.{n}", status, known=status == "flaky") for n, status in enumerate(STATUSES)]
    colours = """(all) => all.map((cell) => [cell, cell.matches('.neutral') ? cell.closest('.card') : cell])
        .map(([text, fill]) => [getComputedStyle(text).color, getComputedStyle(fill).backgroundColor])"""

    def luminance(colour):
        channels = [((int(each) / 255 + 0.055) / 1.055) ** 2.4 for each in colour[4:-1].split(",")]
        return 0.05 + sum(
            weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
        )

    page, seen = show(made_run(cells)), []
    assert len(set(page.locator(".cell .sign").all_inner_texts())) == len(STATUSES)
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        seen.append(page.locator(".cell").evaluate_all(colours))
        for pair in seen[-1]:
            darker, lighter = sorted(map(luminance, pair))
            assert lighter / darker >= 4.5, pair
    assert seen[0] != seen[1]


def test_text_stays_text(show, tmp_path):
    markup = "</script><!--<script><img id=made src=x>\"'&amp;{{ 7 }}é"
    text = f"{markup}\x1b[31m\x00\ud800\u202e"
    (tmp_path / "log.txt").write_bytes(markup.encode() + b"\x1b[31mred\xff")
    names = dict.fromkeys(
        ("id", "case", "block", "device", "config", "message", "reference", "hardware"), text
    )
    output = OutputResult(name="y", status="mismatch", max_abs_error=float("inf")).model_copy(
        update={"name": text}
    )
    cell = timed("1.0", 1, "mismatch", folder=".")
    cell = cell.model_copy(update={**names, "outputs": [output], "settings": {text: text}})
    run = made_run([made_cell()], tmp_path, source=markup, finished=None).model_copy(update={"cells": [cell]})
    page = show(run, diff=Diff(old="a", new="b", changes=[]).model_copy(update={"notes": [text]}))
    assert page.inner_text("h1") == "The run did not finish"
    page.select_option("[name=block]", index=1)
    assert f"{markup}red" in opened(page, 0)
    for place in ("#findings", "#changes", "#results h2", "#panel-title", "#command"):
        shown = page.text_content(place)
        assert markup[:20] in shown and not {"\x1b", "\x00", "\u202e"} & set(shown) and "[31m" not in shown
    assert page.locator("#made").count() == 0 and page.locator("script").count() == 2


def test_a_large_run_is_drawn_in_batches_with_its_failures_first(show):
    cells = [made_cell(f"1.{n}") for n in range(700)] + [made_cell(status="crash", case="last")]
    page = show(made_run(cells))
    first = drawn(page)
    assert first[0] == 700 and len(first) < len(cells)
    page.locator(".cell").last.press("ArrowDown")
    expect(page.locator(".cell:focus")).to_have_attribute("data-cell", str(first[-1] + 1))
    assert sorted(drawn(page)) == list(range(701)) and not page.is_visible("#more")


def test_logs_and_pictures_are_bounded_and_unexpected_failures_get_the_room(show, tmp_path, monkeypatch):
    cells = [with_files(tmp_path, "known", known=True), with_files(tmp_path, "fresh")]
    monkeypatch.setattr(attachments, "ALL_LOGS_BYTES", 20_000)
    monkeypatch.setattr(attachments, "ALL_PICTURES_BYTES", (tmp_path / "fresh/a.png").stat().st_size)
    page = show(made_run(cells, tmp_path))
    assert "2 files" in page.inner_text("#left-out")
    text = opened(page, 1)
    assert "start of fresh" in text and "bytes left out" in text and "end of fresh" in text
    assert page.locator("#panel img").count() == 1
    text = opened(page, 0)
    assert "log.txt was left out" in text and "a.png was left out" in text and "of known" not in text
