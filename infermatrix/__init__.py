"""Run one model on many releases and devices of inference frameworks, and see where it is wrong."""

from harness import __version__
from harness.errors import BadInput

__all__ = ["BadInput", "__version__"]
