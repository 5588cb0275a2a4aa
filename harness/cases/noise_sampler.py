"""Building a small ONNX model that draws many numbers from each of another model's random operators."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import onnx
from onnx import helper

from harness.cases.fixed_noise import FLOAT, attributes_of
from harness.cases.formats.onnx import read_onnx
from harness.domain.case import Case, Tensor
from harness.domain.reference import QUANTILE_LEVELS, NoiseDistribution

SHAPE = (512, 512)
MOST_OPERATORS = 8
CHANCE = 0.3
"""Bernoulli's probability, and Dropout's ratio. It is not a half, which would hide a reversed comparison."""
CLASS_CHANCES = (0.1, 0.4, 0.2, 0.3)
ROUNDING: dict[int, float] = {onnx.TensorProto.FLOAT16: 2.0**-10, onnx.TensorProto.BFLOAT16: 2.0**-7}


def write_sampler(
    case: Case, original: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], folder: Path
) -> tuple[Case, dict[str, NoiseDistribution]]:
    """Return the model as a case, and the distribution that each of its outputs should have.

    Each operator keeps its attributes and its opset, so that the framework runs the same code for it.
    """
    distinct = {}
    for node in nodes:
        attributes = {k: v for k, v in attributes_of(node).items() if k not in ("shape", "sample_size")}
        key = (node.op_type, str({**attributes, "seed": "seed" in attributes}))
        distinct[key] = (node.op_type, attributes)
    graph = helper.make_graph([], "noise", [], [])
    inputs, distributions = {}, {}
    for number, (operator, attributes) in enumerate(list(distinct.values())[:MOST_OPERATORS]):
        fed, output = f"x{number}", f"noise{number}"
        tensor, distributions[output] = _add_operator(graph, operator, attributes, fed, output)
        inputs[fed] = folder / f"{fed}.npy"
        np.save(inputs[fed], tensor)
        graph.input.append(helper.make_tensor_value_info(fed, FLOAT, tensor.shape))
    opsets = [each for each in original.opset_import if each.domain in ("", "ai.onnx")]
    message = helper.make_model(graph, opset_imports=opsets, ir_version=original.ir_version)
    (path := folder / "noise.onnx").write_bytes(message.SerializeToString())
    sampler = replace(case, model=read_onnx(path), inputs=inputs, second_inputs=None, further_sets=())
    return sampler, distributions


def _add_operator(
    graph: onnx.GraphProto, operator: str, attributes: dict[str, Any], fed: str, output: str
) -> tuple[Tensor, NoiseDistribution]:
    """Add the nodes that sample one operator. Return the value to feed, and the output's distribution."""
    reads, shape, drawn = [fed], SHAPE, f"{output}_drawn"
    if operator == "Multinomial":
        shape = (1, SHAPE[0] * SHAPE[1])
        attributes = {**attributes, "sample_size": shape[1]}
        tensor, distribution = np.log([CLASS_CHANCES]), _discrete(operator, dict(enumerate(CLASS_CHANCES)))
    elif operator == "Bernoulli":
        tensor, distribution = np.full(shape, CHANCE), _discrete(operator, {0: 1 - CHANCE, 1: CHANCE})
    elif operator == "Dropout":
        for name, value in ((f"{fed}_ratio", np.array(CHANCE, "f4")), (f"{fed}_training", np.array(True))):
            graph.node.append(
                helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(value))
            )
            reads.append(name)
        tensor, distribution = np.ones(shape), _discrete(operator, {0: CHANCE, 1 / (1 - CHANCE): 1 - CHANCE})
    else:
        tensor, distribution = np.zeros(shape), _continuous(operator, attributes)
        if not operator.endswith("Like"):
            reads, attributes = [], {**attributes, "shape": shape}
    graph.node.append(helper.make_node(operator, reads, [drawn], **attributes))
    graph.node.append(helper.make_node("Cast", [drawn], [output if reads else f"{drawn}_float"], to=FLOAT))
    # Adding zeros gives the model an input, which some frameworks need.
    graph.node.extend([] if reads else [helper.make_node("Add", [f"{drawn}_float", fed], [output])])
    graph.output.append(helper.make_tensor_value_info(output, FLOAT, shape))
    return tensor.astype("f4"), distribution


def _continuous(operator: str, attributes: dict[str, Any]) -> NoiseDistribution:
    rounding = ROUNDING.get(attributes.get("dtype", FLOAT), 0.0)
    if operator.startswith("RandomNormal"):
        mean, deviation = attributes.get("mean", 0.0), abs(attributes.get("scale", 1.0))
        quantiles = [mean + deviation * NormalDist().inv_cdf(level) for level in QUANTILE_LEVELS]
    else:
        low, high = sorted((attributes.get("low", 0.0), attributes.get("high", 1.0)))
        mean, deviation = (low + high) / 2, (high - low) / 12**0.5
        quantiles = [low + (high - low) * level for level in QUANTILE_LEVELS]
    return NoiseDistribution(operator, mean, deviation, tuple(quantiles), rounding)


def _discrete(operator: str, chances: dict[float, float]) -> NoiseDistribution:
    values, weights = np.array(list(chances)), np.array(list(chances.values()))
    mean = float(values @ weights)
    quantiles = values[np.searchsorted(np.cumsum(weights), QUANTILE_LEVELS)]
    return NoiseDistribution(operator, mean, float((values - mean) ** 2 @ weights) ** 0.5, tuple(quantiles))
