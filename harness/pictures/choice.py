"""Chooses the pictures that suit an output, and draws them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.domain.case import Case, open_tensor
from harness.domain.sources import comparison_for
from harness.judge.comparing import with_own_tolerance
from harness.judge.tasks.common import CannotTell
from harness.judge.tolerance import Context
from harness.pictures.difference import draw_difference
from harness.pictures.scene import draw_scene


def draw_output(
    name: str,
    actual: Mapping[str, Path],
    expected: Mapping[str, Path],
    case: Case,
    context: Context,
    stem: Path,
) -> list[Path]:
    """Draw the output's pictures and return their files, which are named after `stem` and lie beside it."""
    lead, comparison = comparison_for(name, case.spec.compare)
    members, drawn = [lead, *comparison.partners], []
    if (
        comparison.method in ("detections", "keypoints")
        and name == lead
        and set(members) <= actual.keys() & expected.keys()
    ):
        sides = {
            title: {each: open_tensor(files[each]) for each in members}
            for title, files in (("reference", expected), ("result", actual))
        }
        with suppress(CannotTell, IndexError):
            draw_scene(
                case, lead, comparison, sides, path := stem.with_name(f"{comparison.method}-{stem.name}.png")
            )
            drawn.append(path)
    got, right = open_tensor(actual[name]), open_tensor(expected[name])
    if (
        got.size == right.size > 0
        and got.squeeze().shape == right.squeeze().shape
        and {got.dtype.kind, right.dtype.kind} <= set("biuf")
    ):
        path = stem.with_name(f"difference-{stem.name}.png")
        draw_difference(name, got.reshape(right.shape), right, with_own_tolerance(context, comparison), path)
        drawn.append(path)
    return drawn
