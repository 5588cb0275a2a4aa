"""What an NVIDIA card's architecture implies about a cell that ran on it."""

from __future__ import annotations

import re
from dataclasses import replace

from harness.domain.job import Outcome
from harness.domain.results import Gpu

FIRST_WITH_TF32 = 8
LACKS_ARCHITECTURE = re.compile(
    r"not compatible with Paddle installation with arch|no kernel image is available|NoKernelImageForDevice"
    r"|CUDNN_STATUS_ARCH_MISMATCH|CUBLAS_STATUS_ARCH_MISMATCH|was not built to work with the selected device"
)


def with_card_precision(outcome: Outcome, card: Gpu | None) -> Outcome:
    """Correct TF32 to f32 on a card that is too old to have it. A framework only says that it is allowed."""
    major = (card.compute_capability or "").partition(".")[0] if card else ""
    if outcome.observation.precision == "tf32" and major.isdecimal() and int(major) < FIRST_WITH_TF32:
        return replace(outcome, observation=outcome.observation.model_copy(update={"precision": "f32"}))
    return outcome


def card_warnings(outcome: Outcome, card: Gpu | None) -> list[str]:
    """Warn if the log says that the build has no kernels for the card. Paddle then gives wrong values."""
    if not LACKS_ARCHITECTURE.search(outcome.log):
        return []
    which = f"{card.name} (compute capability {card.compute_capability})" if card else "this card"
    return [f"this build has no kernels for the architecture of {which}; use one built for it"]
