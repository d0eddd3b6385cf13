"""The numeric operators of ai.onnx.ml. ONNX Runtime is the oracle unless a test says otherwise."""

import collections
import functools
import itertools

import numpy as np
import pytest
from onnx import numpy_helper

from ferrite import FerriteError
from tests.harness import (
    check,
    every_target,
    every_target_if_full,
    floats,
    graph,
    ints,
    one_node,
    onnx_runtime,
    reference,
    run,
)

FEATURES = 5
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
X = floats(19, FEATURES)


def model(op, inputs, outputs=1, opset=3, **attributes):
    case = one_node(op, inputs, outputs, domain="ai.onnx.ml", opset=opset, **attributes)
    opsets = {"": 21, "ai.onnx.ml": opset}
    return graph(
        case.model.graph.node,
        case.feed,
        [output.name for output in case.model.graph.output],
        opsets=opsets,
        symbolic=True,
    )


def listed(*shape, seed=0):
    return floats(*shape, seed=seed).ravel().tolist()


@functools.cache
def samples(count=19):
    """Halves, so that many equal a split; and some that are missing or infinite."""
    rng = np.random.default_rng(count)
    values = np.float32([-1, -0.5, 0, 0.5, 1] * 3 + [np.nan, np.inf, -np.inf])
    return rng.choice(values, (count, FEATURES))


def forest(prefix, votes, trees=11, depth=4, weight=lambda rng: rng.normal()):
    """The attributes of random trees. `votes(tree)` lists the targets of that tree's leaves."""
    rng, lists = np.random.default_rng(trees), collections.defaultdict(list)
    for tree in range(trees):
        levels = [0]
        for node, level in enumerate(levels):
            is_leaf = level == depth or (node % 2 if depth > 8 else level > 0 and node % 3 == 0)
            fields = {
                "treeids": tree,
                "nodeids": node,
                "modes": "LEAF" if is_leaf else MODES[rng.integers(6)],
                "featureids": int(rng.integers(FEATURES)),
                "values": float(rng.integers(-2, 3) / 2),
                "missing_value_tracks_true": int(rng.integers(2)),
                "truenodeids": 0 if is_leaf else len(levels),
                "falsenodeids": 0 if is_leaf else len(levels) + 1,
            }
            for name, value in fields.items():
                lists[f"nodes_{name}"].append(value)
            levels += [] if is_leaf else [level + 1] * 2
            for target in votes(tree) if is_leaf else []:
                vote = {"treeids": tree, "nodeids": node, "ids": target, "weights": weight(rng)}
                for name, value in vote.items():
                    lists[f"{prefix}_{name}"].append(value)
    return dict(lists)


@every_target_if_full
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_regressor_aggregates_each_target(target, aggregate):
    trees = forest("target", lambda tree: [2, 0] if tree % 2 else [1])
    attributes = {"n_targets": 3, "base_values": listed(3), "aggregate_function": aggregate}
    case = model("TreeEnsembleRegressor", [samples()], **trees, **attributes)
    check(target, [case, case.fed(samples(1))], onnx_runtime)
    check(target, case.fed(samples(0)), [floats(0, 3)])


@every_target_if_full
def test_a_target_with_no_votes_gets_its_base_value(target):
    # ONNX Runtime gives it 0.
    trees = forest("target", lambda _: [0], weight=lambda _: 2.0)
    attributes = {"n_targets": 2, "base_values": [1.0, 5.0], "aggregate_function": "MIN"}
    case = model("TreeEnsembleRegressor", [samples(1)], **trees, **attributes)
    check(target, case, [np.float32([[3, 5]])])


@every_target
@pytest.mark.parametrize(("trees", "depth"), [(300, 2), (5, 1), (3, 40)])
def test_forests_of_any_size(target, trees, depth):
    attributes = forest("target", lambda _: [0], trees, depth)
    case = model("TreeEnsembleRegressor", [samples(9)], n_targets=1, **attributes)
    check(target, case, onnx_runtime)


@every_target_if_full
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tree_classifier_with_several_classes(target, transform):
    attributes = {"classlabels_int64s": [7, -2, 2**53 + 1], "post_transform": transform}
    trees = forest("class", lambda _: range(3))
    case = model("TreeEnsembleClassifier", [samples()], 2, **trees, **attributes)
    check(target, case, onnx_runtime)


@every_target_if_full
@pytest.mark.parametrize(
    ("transform", "lowest", "extra"),
    [("NONE", 0, {}), ("NONE", -0.1, {}), ("LOGISTIC", -0.1, {"base_values": [0.05]})],
)
def test_votes_for_one_class_are_a_probability_or_a_margin(target, transform, lowest, extra):
    trees = forest("class", lambda _: [0], weight=lambda rng: rng.uniform(lowest, 0.09))
    attributes = {"classlabels_int64s": [0, 1], "post_transform": transform, **extra}
    case = model("TreeEnsembleClassifier", [samples()], 2, **trees, **attributes)
    check(target, case, onnx_runtime)


def chain(length, dtype, members=None):
    """A TreeEnsemble whose node k leads to leaf k if the feature is at most k, or in members[k]."""
    numbers = list(range(length))
    attributes = {
        "tree_roots": [0],
        "n_targets": 1,
        "nodes_modes": numpy_helper.from_array(np.full(length, 6 if members else 0, np.uint8)),
        "nodes_featureids": [0] * length,
        "nodes_splits": numpy_helper.from_array(np.array(numbers, dtype)),
        "nodes_truenodeids": numbers,
        "nodes_trueleafs": [1] * length,
        "nodes_falsenodeids": [k + 1 for k in numbers],
        "nodes_falseleafs": [0] * (length - 1) + [1],
        "leaf_targetids": [0] * (length + 1),
        "leaf_weights": numpy_helper.from_array(np.arange(length + 1).astype(dtype)),
    }
    if members:
        values = [value for group in members for value in (*group, np.nan)]
        attributes["membership_values"] = numpy_helper.from_array(np.array(values, dtype))
    return attributes


@every_target_if_full
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_deep_tree_compares_in_the_type_of_its_input(target, dtype):
    x = np.array([[-3], [0], [70], [np.nextafter(dtype(70), dtype(71))], [np.nan]], dtype)
    case = model("TreeEnsemble", [x], opset=5, **chain(100, dtype))
    check(target, case, [np.array([[0], [0], [70], [71], [100]], dtype)])


@every_target
def test_nodes_test_membership_of_their_own_sets(target):
    x = np.float32([[4], [9], [2], [5], [np.nan], [1]])
    case = model("TreeEnsemble", [x], opset=5, **chain(3, np.float32, [[4, 1], [9], [1, 7, 2]]))
    check(target, case, [np.float32([[0], [1], [2], [3], [3], [0]])])


@every_target_if_full
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models(target, transform):
    weights = floats(3, FEATURES) * np.float32([[1], [0], [1]])
    attributes = {"coefficients": weights.ravel().tolist(), "intercepts": [0.5, 0.0, -1.0]}
    attributes["post_transform"] = transform
    check(target, model("LinearRegressor", [X], targets=3, **attributes), onnx_runtime)
    classifier = model(
        "LinearClassifier", [ints(3, 1, 0, -2, 1)], 2, classlabels_ints=[4, 5, 9], **attributes
    )
    check(target, classifier, onnx_runtime)


@every_target_if_full
def test_one_linear_score_is_the_margin_of_the_second_class(target):
    # ONNX Runtime gives the first class 1 - score, whatever the transform.
    attributes = {"coefficients": listed(FEATURES), "intercepts": [0.2], "classlabels_ints": [3, 8]}
    check(
        target,
        model("LinearClassifier", [X], 2, post_transform="LOGISTIC", **attributes),
        reference,
    )


@every_target
def test_probit_inverts_the_normal_distribution(target):
    p = np.float32([[0.5], [0.5001], [0.8413447], [0.0227501]])
    case = model("LinearRegressor", [p], coefficients=[1.0], post_transform="PROBIT")
    check(target, case, [np.float32([[0], [2.5066e-4], [1], [-2]])], rtol=2e-3, atol=0)


def support(count, kernel):
    vectors = listed(count, FEATURES, seed=1)
    return {"support_vectors": vectors, "kernel_type": kernel, "kernel_params": [0.2, 0.5, 3.0]}


@every_target_if_full
@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_svm_regressor_with_every_kernel(target, kernel):
    attributes = {"n_supports": 7, "coefficients": listed(7), "rho": [0.1], **support(7, kernel)}
    check(target, model("SVMRegressor", [X], **attributes), onnx_runtime)
    check(target, model("SVMRegressor", [X], one_class=1, **attributes), onnx_runtime)


@every_target_if_full
@pytest.mark.parametrize(
    ("counts", "chances"), list(itertools.product([[3, 2], [2, 1, 4, 2]], [0, 1]))
)
def test_svm_classifier_decides_between_pairs(target, counts, chances):
    classes, pairs = len(counts), len(counts) * (len(counts) - 1) // 2
    attributes = {
        "vectors_per_class": counts,
        "coefficients": listed(classes - 1, sum(counts)),
        "rho": (floats(pairs) / 9).tolist(),
        "classlabels_ints": [10 * k for k in range(classes)],
        **support(sum(counts), "RBF"),
    }
    if chances:
        attributes |= {"prob_a": listed(pairs, seed=2), "prob_b": listed(pairs, seed=3)}
    check(target, model("SVMClassifier", [X], 2, **attributes), onnx_runtime)


@every_target_if_full
def test_svms_without_support_vectors_are_linear(target):
    common = {"rho": [0.3], "kernel_params": [0.0, 0.0, 0.0]}
    check(target, model("SVMRegressor", [X], coefficients=listed(FEATURES), **common), onnx_runtime)
    weights = {"coefficients": listed(3, FEATURES), "classlabels_ints": [1, 2, 3]}
    # onnx.reference takes a single rho to mean two classes, and gives the labels 0 and 1.
    scores = X @ floats(3, FEATURES).T + np.float32(0.3)
    expected = [scores.argmax(1) + 1, scores]
    check(target, model("SVMClassifier", [X], 2, **weights, **common), expected)


@every_target_if_full
@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Scaler", [X], {"offset": listed(FEATURES), "scale": listed(FEATURES, seed=1)}),
        ("Scaler", [np.int32([[1, -4]])], {"offset": [0.5], "scale": [3.0]}),
        # onnx.reference divides by the largest magnitude; the specification says the largest value.
        ("Normalizer", [np.float32([[1, -4, 2], [0, 0, 0], [-1, -2, -3]])], {"norm": "MAX"}),
        ("Normalizer", [ints(1, -4, 2)], {"norm": "L1"}),
        ("Normalizer", [X.astype(np.float64)], {"norm": "L2"}),
        (
            "Imputer",
            [samples()],
            {"imputed_value_floats": listed(5), "replaced_value_float": np.nan},
        ),
        ("Imputer", [samples()], {"imputed_value_floats": [9.0], "replaced_value_float": 0.5}),
        (
            "Imputer",
            [ints(2**53, 2**53 + 1)[None]],
            {"imputed_value_int64s": [2**60 + 1], "replaced_value_int64": 2**53 + 1},
        ),
        ("Binarizer", [X], {"threshold": 0.3}),
        ("ArrayFeatureExtractor", [X, ints(4, 0, 4, 1).reshape(2, 2)], {}),
        ("ArrayFeatureExtractor", [ints(5, 6, 7), ints(2, 0)], {}),
        ("FeatureVectorizer", [X, X[:, :2], X[:, :1]], {"inputdimensions": [3, 4, 1]}),
    ],
)
def test_feature_preparation(target, op, inputs, attributes):
    check(target, model(op, inputs, **attributes), onnx_runtime)


@every_target_if_full
def test_binarizer_compares_integers_exactly(target):
    check(target, model("Binarizer", [ints(-2, -1, 0)], threshold=-1.5), [ints(0, 1, 1)])
    check(target, model("Binarizer", [ints(2**54, 2**54 + 1)], threshold=2.0**54), [ints(0, 1)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_falsenodeids": [1, 0, 3]}, "form a loop"),
        ({"nodes_falsenodeids": [1, 7, 3]}, "node 1 branches to 7, which does not exist"),
        ({"nodes_featureids": [0, 5, 0]}, "feature 5, but the input has only 5"),
        ({"nodes_featureids": [0]}, "must be equally long"),
        ({"leaf_targetids": [0, 0, 0, 1]}, "votes for 1, but there are 1 targets"),
        ({"tree_roots": [3]}, "the root 3 does not exist"),
    ],
)
def test_a_broken_tree_is_refused(change, message):
    with pytest.raises(FerriteError, match=message):
        run("cpu", model("TreeEnsemble", [X], opset=5, **chain(3, np.float32) | change))


def test_leaves_are_not_padded_to_the_votes_of_one_without_limit():
    zeros, numbers = [0] * 4000, list(range(4000))
    nodes = {"nodes_treeids": numbers, "nodes_modes": ["LEAF"] * 4000, "nodes_values": listed(4000)}
    nodes |= {f"nodes_{name}ids": zeros for name in ("node", "feature", "truenode", "falsenode")}
    votes = {f"target_{name}ids": zeros for name in ("", "tree", "node")}
    case = model("TreeEnsembleRegressor", [X], target_weights=listed(4000), **nodes, **votes)
    with pytest.raises(FerriteError, match="4000 leaves with up to 4000 votes are too many"):
        run("cpu", case)


def test_weights_must_fit_the_input():
    with pytest.raises(FerriteError, match=r"coefficients has 4 values, .* shape \[1,5\]"):
        run("cpu", model("LinearRegressor", [X], coefficients=listed(4)))
    with pytest.raises(FerriteError, match=r"scale has 2 values, .* feature of \[19,5\]"):
        run("cpu", model("Scaler", [X], scale=[1.0, 2.0]))
