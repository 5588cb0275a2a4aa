"""What an adapter imports if it runs or converts a PyTorch module. Importing this module imports PyTorch.

Like `infermatrix.adapter`, it is provided by the worker under the same name.
"""

from harness.worker.torch_adapter import as_numpy, in_call_order, load_module, own_precision, weights_digest

__all__ = ["as_numpy", "in_call_order", "load_module", "own_precision", "weights_digest"]
