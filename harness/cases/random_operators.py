"""Finding the operators of an ONNX model that draw random numbers, and the outputs that depend on them."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from harness.cases.formats.onnx_lineage import all_nodes, reads_of
from harness.cases.formats.onnx_types import proto
from harness.domain.case import Case, open_tensor
from harness.domain.model_formats import ONNX

ALWAYS_RANDOM = (
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Bernoulli",
    "Multinomial",
)
WORDS = (b"Random", b"Bernoulli", b"Multinomial", b"Dropout")
"""A file with none of these has no random operator, and need not be parsed."""
NodeTest = Callable[[proto.NodeProto], bool]


@dataclass(frozen=True)
class RandomModel:
    """A parsed model with random operators."""

    message: proto.ModelProto
    operators: tuple[str, ...]
    outputs: frozenset[str]
    """The outputs that depend on a random number."""
    is_random: NodeTest


def find_random_operators(case: Case) -> RandomModel | None:
    """Parse the case's ONNX model and describe its random operators. Return None if no output needs one."""
    if case.model.format != ONNX:
        return None
    with case.model.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if all(data.find(word) < 0 for word in WORDS):
            return None
    message = proto.ModelProto.FromString(case.model.path.read_bytes())
    zeros = _known_zeros(message, case)

    def is_random(node: proto.NodeProto) -> bool:
        if node.domain not in ("", "ai.onnx"):
            return False
        # Dropout's second and third inputs are its ratio and whether it is training.
        is_training = len(node.input) == 3 and node.input[2] != "" and zeros.isdisjoint(node.input[1:])
        return node.op_type in ALWAYS_RANDOM or (node.op_type == "Dropout" and is_training)

    functions = {(function.domain, function.name): function for function in message.functions}

    def drawn_in(nodes: Iterable[proto.NodeProto], callers: tuple[object, ...] = ()) -> list[str]:
        found = []
        for node in all_nodes(nodes):
            key = (node.domain, node.op_type)
            if key in functions and key not in callers:
                found += drawn_in(functions[key].node, (*callers, key))
            elif is_random(node):
                found.append(node.op_type)
        return found

    dependent: set[str] = set()
    operators: list[str] = []
    for node in message.graph.node:
        operators += (own := drawn_in([node]))
        if own or not dependent.isdisjoint(reads_of(node)):
            dependent.update(node.output)
    outputs = frozenset(
        each.name for each in case.model.outputs if (each.structure_of or each.name) in dependent
    )
    return RandomModel(message, tuple(dict.fromkeys(operators)), outputs, is_random) if outputs else None


def _known_zeros(message: proto.ModelProto, case: Case) -> set[str]:
    """Return the names of the scalars that are zero or false: constants, and inputs in every input set."""
    nodes = all_nodes([*message.graph.node, *(node for each in message.functions for node in each.node)])
    constants = {
        tensor.name: tensor for tensor in message.graph.initializer if tensor.name not in case.inputs
    }
    constants |= {
        node.output[0]: attribute.t
        for node in nodes
        if node.op_type == "Constant"
        for attribute in node.attribute
        if attribute.HasField("t")
    }
    zeros = {
        name
        for name, tensor in constants.items()
        if not tensor.dims
        and not any((*tensor.raw_data, *tensor.int32_data, *tensor.float_data, *tensor.double_data))
    }
    for name in case.inputs:
        tensors = (
            open_tensor(each.inputs[name]) for each in (case, *case.further_sets) if name in each.inputs
        )
        if all(tensor.size == 1 and not tensor.item() for tensor in tensors):
            zeros.add(name)
    return zeros
