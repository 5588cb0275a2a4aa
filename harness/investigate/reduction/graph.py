"""The structure of an ONNX graph: which node reads what, and what a set of nodes needs and gives."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from graphlib import TopologicalSorter

import onnx

from harness.cases.formats.onnx_lineage import reads_of

SHAPE_READERS = ("Shape", "Size")


class Graph:
    """An ONNX graph whose nodes are numbered in an order in which they can run."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        graph = model.graph
        self.nodes = _in_running_order(list(graph.node))
        self.reads = [reads_of(node) for node in self.nodes]
        self.producers = {name: i for i, node in enumerate(self.nodes) for name in node.output if name}
        self.outputs = [value.name for value in graph.output]
        self._wanted = {*self.outputs, *(name for reads in self.reads for name in reads)}
        weights = {tensor.name for tensor in graph.initializer}
        weights |= {tensor.values.name for tensor in graph.sparse_initializer}
        self.constants = self._derived_from(weights, ())
        self.shape_constants = self._derived_from(weights, SHAPE_READERS)
        """The tensors that are constant once the inputs' shapes are fixed."""

    def needs(self, kept: Collection[int]) -> list[str]:
        """Return the tensors that these nodes read and don't compute."""
        inside = set(kept)
        names = (name for node in sorted(kept) for name in self.reads[node])
        return [name for name in dict.fromkeys(names) if self.producers.get(name) not in inside]

    def gives(self, kept: Collection[int]) -> list[str]:
        """Return these nodes' outputs. One that they read stays hidden, since exposing it stops fusion."""
        read = {name for node in kept for name in self.reads[node]}
        made = [name for node in sorted(kept) for name in self.nodes[node].output if name in self._wanted]
        own = [name for name in self.outputs if name in made]
        return list(dict.fromkeys([*own, *(name for name in made if name not in read)]))

    def ancestors(self, names: Iterable[str], known: Collection[str] = ()) -> list[int]:
        """Return the nodes that compute these tensors from the graph's inputs and the `known` tensors."""
        found, waiting = set(), list(names)
        while waiting:
            node = self.producers.get(waiting.pop())
            if node is not None and node not in found:
                found.add(node)
                waiting += [name for name in self.reads[node] if name not in known]
        return sorted(found)

    def _derived_from(self, weights: set[str], also: Collection[str]) -> set[str]:
        found = set(weights)
        for node, reads in zip(self.nodes, self.reads, strict=True):
            if node.op_type in also or found.issuperset(reads):
                found.update(node.output)
        return found


def _in_running_order(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Sort the nodes topologically. ONNX requires that order, but ONNX Runtime accepts files without it."""
    producers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    parents = {i: [producers[n] for n in reads_of(node) if n in producers] for i, node in enumerate(nodes)}
    if all(parent < node for node, each in parents.items() for parent in each):
        return nodes
    return [nodes[i] for i in TopologicalSorter(parents).static_order()]
