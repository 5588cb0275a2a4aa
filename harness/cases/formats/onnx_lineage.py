"""Find the inputs and the reduced precisions that each tensor of an ONNX graph depends on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.cases.formats.onnx_types import proto
from harness.domain.status import Precision

HALF_TYPES: dict[int, Precision] = {proto.TensorProto.FLOAT16: "f16", proto.TensorProto.BFLOAT16: "bf16"}
# A graph with this many quantising nodes is judged as int8. A value halfway between two levels may round
# either way, and each later node spreads the difference.
MANY_QUANTISERS = 4
QUANTISED: frozenset[Precision] = frozenset(["int8"])
READS_QUANTISED = ("DequantizeLinear", "MatMulNBits", "GatherBlockQuantized")
# A MatMulNBits node with one of these values of `accuracy_level` lets the runtime compute at this precision.
ACCURACY_LEVELS: dict[int, Precision] = {2: "f16", 3: "bf16", 4: "int8"}


@dataclass(frozen=True)
class Lineage:
    """The graph inputs that a tensor depends on, and the precisions below f32 that are used to compute it."""

    inputs: frozenset[str] = frozenset()
    precisions: frozenset[Precision] = frozenset()


def subgraphs(node: proto.NodeProto) -> list[proto.GraphProto]:
    """Return the branches or the loop body of a node."""
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def reads_of(node: proto.NodeProto) -> list[str]:
    """Return the names that a node reads, with those that its subgraphs take from the enclosing graph."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
        own |= {name for inner in graph.node for name in inner.output}
        inner_reads = [name for inner in graph.node for name in reads_of(inner)]
        names += [name for name in (*inner_reads, *(value.name for value in graph.output)) if name not in own]
    return list(dict.fromkeys(names))


def all_nodes(nodes: Iterable[proto.NodeProto]) -> Iterator[proto.NodeProto]:
    """Yield the nodes, and those of their subgraphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def constants_in(nodes: Iterable[proto.NodeProto]) -> Iterator[proto.TensorProto]:
    """Yield the tensors that the nodes hold as attributes or as initializers of their subgraphs."""
    for node in nodes:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        yield from (tensor for graph in subgraphs(node) for tensor in graph.initializer)


def trace(graph: proto.GraphProto) -> dict[str, Lineage]:
    """Return the lineage of every tensor in the graph, by name."""
    has_many_quantisers = sum(map(is_quantiser, all_nodes(graph.node))) >= MANY_QUANTISERS
    found = {
        tensor.name: Lineage(precisions=_half_precisions([tensor.data_type])) for tensor in graph.initializer
    }
    for value in graph.input:
        found[value.name] = Lineage(
            frozenset([value.name]), _half_precisions([value.type.tensor_type.elem_type])
        )
    for node in graph.node:
        # A branch or a loop's body reads tensors of the graph around it.
        inner = list(all_nodes([node]))
        parents = [found[name] for each in inner for name in each.input if name in found]
        types = [tensor.data_type for tensor in constants_in(inner)]
        types += [a.i for each in inner if each.op_type == "Cast" for a in each.attribute if a.name == "to"]
        own = _half_precisions(types)
        if has_many_quantisers and any(map(is_quantiser, inner)):
            own |= QUANTISED
        own |= {ACCURACY_LEVELS[level] for level in map(_accuracy_level, inner) if level in ACCURACY_LEVELS}
        lineage = Lineage(
            frozenset().union(*(parent.inputs for parent in parents)),
            own.union(*(parent.precisions for parent in parents)),
        )
        found.update(dict.fromkeys(filter(None, node.output), lineage))
    return found


def _half_precisions(types: Iterable[int]) -> frozenset[Precision]:
    return frozenset(HALF_TYPES[each] for each in types if each in HALF_TYPES)


def is_quantiser(node: proto.NodeProto) -> bool:
    """Return whether a node rounds its output to a quantised type."""
    return node.op_type.startswith(("Quantize", "DynamicQuantize", "QLinear", "QGemm", "QAttention"))


def is_quantised(path: Path) -> bool:
    """Return whether an ONNX file has quantised weights or activations."""
    nodes = all_nodes(proto.ModelProto.FromString(path.read_bytes()).graph.node)
    return any(is_quantiser(node) or node.op_type in READS_QUANTISED for node in nodes)


def has_quantiser(path: Path) -> bool:
    """Return whether an ONNX file rounds any activation to a quantised type."""
    return any(map(is_quantiser, all_nodes(proto.ModelProto.FromString(path.read_bytes()).graph.node)))


def quantises_blocks(node: proto.NodeProto) -> bool:
    """Return whether a node lets the runtime quantise each block of its input to int8."""
    return ACCURACY_LEVELS.get(_accuracy_level(node)) == "int8"


def _accuracy_level(node: proto.NodeProto) -> int:
    if node.op_type != "MatMulNBits":
        return 0
    return next((each.i for each in node.attribute if each.name == "accuracy_level"), 0)
