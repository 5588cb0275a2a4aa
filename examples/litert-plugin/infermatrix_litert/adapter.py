"""Runs a model in LiteRT's interpreter. This module runs in the worker, inside a release's environment."""

from __future__ import annotations

import importlib
from typing import Any

from infermatrix.adapter import Adapter, Tensors, read_back, unverified

litert: Any = importlib.import_module("ai_edge_litert")
api: Any = importlib.import_module("ai_edge_litert.interpreter")


class LiteRt(Adapter):
    """Runs the model's first subgraph on the CPU, with or without the XNNPACK delegate."""

    module = litert

    def load(self) -> None:
        resolver = "AUTO" if self.settings.get("xnnpack", True) else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
        self.interpreter = api.Interpreter(
            self.model_path,
            num_threads=self.settings.get("threads"),
            experimental_op_resolver_type=api.OpResolverType[resolver],
        )
        self.inputs = {each["name"]: each["index"] for each in self.interpreter.get_input_details()}
        self.outputs = {each["name"]: each["index"] for each in self.interpreter.get_output_details()}
        self.shapes: dict[str, tuple[int, ...]] | None = None

    def infer(self, inputs: Tensors) -> Tensors:
        # Tensors are allocated here, because a dynamic axis has no length until the inputs are known.
        shapes = {name: tensor.shape for name, tensor in inputs.items()}
        if shapes != self.shapes:
            for name, shape in shapes.items():
                self.interpreter.resize_tensor_input(self.inputs[name], shape)
            self.interpreter.allocate_tensors()
            self.shapes = shapes
        for name, tensor in inputs.items():
            self.interpreter.set_tensor(self.inputs[name], tensor)
        self.interpreter.invoke()
        return {name: self.interpreter.get_tensor(self.outputs[name]) for name in self.output_names}

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        flags = []
        if "threads" in self.settings:
            flags.append(unverified("threads", self.settings["threads"]))
        if "xnnpack" in self.settings:
            # A delegate adds a DELEGATE node for each part of the graph that it takes over.
            is_used = any(node["op_name"] == "DELEGATE" for node in self.interpreter._get_ops_details())
            flags.append(read_back("xnnpack", self.settings["xnnpack"], is_used))
        return {"placement": "full", "flags": flags}


ADAPTER = LiteRt
