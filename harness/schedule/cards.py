"""What the card itself tells us about a GPU cell."""

from __future__ import annotations

import re
from dataclasses import replace

from harness.domain.outcome import Outcome
from harness.domain.results import Gpu

FIRST_WITH_TF32 = 8
LACKS_ARCHITECTURE = re.compile(
    r"not compatible with Paddle installation with arch|no kernel image is available|NoKernelImageForDevice"
    r"|CUDNN_STATUS_ARCH_MISMATCH|CUBLAS_STATUS_ARCH_MISMATCH|was not built to work with the selected device"
)


def on_card(outcome: Outcome, card: Gpu | None) -> Outcome:
    """A framework reports that TF32 is allowed. Only newer cards have it."""
    major = (card.compute_capability or "").partition(".")[0] if card else ""
    if outcome.observation.precision == "tf32" and major.isdecimal() and int(major) < FIRST_WITH_TF32:
        return replace(outcome, observation=outcome.observation.model_copy(update={"precision": "f32"}))
    return outcome


def card_warnings(outcome: Outcome, card: Gpu | None) -> list[str]:
    """Paddle only logs this, and then gives wrong values."""
    if not LACKS_ARCHITECTURE.search(outcome.log):
        return []
    which = f"{card.name} (compute capability {card.compute_capability})" if card else "this card"
    return [f"this build has no kernels for the architecture of {which}; use one built for it"]
