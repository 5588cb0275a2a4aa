"""Cuts a Markdown report down to the size that GitHub accepts."""

from __future__ import annotations

from collections.abc import Sequence

from harness.report.text import counted

# GitHub drops the whole summary of a step that writes more than 1 MiB.
STEP_SUMMARY_BYTES = 1_000_000
GAP = "\n\n"
TABLE_HEAD_LINES = 2


def within_limit(markdown: str, limit_bytes: int = STEP_SUMMARY_BYTES) -> str:
    """Return the report's start and its closing paragraphs, with a notice in place of what was cut."""
    if _size(markdown) <= limit_bytes:
        return markdown
    blocks = _blocks(markdown)
    # No notice is longer than the one for leaving out everything.
    room = limit_bytes - _size(_notice(blocks, []))
    closing = _closing(blocks, room)
    body = blocks[: len(blocks) - len(closing)]
    opening = _opening(body, room - sum(_size(block + GAP) for block in closing))
    fitted = GAP.join([*opening, _notice(body, opening), *closing])
    return fitted if _size(fitted) <= limit_bytes else ""


def _size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def _blocks(markdown: str) -> list[str]:
    """Split Markdown at blank lines, but never inside a code block."""
    blocks: list[list[str]] = [[]]
    is_fenced = False
    for line in markdown.split("\n"):
        is_fenced ^= line.startswith("```")
        if line.strip() or is_fenced:
            blocks[-1].append(line)
        else:
            blocks.append([])
    return ["\n".join(lines) for lines in blocks if lines]


def _closing(blocks: Sequence[str], room: int) -> list[str]:
    """Return the blocks after the last table or heading, or as many of the last of them as fit."""
    kept: list[str] = []
    for block in reversed(blocks):
        room -= _size(block + GAP)
        if block.startswith(("|", "#")) or room < 0:
            break
        kept.append(block)
    return kept[::-1]


def _opening(blocks: Sequence[str], room: int) -> list[str]:
    """Return as much of the start as fits."""
    kept: list[str] = []
    for block in blocks:
        if _size(block + GAP) <= room:
            kept.append(block)
            room -= _size(block + GAP)
        elif part := _first_rows(block, room - len(GAP)):
            return [*kept, part]
        else:
            break
    # A heading and its captions say nothing without their table.
    for position in reversed(range(len(kept))):
        if kept[position].startswith(("|", "- ")):
            break
        if kept[position].startswith("#"):
            return kept[:position]
    return kept


def _first_rows(block: str, room: int) -> str:
    """Return the first rows of a table or a list that fit. Any other block can't be cut."""
    if not block.startswith(("|", "- ")):
        return ""
    kept = []
    for line in block.split("\n"):
        room -= _size(line) + 1
        if room < 0:
            break
        kept.append(line)
    return "" if block.startswith("|") and len(kept) <= TABLE_HEAD_LINES else "\n".join(kept)


def _notice(blocks: Sequence[str], kept: Sequence[str]) -> str:
    lost = [whole - part for whole, part in zip(_contents(blocks), _contents(kept), strict=True)]
    nouns = ("table row", "other line")
    what = " and ".join(counted(number, noun) for number, noun in zip(lost, nouns, strict=True) if number)
    return f"**Left out to fit the size limit: {what or 'blank lines'}.** The HTML report has every cell."


def _contents(blocks: Sequence[str]) -> tuple[int, int]:
    """Count the table rows and the other lines."""
    rows = sum(max(0, block.count("\n") + 1 - TABLE_HEAD_LINES) for block in blocks if block.startswith("|"))
    return rows, sum(block.count("\n") + 1 for block in blocks if not block.startswith("|"))
