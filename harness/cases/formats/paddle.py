"""Read the inputs and outputs of a Paddle model: a `.pdmodel` or a PIR `.json`, with a `.pdiparams`."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from harness.cases.files import check_weights, damaged
from harness.domain.case import Model, TensorSpec
from harness.domain.model_formats import PADDLE_PDMODEL, PADDLE_PIR, ModelFormat

# These are the fields of Paddle's ProgramDesc that are read, each as its name, number and type. A `*` marks a
# repeated field.
PROGRAM_FIELDS = {
    "Program": [("blocks", 1, "*Block")],
    "Block": [("variables", 3, "*Variable"), ("operators", 4, "*Operator")],
    "Variable": [("name", 1, "string"), ("type", 2, "VariableType"), ("persistable", 3, "bool")],
    "VariableType": [("dense", 3, "Dense")],
    "Dense": [("tensor", 1, "Tensor")],
    "Tensor": [("dtype", 1, "int32"), ("shape", 2, "*int64")],
    "Operator": [
        ("inputs", 1, "*Slot"),
        ("outputs", 2, "*Slot"),
        ("type", 3, "string"),
        ("attrs", 4, "*Attr"),
    ],
    "Slot": [("names", 2, "*string")],
    "Attr": [("name", 1, "string"), ("integer", 3, "int32")],
}
PROGRAM_DTYPES = {0: "?", 1: "i2", 2: "i4", 3: "i8", 4: "f2", 5: "f4", 6: "f8", 20: "u1", 21: "i1"}
PIR_DTYPES = {
    "t_bool": "?",
    **{f"t_i{bits}": f"i{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"t_f{bits}": f"f{bits // 8}" for bits in (16, 32, 64)},
    "t_ui8": "u1",
}


def read_pdmodel(path: Path) -> Model:
    """Describe a model in Paddle's protobuf format, or raise BadInput if it is damaged."""
    try:
        block = _program_type().FromString(path.read_bytes()).blocks[0]
        tensors = {variable.name: variable.type.dense.tensor for variable in block.variables}

        def spec(name: str) -> TensorSpec:
            return _spec(name, PROGRAM_DTYPES.get(tensors[name].dtype), tensors[name].shape)

        def in_order(kind: str) -> list[Any]:
            chosen = [operator for operator in block.operators if operator.type == kind]
            return sorted(chosen, key=lambda each: [a.integer for a in each.attrs if a.name == "col"])

        inputs = [spec(operator.outputs[0].names[0]) for operator in in_order("feed")]
        outputs = [spec(operator.inputs[0].names[0]) for operator in in_order("fetch")]
        stored = [spec(v.name) for v in block.variables if v.persistable and v.type.HasField("dense")]
    except (DecodeError, LookupError):
        raise damaged(path, "a Paddle model") from None
    return _model(path, PADDLE_PDMODEL, inputs, outputs, stored, len(block.operators))


def read_pir(path: Path) -> Model:
    """Describe a model in Paddle's JSON format (PIR), or raise BadInput if it is damaged."""
    try:
        operators = json.loads(path.read_bytes())["program"]["regions"][0]["blocks"][0]["ops"]

        def named(*kinds: str) -> list[TensorSpec]:
            chosen = [operator for operator in operators if operator["#"].split(".")[-1] in kinds]
            attributes = [{each["N"]: each["AT"].get("D") for each in operator["A"]} for operator in chosen]
            pairs = sorted(zip(attributes, chosen, strict=True), key=lambda pair: pair[0].get("col", 0))
            return [_pir_spec(found["name"], operator["O"][0]) for found, operator in pairs]

        inputs, outputs = named("data", "feed"), named("fetch")
        stored = [_pir_spec("", operator["O"]) for operator in operators if operator["#"] == "p"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise damaged(path, "a Paddle PIR model") from None
    return _model(path, PADDLE_PIR, inputs, outputs, stored, len(operators) - len(stored))


def _pir_spec(name: str, value: dict[str, Any]) -> TensorSpec:
    if not value["TT"]["#"].endswith("t_dtensor"):
        return TensorSpec(name, None, None)
    element, shape = value["TT"]["D"][:2]
    return _spec(name, PIR_DTYPES.get(element["#"].split(".")[-1]), shape)


def _spec(name: str, dtype: str | None, shape: Iterable[int]) -> TensorSpec:
    axes = tuple(length if length >= 0 else None for length in shape)
    return TensorSpec(name, np.dtype(dtype) if dtype else None, axes)


def _model(
    path: Path,
    model_format: ModelFormat,
    inputs: list[TensorSpec],
    outputs: list[TensorSpec],
    stored: list[TensorSpec],
    node_count: int,
) -> Model:
    if not outputs:
        raise damaged(path, "a Paddle model saved for inference")
    weights = path.with_suffix(".pdiparams")
    if stored:
        check_weights(weights, sum(map(_stored_bytes, stored)))
    if any(spec.dtype == np.float16 for spec in (*inputs, *outputs, *stored)):
        outputs = [replace(output, precision="f16") for output in outputs]
    found = (weights,) if weights.is_file() else ()
    return Model(path, model_format, tuple(inputs), tuple(outputs), node_count, found)


def _stored_bytes(spec: TensorSpec) -> int:
    """Return the fewest bytes that a weight takes in a `.pdiparams` file.

    Its values follow 20 fixed bytes, and at least two bytes for the dtype and for each axis.
    """
    shape = spec.shape or ()
    values = math.prod(axis if isinstance(axis, int) else 0 for axis in shape)
    return 22 + 2 * len(shape) + values * (spec.dtype.itemsize if spec.dtype is not None else 1)


@cache
def _program_type() -> Any:
    """Build a protobuf class from PROGRAM_FIELDS, so that Paddle need not be imported."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="paddle_program.proto", syntax="proto2")
    for message_name, fields in PROGRAM_FIELDS.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind in fields:
            label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            added = message.field.add(name=name, number=number, label=label)
            if kind.lstrip("*") in PROGRAM_FIELDS:
                added.type, added.type_name = field.TYPE_MESSAGE, "." + kind.lstrip("*")
            else:
                added.type = getattr(field, "TYPE_" + kind.lstrip("*").upper())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Program"))
