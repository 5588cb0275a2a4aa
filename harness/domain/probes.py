"""The outputs of the runs that show how far a healthy result may lie from the reference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness.domain.case import Tensor, open_tensor
from harness.domain.job import Outputs


@dataclass(frozen=True)
class Probes:
    """One run with no rounding added, and several with the errors of one precision added."""

    plain: Outputs
    dithered: Sequence[Outputs]
    covers_graph: bool = True
    """This is False if only the inputs were dithered, which shows just a part of the noise."""
    independent: Sequence[Outputs] = ()
    """The outputs of other runtimes, which agreed with the reference."""
    view: Callable[[Tensor], Tensor] = field(default=lambda tensor: tensor)
    """Picks the part of each tensor that is being judged."""

    def tensors(self, name: str, runs: Sequence[Outputs], shape: tuple[int, ...]) -> list[Tensor]:
        """Return one output of each of `runs` that gave it with this shape."""
        found = (self.view(open_tensor(path)) for run in runs if (path := run.get(name)))
        return [tensor for tensor in found if tensor.shape == shape]
