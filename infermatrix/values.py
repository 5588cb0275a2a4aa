"""What an adapter imports to exchange bfloat16 tensors, sequences and optionals with its framework.

As with `infermatrix.adapter`, the worker provides this module under the same name.
"""

from harness.worker.values import bfloat16_names, from_bfloat16, to_bfloat16, unpacked

__all__ = ["bfloat16_names", "from_bfloat16", "to_bfloat16", "unpacked"]
