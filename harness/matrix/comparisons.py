"""A case's `compare` key."""

from __future__ import annotations

from harness.domain.sources import BOXES, EVERY_OUTPUT, Comparison, Method
from harness.errors import BadInput, suggest
from harness.matrix.case_schema import ComparisonSection

KEYS: dict[Method, tuple[str, ...]] = {
    "elementwise": ("rtol", "atol"),
    "cosine": ("min", "axis"),
    "top-k": ("k", "axis"),
    "detections": (
        *("scores", "labels", "columns", "format", "activation", "background"),
        *("threshold", "iou", "score_tolerance", "frame"),
    ),
    "keypoints": ("scores", "y", "heatmaps", "columns", "threshold", "distance", "frame"),
    "masks": ("min", "axis", "threshold"),
    "text": ("max_error_rate",),
}
COLUMNS = {
    "detections": ("x1", "y1", "x2", "y2", "x", "y", "cx", "cy", "w", "h", "score", "label", "_"),
    "keypoints": ("x", "y", "z", "score", "_"),
}


def read_comparison(output: str, section: ComparisonSection) -> Comparison:
    given = section.model_dump(exclude_unset=True, exclude={"method"})
    for key in given.keys() - KEYS[section.method]:
        raise BadInput(f"`{key}` has no effect on {section.method}", suggest(key, KEYS[section.method]))
    if section.columns is not None:
        given["columns"] = _columns(section.columns, section.method)
    comparison = Comparison(section.method, **given)
    if comparison.partners and output == EVERY_OUTPUT:
        hint = "Set it on the output with the coordinates: `compare: {boxes: {method: ..., scores: ...}}`."
        raise BadInput("this comparison joins several outputs, and is set on none", hint)
    if section.method == "detections" and not (comparison.scores or "score" in (comparison.columns or ())):
        hint = "Give `scores: OUTPUT`; or, if one output has it all, `columns: x1 y1 x2 y2 score label`."
        raise BadInput("where the detections' scores are is not said", hint)
    return comparison


def _columns(typed: list[str], method: Method) -> tuple[str, ...]:
    for name in typed:
        if name not in COLUMNS[method]:
            raise BadInput(f"unknown column '{name}'", suggest(name, COLUMNS[method]))
    needed = list(BOXES.values()) if method == "detections" else [("x", "y")]
    if not any(set(each) <= set(typed) for each in needed):
        choices = "; ".join(" ".join(sorted(each)) for each in needed)
        raise BadInput("`columns` lacks a coordinate", f"It needs one of: {choices}. Write _ for any other.")
    return tuple(typed)
