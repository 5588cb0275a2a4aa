"""Lays out pictures side by side."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

MARGIN, LINE = 12, 20
FONT = ImageFont.load_default(14)


def save_panels(panels: Mapping[str, Image.Image], caption: str, path: Path) -> None:
    """Save the pictures in one row, each under its title, with a caption below."""
    width, height = next(iter(panels.values())).size
    column = max(width, *(int(FONT.getlength(title)) for title in panels)) + MARGIN
    total = max(column * len(panels), int(FONT.getlength(caption)) + MARGIN) + MARGIN
    page = Image.new("RGB", (total, height + 2 * (LINE + MARGIN)), "white")
    pen = ImageDraw.Draw(page)
    for position, (title, panel) in enumerate(panels.items()):
        left = MARGIN + position * column
        pen.text((left, MARGIN // 2), title, "black", FONT)
        page.paste(panel, (left, MARGIN + LINE))
        pen.rectangle((left - 1, MARGIN + LINE - 1, left + width, MARGIN + LINE + height), outline="grey")
    pen.text((MARGIN, height + LINE + MARGIN * 3 // 2), caption, "black", FONT)
    page.save(path)
