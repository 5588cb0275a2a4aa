"""Read the inputs and outputs of an OpenVINO IR model, which is an `.xml` graph with a `.bin` of weights."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from harness.cases.files import check_weights, damaged
from harness.cases.formats.onnx_lineage import MANY_QUANTISERS
from harness.domain.case import Model, TensorSpec
from harness.domain.model_formats import OPENVINO_IR
from harness.domain.status import Precision


def read_ir(path: Path) -> Model:
    """Describe an IR model, or raise BadInput if it or its weights are damaged."""
    try:
        return _read(path, ElementTree.parse(path).getroot())
    except (ElementTree.ParseError, KeyError, ValueError, StopIteration):
        raise damaged(path, "an OpenVINO IR model") from None


def _read(path: Path, net: ElementTree.Element) -> Model:
    layers = {layer.attrib["id"]: layer for layer in net.findall("layers/layer")}
    feeding = {edge.attrib["to-layer"]: edge.attrib for edge in net.findall("edges/edge")}
    outputs: list[TensorSpec] = []
    for identity, layer in layers.items():
        if layer.get("type") == "Result":
            edge = feeding[identity]
            outputs.append(_spec(layers[edge["from-layer"]], edge["from-port"], f"output_{len(outputs)}"))
    if not outputs:
        raise ValueError("no outputs")
    inputs = [
        _spec(each, None, each.attrib["name"]) for each in layers.values() if each.get("type") == "Parameter"
    ]
    constants = net.findall(".//layer[@type='Const']/data")
    weights = (path.with_suffix(".bin"),) if constants else ()
    for file in weights:
        check_weights(file, max(int(data.attrib["offset"]) + int(data.attrib["size"]) for data in constants))
    node_count = len(net.findall(".//layer")) - len(constants)
    precision = _precision(net)
    outputs = [replace(output, precision=precision) for output in outputs]
    is_compressed = any(data.get("element_type") in ("f16", "bf16") for data in constants)
    return Model(path, OPENVINO_IR, tuple(inputs), tuple(outputs), node_count, weights, is_compressed)


def _spec(layer: ElementTree.Element, port_id: str | None, unnamed: str) -> TensorSpec:
    """Describe a layer's output port. `unnamed` is used as its name if it has none."""
    port = next(port for port in layer.findall("output/port") if port_id in (None, port.get("id")))
    names = [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", port.get("names", "")) if name]
    # A port keeps every name that it ever had. Names that are only digits were invented by an exporter.
    fallback = next((name for name in names if not name.isdecimal()), names[0] if names else unnamed)
    lengths = [int(axis.text or -1) for axis in port.findall("dim")]
    is_any_rank = layer.find("data[@shape='...']") is not None
    return TensorSpec(
        name=layer.attrib["name"] if layer.attrib["name"] in names else fallback,
        dtype=_dtype(port.get("precision", "")),
        shape=None if is_any_rank else tuple(length if length >= 0 else None for length in lengths),
        is_bfloat16=port.get("precision") == "BF16",
    )


def _dtype(precision: str) -> np.dtype[Any] | None:
    if precision == "BOOL":
        return np.dtype(bool)
    if precision == "BF16":
        return np.dtype(np.float32)
    match = re.fullmatch(r"(FP(?!8)|I|U)(8|16|32|64)", precision)
    return np.dtype(f"{match[1][0].lower()}{int(match[2]) // 8}") if match else None


def _precision(net: ElementTree.Element) -> Precision:
    """Return the coarsest precision that the graph itself computes in."""
    if len(net.findall(".//layer[@type='FakeQuantize']")) >= MANY_QUANTISERS:
        return "int8"
    computing = [layer for layer in net.iter("layer") if layer.get("type") != "Const"]
    used = {port.get("precision") for layer in computing for port in layer.findall("output/port")}
    return "bf16" if "BF16" in used else "f16" if "FP16" in used else "f32"
