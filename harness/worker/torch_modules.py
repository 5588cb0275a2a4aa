"""Wraps a user's PyTorch module as a function that takes and returns tensors in order.

A reproducer holds a copy of this file and of user_code.py, so it imports nothing else from the worker.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import inspect
import random
from typing import Any, Mapping, Sequence

import numpy as np

from .user_code import load_function, named_outputs

torch: Any = importlib.import_module("torch")


class FlatModule(torch.nn.Module):  # type: ignore[misc]
    """Gives a module positional inputs and a tuple of outputs, which is all that converters accept."""

    def __init__(self, inner: Any, input_names: Sequence[str], output_names: Sequence[str]) -> None:
        super().__init__()
        self.inner = inner
        self.keywords = list(input_names) if set(input_names) <= _keywords_of(inner) else []
        self.positional = len(input_names) - len(self.keywords)
        types = {each.dtype for each in inner.parameters() if each.is_floating_point()}
        self.float_type = types.pop() if len(types) == 1 else torch.float32
        self.program: Any = None
        self.wanted_names = output_names
        self.names: list[str] = []
        self.training = False

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        # numpy has no bfloat16, so inputs arrive as float32 whatever the module's own type.
        if self.float_type != torch.float32:
            tensors = tuple(
                each.to(self.float_type) if each.is_floating_point() else each for each in tensors
            )
        result = self.inner(
            *tensors[: self.positional], **dict(zip(self.keywords, tensors[self.positional :]))
        )
        named = named_outputs(result, self.wanted_names, lambda value: False)
        outputs = {name: value for name, value in named.items() if torch.is_tensor(value)}
        self.names = list(outputs)
        return tuple(each.float() if each.dtype == torch.bfloat16 else each for each in outputs.values())


def build(
    path: str, function: str | None, input_names: Sequence[str], output_names: Sequence[str]
) -> FlatModule:
    """Call the factory `function` in the file at `path`. Without one, load an exported program."""
    if function is None:
        program = torch.export.load(path)
        # It must be called as it was exported: so many arguments in order, and the rest by keyword.
        arguments, keywords = program.example_inputs or (input_names, {})
        flat = FlatModule(program.module(), input_names, output_names)
        flat.keywords, flat.positional, flat.program = list(keywords), len(arguments), program
        return flat
    # A factory that makes random weights then makes the same ones everywhere.
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    module = load_function(path, function)()
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"{function} returned {type(module).__name__}, not a torch.nn.Module")
    return FlatModule(module.eval(), input_names, output_names)


def in_call_order(net: FlatModule, inputs: Mapping[str, Any]) -> list[Any]:
    """Return the inputs in the order that the module takes them. An exported program has its own order."""
    names = [] if net.program is None else list(net.program.graph_signature.user_inputs)
    return [inputs[name] for name in names] if set(names) == set(inputs) else list(inputs.values())


def as_numpy(tensor: Any) -> Any:
    """Copy a tensor to numpy. bfloat16 becomes float32, because numpy lacks it."""
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def weights_digest(module: Any) -> str:
    """Hash a module's weights, to show whether its factory gave the same ones in another process."""
    digest = hashlib.sha1()
    loose = [each for part in module.modules() for each in vars(part).values() if torch.is_tensor(each)]
    for tensor in (*module.parameters(), *module.buffers(), *loose):
        with contextlib.suppress(TypeError, RuntimeError, AttributeError):
            digest.update(np.ascontiguousarray(as_numpy(tensor)).data)
    return digest.hexdigest()


def own_precision(module: Any) -> str:
    """Return the coarsest precision among a module's parameters."""
    types = {tensor.dtype for tensor in module.parameters()}
    return "bf16" if torch.bfloat16 in types else "f16" if torch.float16 in types else "f32"


def _keywords_of(module: Any) -> set[str]:
    try:
        return set(inspect.signature(module.forward).parameters)
    except (TypeError, ValueError):
        return set()
