"""Compares text or tokens by their edit distance."""

from __future__ import annotations

import unicodedata

from harness.domain.case import Tensor
from harness.judge.tasks.common import CannotTell, Task

SHOWN = 60


def compare_text(task: Task) -> str | None:
    """Quote the first difference if the error rate is too high, or else return None."""
    from rapidfuzz.distance import Levenshtein

    actual, expected = task.pair
    if expected.size and expected.dtype.kind not in "Uiu":
        raise CannotTell(f"is {expected.dtype}, which is neither text nor tokens")
    got, right = _sequence(actual), _sequence(expected)
    rate = Levenshtein.distance(got, right) / max(1, len(right))
    if rate <= task.comparison.max_error_rate:
        return None
    same = next(
        (i for i, (a, b) in enumerate(zip(got, right, strict=False)) if a != b), min(len(got), len(right))
    )
    shown = slice(max(0, same - SHOWN // 3), max(0, same - SHOWN // 3) + SHOWN)
    return f"reads {got[shown]!r}, not {right[shown]!r}: an error rate of {rate:.3g}"


def _sequence(tensor: Tensor) -> str | list[int]:
    """Return the tokens, or the text with its spacing and line breaks normalised."""
    if tensor.dtype.kind != "U" and tensor.size:
        return list(tensor.reshape(-1).tolist())
    return unicodedata.normalize("NFC", " ".join(" ".join(map(str, tensor.flat)).split()))
