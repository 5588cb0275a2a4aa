"""Check a document against the schema, and reword pydantic's errors in terms of the matrix."""

from __future__ import annotations

from typing import Any

from pydantic import ValidationError

from harness.errors import BadInput
from harness.matrix.document import Document
from harness.matrix.schema import MatrixFile
from harness.matrix.sections import BadKey

EXAMPLES = {
    "cases": "cases: {my-model: {model: model.onnx}}",
    "frameworks": "frameworks: {onnxruntime: {versions: [1.20, latest]}}",
    "model": "model: model.onnx",
    "inputs": "inputs: inputs.npz",
    "expected": "expected: expected.npz",
    "versions": "versions: [1.18.1, 1.20, latest]",
    "devices": "devices: [cpu, cuda]",
    "configs": "configs: {default: {}, single: {threads: 1}}",
    "tolerance": "tolerance: {rtol: 1e-3, atol: 1e-4}",
    "shapes": "shapes: {images: [1, 3, 640, 640], batch: 2}",
    "reference": "reference: {block: onnxruntime, version: 1.18.1}",
    "exclude": "exclude: [{framework: openvino, device: cpu}]",
    "include": "include: [{block: onnxruntime, version: 1.17.3}]",
    "known": "known: [{case: my-model, version: 1.19, reason: why}]",
    "timeout": "timeout: 60",
    "memory": "memory: 4g",
    "isolation": "isolation: docker",
    "seed": "seed: 1",
    "compare": "compare: {embedding: cosine, logits: {method: top-k, k: 5}}",
    "generate": "generate: {x: {range: [0, 255]}}",
    "layout": "layout: NCHW",
    "channels": "channels: BGR",
    "resize": "resize: letterbox",
    "mean": "mean: [0.485, 0.456, 0.406]",
    "std": "std: 0.5",
    "size": "size: [480, 640]",
    "range": "range: [0, 255]",
    "scale": "scale: 1/255",
}
UNION_TAGS = ("text", "mapping", "list", "*")
WANTED = {
    "tuple_type": "a list of two",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "list_type": "a list",
    "string_type": "one value",
    "float_parsing": "a number",
    "float_type": "a number",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


def validate(document: Document) -> MatrixFile:
    """Return the checked matrix, or raise BadInput with the line of the first problem and an example."""
    try:
        return MatrixFile.model_validate(document.data)
    except ValidationError as error:
        raise _explain(dict(error.errors()[0]), document) from None


def _explain(problem: dict[str, Any], document: Document) -> BadInput:
    # pydantic adds the names of union members to the path.
    path: tuple[str | int, ...] = ()
    for part in problem["loc"]:
        if part not in UNION_TAGS or (*path, part) in document.locations:
            path += (part,)
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, BadKey):
        return cause.error.at(document.locate(*path, cause.key))
    keys = [str(part) for length, part in enumerate(path, 1) if path[:length] in document.locations]
    name = f"`{'.'.join(keys)}`" if keys else "the matrix"
    if problem["type"] == "missing":
        words = f"{name} has no `{path[-1]}`"
    elif problem["type"] == "too_short":
        words = f"{name} is empty"
    elif problem["type"] in WANTED:
        words = f"{name} should be {WANTED[problem['type']]}, not {_describe(problem['input'])}"
    else:
        words = f"{name}: {problem['msg'].replace('Input', 'it')}, not {_describe(problem['input'])}"
    example = next((EXAMPLES[part] for part in reversed(path) if part in EXAMPLES), None)
    hint = (
        f"For example, `{example}`." if example else "`infermatrix init MODEL` writes a matrix to start from."
    )
    return BadInput(words, hint, document.locate(*path))


def _describe(value: object) -> str:
    if isinstance(value, (list, dict)):
        return "a list" if isinstance(value, list) else "a mapping"
    return "nothing" if value is None else f"'{str(value)[:60]}'"
