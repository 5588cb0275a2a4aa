"""Works out how far a correct result may be from the reference. docs/judging.md has the measurements."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness.domain.case import Tensor
from harness.domain.plan import UserTolerance
from harness.domain.probes import Probes
from harness.domain.status import Precision, coarsest

SHALLOW_NODES, DEEP_NODES = 8, 400
MIN_IN_SLICE = 4
SAMPLE_SIZE = 1 << 18
CHUNK = 1 << 17
LEAST_FOR_SPREAD = 16
WIDEST_OFFSET = 4.0
"""Values may lie this many deviations from zero before the tolerance stops growing with their size."""
LEAST_SHARE = 0.1
"""A long sum loses accuracy in proportion to its size, so the tolerance keeps at least this share."""


@dataclass(frozen=True)
class Band:
    """The default elementwise tolerances at one precision.

    Below f32 they only complete a user's `tolerance`, and say which scores are near ties.
    Each pair holds the value for a shallow graph, and the value for a deep one, where rounding accumulates.
    """

    rtol: tuple[float, float]
    share_of_scale: tuple[float, float]
    stray_factor: tuple[float, float]
    noise: float
    """The error that rounding alone leaves when two values near 1 are subtracted."""


BANDS: dict[Precision, Band] = {
    "f32": Band((1e-3, 1e-3), (1e-4, 3e-4), (10, 10), 1e-6),
    "tf32": Band((4e-3, 3e-2), (4e-3, 3e-2), (2, 10), 1e-3),
    "f16": Band((1e-2, 3e-2), (5e-3, 3e-2), (2, 10), 2e-3),
    "bf16": Band((3e-2, 8e-2), (3e-2, 8e-2), (2, 6), 8e-3),
    "int8": Band((5e-2, 3e-1), (5e-2, 3e-1), (2, 3), 8e-3),
}


@dataclass(frozen=True)
class Context:
    """Everything that the tolerance depends on, besides the tensor itself."""

    precision: Precision = "f32"
    node_count: int = 1
    input_scale: float = 1.0
    user: UserTolerance | None = None
    probes: Callable[[], Probes | None] | None = None
    """Measures the noise of rounding, which takes several jobs. Without it, the usual noise is assumed."""

    @property
    def has_user_tolerance(self) -> bool:
        return self.user is not None and (self.user.rtol, self.user.atol) != (None, None)


@dataclass(frozen=True)
class Tolerance:
    """An element is near when `|actual - expected| <= rtol * |expected| + atol`."""

    rtol: float
    atol: float
    stray_factor: float = 1.0
    """One element in a hundred may use this many times `atol`."""
    noise: float = 0.0
    slices: tuple[tuple[int, Tensor], ...] = ()
    """For each axis on which some slices are small: its stride, and each index's share of `atol`."""

    def atol_at(self, start: int, stop: int) -> Tensor | float:
        """Return `atol` for the elements from `start` to `stop` of the flattened tensor."""
        shares = [each[np.arange(start, stop) // stride % each.size] for stride, each in self.slices]
        return self.atol * np.min(shares, axis=0) if shares else self.atol


def depth_of(node_count: int) -> float:
    """Return a number from 0, for a shallow graph, to 1, for a deep one."""
    nodes = min(max(node_count, SHALLOW_NODES), DEEP_NODES)
    return math.log(nodes / SHALLOW_NODES) / math.log(DEEP_NODES / SHALLOW_NODES)


def tolerance_for(expected: Tensor, context: Context, precision: Precision | None = None) -> Tolerance:
    """Return the user's tolerance, or else the default for this tensor, precision and depth.

    `precision` replaces the one that the context and the tensor's type imply.
    """
    band = BANDS[precision or coarsest(context.precision, "f16" if expected.dtype == np.float16 else "f32")]
    depth = depth_of(context.node_count)

    def at_depth(pair: tuple[float, float]) -> float:
        return float(pair[0] * (pair[1] / pair[0]) ** depth)

    scale, largest = measure(expected)
    rtol = at_depth(band.rtol)
    atol = max(at_depth(band.share_of_scale) * scale, band.noise * min(largest, 1.0))
    if (user := context.user) is not None and context.has_user_tolerance:
        return Tolerance(rtol if user.rtol is None else user.rtol, atol if user.atol is None else user.atol)
    share = _share_of_band(expected) if band is BANDS["f32"] else 1.0
    return Tolerance(
        rtol * share,
        max(atol * share, band.noise * min(largest, 1.0)),
        stray_factor=at_depth(band.stray_factor),
        noise=band.noise * min(context.input_scale, 1.0),
        slices=_small_slices(expected, scale),
    )


def _share_of_band(expected: Tensor) -> float:
    """Return the factor that narrows the tolerance for values that lie close together, far from zero."""
    if expected.size < LEAST_FOR_SPREAD or expected.dtype.kind != "f":
        return 1.0
    # Whole rows are sampled, because each row of logits has an offset of its own.
    width = expected.shape[-1] if expected.shape[-1] >= LEAST_FOR_SPREAD else expected.size
    rows = expected.reshape(-1, width)[:: max(1, expected.size // CHUNK), :CHUNK].astype(np.float64)
    with np.errstate(all="ignore"):
        share = float(WIDEST_OFFSET * np.sqrt(rows.var(axis=1).mean() / np.square(rows).mean()))
    return max(share, LEAST_SHARE) if 0 < share < 1 else 1.0


def _small_slices(expected: Tensor, scale: float) -> tuple[tuple[int, Tensor], ...]:
    """Find the rows or columns whose values are much smaller than the rest, and so need a smaller `atol`.

    For example, a detector's scores must not be judged at the scale of the box coordinates beside them.
    """
    if scale <= 1 or expected.dtype.kind != "f":
        return ()
    found, finite = [], np.isfinite(expected)
    for axis, length in enumerate(expected.shape):
        if 1 < length <= expected.size / MIN_IN_SLICE:
            others = tuple(other for other in range(expected.ndim) if other != axis)
            high, low = (pick(expected, others, where=finite, initial=0) for pick in (np.max, np.min))
            own = np.maximum(np.maximum(high, -low).astype(np.float64), max(1.0, scale / 300))
            if own.min() < scale:
                found.append((math.prod(expected.shape[axis + 1 :]), np.minimum(own / scale, 1.0)))
    return tuple(found)


def measure(expected: Tensor) -> tuple[float, float]:
    """Return the magnitudes of a typical element, which a few huge values can't raise, and of the largest
    one.
    """
    flat, samples, largest = expected.reshape(-1), [np.empty(0)], 0.0
    for start in range(0, flat.size, CHUNK):
        sizes = np.abs(flat[start : start + CHUNK]).astype(np.float64)
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        largest = max(largest, float(sizes.max(initial=0)))
        # The step is odd so that it does not land on the same column of every row.
        samples.append(sizes[:: (flat.size // SAMPLE_SIZE) | 1].copy())
    # Only distinct values are kept, so that a mask's many copies of -1e9 count as one.
    sizes = np.unique(np.concatenate(samples))
    if not sizes.size:
        return 0.0, 0.0
    upper_quartile = float(sizes[(sizes.size - 1) * 3 // 4])
    with np.errstate(over="ignore"):
        typical = upper_quartile * math.sqrt(np.mean(np.minimum(sizes / upper_quartile, 8) ** 2))
    # Huge values may be the majority, as in masked logits. The ordinary ones beside them still count.
    ordinary = sizes[sizes > 1e-3]
    ceiling = max(1.0, 30 * float(ordinary[(ordinary.size - 1) // 10])) if ordinary.size else 1.0
    return min(typical, ceiling), largest
