"""Small ONNX models whose inputs or outputs are sequences, maps, optionals or bfloat16 tensors."""

import numpy as np
from graphs import declared, node, save
from onnx import TensorProto, helper

ML = "ai.onnx.ml"
FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)


def sequence(name):
    return helper.make_value_info(name, helper.make_sequence_type_proto(FLOATS))


def bfloat16(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.BFLOAT16, shape)


def zip_map(source, name, keys):
    """Return a ZipMap node and the declaration of its output."""
    is_text = isinstance(keys[0], str)
    classes = {"classlabels_strings" if is_text else "classlabels_int64s": keys}
    score = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    one = helper.make_map_type_proto(TensorProto.STRING if is_text else TensorProto.INT64, score)
    output = helper.make_value_info(name, helper.make_sequence_type_proto(one))
    return node("ZipMap", [source], [name], domain=ML, **classes), output


def scores(path, keys):
    """Write a model that returns each row of `x` as a map, in `prob`."""
    zipper, output = zip_map("x", "prob", keys)
    return save(path, [zipper], [declared("x", ["n", len(keys)])], [output], domains=[ML])


def forest(path):
    """Write a two-class tree as converters do by default. ONNX Runtime 1.26 and 1.27 get it wrong.

    The second class has probability 0.25 where `x` is at most 0, and 0.75 elsewhere.
    """
    tree = node(
        "TreeEnsembleClassifier",
        ["x"],
        ["label", "p"],
        domain=ML,
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_featureids=[0, 0, 0],
        nodes_values=[0.0, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        class_treeids=[0, 0],
        class_nodeids=[1, 2],
        class_ids=[0, 0],
        class_weights=[0.25, 0.75],
        classlabels_int64s=[0, 1],
        post_transform="NONE",
    )
    zipper, output = zip_map("p", "prob", [0, 1])
    outputs = [declared("label", [20], "int64"), output]
    return save(path, [tree, zipper], [declared("x", [20, 1])], outputs, domains=[ML])


def pieces(path):
    """Write a model that splits the 5 values of `x` into a sequence `s` of 2 and 3."""
    split = node("SplitToSequence", ["x", "sizes"], ["s"])
    return save(path, [split], [declared("x", [5])], [sequence("s")], {"sizes": np.array([2, 3])})


def appended(path):
    """Write a model that appends the tensor `x` to the sequence `before`, and returns it as `s`."""
    insert = node("SequenceInsert", ["before", "x"], ["s"])
    return save(path, [insert], [sequence("before"), declared("x", [2])], [sequence("s")])


def nothing(path):
    """Write a model whose output `maybe` is an optional with no value."""
    nodes = [node("Optional", [], ["maybe"], type=FLOATS), node("Neg", ["x"], ["y"])]
    outputs = [helper.make_value_info("maybe", helper.make_optional_type_proto(FLOATS)), declared("y", [2])]
    return save(path, nodes, [declared("x", [2])], outputs, opset=15, ir_version=8)


def negated_bfloat16(path):
    """Write a model that negates `x`, and takes and returns bfloat16."""
    nodes = [
        node("Cast", ["x"], ["wide"], to=TensorProto.FLOAT),
        node("Neg", ["wide"], ["minus"]),
        node("Cast", ["minus"], ["y"], to=TensorProto.BFLOAT16),
    ]
    return save(path, nodes, [bfloat16("x", [4])], [bfloat16("y", [4])])
