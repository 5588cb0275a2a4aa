"""Draws detections or keypoints on the input image, with the reference beside the result."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from harness.domain.case import Case, Tensor, open_tensor
from harness.domain.sources import Comparison
from harness.judge.tasks import detections, keypoints
from harness.judge.tasks.common import CannotTell
from harness.pictures.panels import FONT, save_panels

SIDE = 640
MAX_BOXES = 50
COLOURS = ("#ff3b30", "#00d0ff", "#ffd60a", "#34c759", "#ff6bd6", "#ff9500", "#9d8cff")
Outputs = Mapping[str, Tensor]


def draw_scene(
    case: Case, lead: str, comparison: Comparison, sides: Mapping[str, Outputs], path: Path
) -> None:
    """Save one panel for each of `sides`, the first of which is the reference.

    Only the first image of a batch is drawn.
    """
    photo = _photo(case)
    zoom = SIDE / max(photo.size)
    canvas = photo.resize((max(1, round(photo.width * zoom)), max(1, round(photo.height * zoom))))
    draw = _boxes if comparison.method == "detections" else _points
    frame = _frame(next(iter(sides.values())), lead, comparison) or photo.size[::-1]
    scale = np.array(canvas.size) / np.array(frame[::-1])
    panels = {}
    for title, outputs in sides.items():
        panel, count = canvas.copy(), "none that can be read"
        with suppress(CannotTell):
            count = str(draw(ImageDraw.Draw(panel), outputs, lead, comparison, scale))
        panels[f"{title}: {count}"] = panel
    save_panels(panels, f"The {comparison.method} in {lead[:40]!a} that reach the threshold.", path)


def _photo(case: Case) -> Image.Image:
    """Return the case's image file, or the first input that looks like an image, or a grey square."""
    if case.photo is not None:
        with Image.open(case.photo) as opened:
            return opened.convert("RGB")
    for tensor in map(open_tensor, case.inputs.values()):
        plane = tensor[0] if tensor.ndim == 4 and len(tensor) else tensor
        plane = plane.transpose(1, 2, 0) if plane.ndim == 3 and plane.shape[0] in (1, 3) else plane
        if (
            plane.ndim == 3
            and plane.shape[2] in (1, 3)
            and min(plane.shape[:2]) > 4
            and plane.dtype.kind in "iuf"
        ):
            values = np.nan_to_num(plane.astype(np.float32), posinf=0, neginf=0)
            values = (values - values.min()) * 255 / (np.ptp(values) or 1)
            return Image.fromarray(np.broadcast_to(values, (*plane.shape[:2], 3)).astype(np.uint8))
    return Image.new("RGB", (SIDE, SIDE), "grey")


def _frame(reference: Outputs, lead: str, comparison: Comparison) -> tuple[int, int] | None:
    """Return the height and width that the coordinates refer to, or None if they are the input's pixels."""
    if comparison.frame is not None:
        return comparison.frame
    if comparison.method == "detections":
        coordinates = detections.decode(reference, lead, comparison, detections.threshold_of(comparison))[
            0
        ].boxes
    elif (found := keypoints.decode(reference, lead, comparison)).bins:
        return found.bins
    else:
        coordinates = found.points
    return (1, 1) if coordinates.size and np.abs(coordinates).max() <= 2 else None


def _boxes(
    pen: ImageDraw.ImageDraw, outputs: Outputs, lead: str, comparison: Comparison, scale: Tensor
) -> int:
    """Draw the best boxes, and return the number that reach the threshold."""
    images = detections.decode(outputs, lead, comparison, detections.threshold_of(comparison))
    if not images:
        return 0
    found = images[0]
    for box, score, label in list(zip(found.boxes, found.scores, found.labels, strict=True))[:MAX_BOXES][
        ::-1
    ]:
        corners = np.sort(np.nan_to_num(box.reshape(2, 2) * scale).clip(-SIDE, 2 * SIDE), axis=0)
        name = f"{label:g}" if found.labels.dtype.kind in "iuf" else ascii(str(label))[1:-1]
        colour = COLOURS[sum(name.encode()) % len(COLOURS)]
        pen.rectangle(corners.reshape(-1).tolist(), outline=colour, width=2)
        place = tuple(corners[0].clip(0) + 3)
        pen.text(place, f"{name}: {score:.2f}", colour, FONT, stroke_width=2, stroke_fill="black")
    return len(found.scores)


def _points(
    pen: ImageDraw.ImageDraw, outputs: Outputs, lead: str, comparison: Comparison, scale: Tensor
) -> int:
    """Draw the confident keypoints, and return their number."""
    found = keypoints.decode(outputs, lead, comparison)
    shown = np.flatnonzero(found.confident(comparison))
    for number in shown[: 10 * MAX_BOXES]:
        x, y = np.nan_to_num(found.points[number, :2] * scale).clip(-SIDE, 2 * SIDE)
        colour = COLOURS[number % len(COLOURS)]
        pen.ellipse((x - 4, y - 4, x + 4, y + 4), colour, "black")
        pen.text((x + 6, y - 8), str(number), colour, FONT, stroke_width=2, stroke_fill="black")
    return len(shown)
