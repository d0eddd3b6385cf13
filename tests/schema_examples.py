"""Examples of the operators whose node cases are missing or do not survive a change of type."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

from tests.harness import floats, ints


@dataclass(frozen=True)
class Example:
    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    # The attributes for other kinds of input, where they must differ.
    for_strings: dict[str, Any] | None = None
    for_integers: dict[str, Any] | None = None
    for_bools: dict[str, Any] | None = None
    captured: Any = None  # What a branch reads from the outer graph.


def body(inputs: list[str], outputs: list[str]) -> GraphProto:
    """An untyped graph whose outputs are copies of the named values."""
    nodes = [helper.make_node("Identity", [name], [f"copy{k}"]) for k, name in enumerate(outputs)]
    taken, given = [
        [helper.make_empty_tensor_value_info(name) for name in names]
        for names in (inputs, [node.output[0] for node in nodes])
    ]
    return helper.make_graph(nodes, "body", taken, given)


def trees(kind: str) -> dict[str, Any]:
    """One stump, in the form of TreeEnsembleClassifier and TreeEnsembleRegressor."""
    nodes = {
        "treeids": [0, 0, 0],
        "nodeids": [0, 1, 2],
        "featureids": [1, 0, 0],
        "values": [1.5, 0.0, 0.0],
        "modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "truenodeids": [1, 0, 0],
        "falsenodeids": [2, 0, 0],
    }
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 1], "weights": [0.5, 1.0]}
    return {f"nodes_{k}": v for k, v in nodes.items()} | {
        f"{kind}_{k}": v for k, v in leaves.items()
    }


X = np.array([[1, 2, 3], [3, 1, 2]], np.float32)
SIX = [0.5, 1.0, -1.0, 2.0, 0.0, 0.25]
TWO = numpy_helper.from_array(ints(1, 2))
BRANCH = body([], ["captured"])
GRAMS = {
    "mode": "TF",
    "min_gram_length": 1,
    "max_gram_length": 1,
    "max_skip_count": 0,
    "ngram_counts": [0],
    "ngram_indexes": [0],
}

EXAMPLES = {
    "BitCast": Example([X], {"to": TensorProto.INT32}),
    "Cast": Example([X], {"to": TensorProto.FLOAT16}),
    "CastLike": Example([X, X.astype(np.float16)]),
    "CastMap": Example([X]),
    "CategoryMapper": Example([ints(1, 2)], {"cats_int64s": [1], "cats_strings": ["a"]}),
    "ConcatFromSequence": Example([[X, X]], {"axis": 0}),
    "DictVectorizer": Example(
        [X], {"int64_vocabulary": [1, 2]}, for_strings={"string_vocabulary": ["a", "b"]}
    ),
    "FeatureVectorizer": Example([X, X], {"inputdimensions": [3, 3]}),
    "GridSample": Example(
        [floats(1, 2, 3, 4), floats(1, 2, 2, 2)], for_strings={"mode": "nearest"}
    ),
    "Identity": Example([X]),
    "If": Example([np.array(True)], {"then_branch": BRANCH, "else_branch": BRANCH}, captured=X),
    "Imputer": Example(
        [X],
        {"imputed_value_floats": [7.0], "replaced_value_float": 1.0},
        for_integers={"imputed_value_int64s": [7], "replaced_value_int64": 1},
    ),
    "LabelEncoder": Example([ints(1, 3)], {"keys_tensor": TWO, "values_tensor": TWO}),
    "LinearClassifier": Example(
        [X], {"coefficients": SIX, "intercepts": [0.0, 1.0], "classlabels_ints": [1, 2]}, 2
    ),
    "LinearRegressor": Example([X], {"coefficients": SIX, "targets": 2}),
    "Loop": Example(
        [np.array(2), np.array(True), X], {"body": body(["i", "go", "state"], ["go", "state"])}
    ),
    "MaxRoiPool": Example(
        [floats(1, 2, 5, 5), np.array([[0, 0, 1, 3, 4]], np.float32)], {"pooled_shape": [2, 2]}
    ),
    "Multinomial": Example([X], {"sample_size": 2}),
    "Normalizer": Example([X], {"norm": "L2"}),
    "OneHotEncoder": Example([X], {"cats_int64s": [1, 2]}, for_strings={"cats_strings": ["1.0"]}),
    "Optional": Example([X]),
    "OptionalGetElement": Example([X]),
    "OptionalHasElement": Example([X]),
    "RandomNormal": Example([], {"shape": [2, 3]}),
    "RandomNormalLike": Example([X], {"dtype": TensorProto.FLOAT}),
    "RandomUniform": Example([], {"shape": [2, 3]}),
    "RandomUniformLike": Example([X], {"dtype": TensorProto.FLOAT}),
    "Resize": Example(
        [X, np.array([0, 0, 1, 1], np.float32), None, ints(3, 5)],
        {"mode": "linear"},
        for_strings={"mode": "nearest"},
        for_bools={"mode": "nearest"},
    ),
    "SVMClassifier": Example(
        [X],
        {
            "coefficients": [1.0, -1.0],
            "support_vectors": SIX,
            "vectors_per_class": [1, 1],
            "rho": [0.5],
            "kernel_params": [1.0, 0.0, 3.0],
            "classlabels_ints": [1, 2],
        },
        2,
    ),
    "SVMRegressor": Example(
        [X],
        {
            "coefficients": [1.0, -1.0],
            "support_vectors": SIX,
            "n_supports": 2,
            "rho": [0.5],
            "kernel_params": [1.0, 0.0, 3.0],
        },
    ),
    "Scaler": Example([X], {"offset": [1.0], "scale": [2.0]}),
    "Scan": Example(
        [X[0], X], {"body": body(["state", "row"], ["row", "state"]), "num_scan_inputs": 1}, 2
    ),
    "ScatterElements": Example(
        [X, ints(2, 2, 0)[None], X[:1]], {"axis": 1, "reduction": "add"}, for_strings={"axis": 1}
    ),
    "SequenceAt": Example([[X, X], np.array(1)]),
    "SequenceConstruct": Example([X, X]),
    "SequenceEmpty": Example([]),
    "SequenceErase": Example([[X, X], np.array(1)]),
    "SequenceInsert": Example([[X, X], X]),
    "SequenceLength": Example([[X, X]]),
    "SequenceMap": Example([[X, X], X], {"body": body(["item", "other"], ["item"])}),
    "TfIdfVectorizer": Example(
        [ints(1, 2)], GRAMS | {"pool_int64s": [1]}, for_strings=GRAMS | {"pool_strings": ["1.0"]}
    ),
    "TreeEnsembleClassifier": Example([X], trees("class") | {"classlabels_int64s": [1, 2]}, 2),
    "TreeEnsembleRegressor": Example([X], trees("target") | {"n_targets": 2}),
    "Unpack": Example([np.array([[5], [200]], np.uint8), np.array(2)], {"bits": 3}),
    "ZipMap": Example([X], {"classlabels_int64s": [1, 2, 3]}),
}
