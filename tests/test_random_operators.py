"""Random operators: their distributions, and when their numbers repeat. All sessions are seeded."""

import math

import numpy as np
import pytest
from onnx import TensorProto, helper

from ferrite import FerriteError
from tests.harness import Constant, check, every_target, floats, graph, one_node, run, session

COUNT = 4000


def draw(target, case):
    return run(target, case, seed=1)


def assert_follows(samples, distribution):
    """The Kolmogorov-Smirnov test, at a level of 0.1%."""
    shares = np.array([distribution(x) for x in np.sort(samples.astype(np.float64), None)])
    assert abs(shares - np.linspace(0, 1, shares.size)).max() < 1.95 / math.sqrt(shares.size)


def assert_shares(hits, chances):
    """Along the last axis, to four standard deviations; so 0 and 1 are exact."""
    spread = np.sqrt(chances * (1 - chances) / hits.shape[-1])
    assert (abs(hits.mean(-1) - chances) <= 4 * spread).all()


@every_target
@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE])
def test_uniform_and_normal_numbers_follow_their_distributions(target, dtype):
    common = {"shape": [2, COUNT // 2], "dtype": dtype}
    (u,) = draw(target, one_node("RandomUniform", [], low=-1.0, high=3.0, **common))
    assert (u.shape, u.dtype) == ((2, COUNT // 2), helper.tensor_dtype_to_np_dtype(dtype))
    assert_follows(u, lambda x: (x + 1) / 4)
    assert abs(np.corrcoef(u)[0, 1]) < 0.1
    (n,) = draw(target, one_node("RandomNormal", [], mean=5.0, scale=2.0, **common))
    assert_follows(n, lambda x: (1 + math.erf((x - 5) / 2 / math.sqrt(2))) / 2)


@every_target
@pytest.mark.parametrize("op", ["RandomUniformLike", "RandomNormalLike"])
def test_every_provider_draws_the_same_numbers_like_an_input(target, op):
    case = one_node(op, [np.zeros((3, 5), np.float16)], symbolic=True)
    (y,) = draw(target, case)
    assert (y.shape, y.dtype) == ((3, 5), np.float16)
    np.testing.assert_allclose(y, draw("reference", case)[0], rtol=2e-3)
    assert draw(target, case.fed(np.zeros((0, 5), np.float16)))[0].shape == (0, 5)


@every_target
def test_bernoulli_gives_one_with_the_given_chance(target):
    chances = np.array([0, 0.1, 0.75, 1])
    p = np.repeat(chances[:, None], COUNT // 4, 1).astype(np.float32)
    (y,) = draw(target, one_node("Bernoulli", [p], dtype=TensorProto.BOOL))
    assert y.dtype == bool
    assert_shares(y, chances)


@every_target
def test_multinomial_never_draws_an_impossible_outcome(target):
    chances = np.array([[0, 0.5, 0, 0.125, 0.375, 0, 0], [0.25, 0, 0, 0, 0, 0, 0.75]])
    with np.errstate(divide="ignore"):
        logits = (np.log(chances) + 200).astype(np.float32)
    (y,) = draw(target, one_node("Multinomial", [logits], sample_size=COUNT // 2))
    assert y.dtype == np.int32
    assert_shares(y[:, None] == np.arange(7)[:, None], chances)


@every_target
@pytest.mark.parametrize("ratio", [None, 0.75])
def test_dropout_scales_what_it_keeps_while_training(target, ratio):
    x, kept = floats(COUNT), 1 - (ratio or 0.5)
    case = one_node("Dropout", [x, ratio and np.float32(ratio), np.True_], 2, seed=3)
    y, mask = draw(target, case)
    assert_shares(mask, kept)
    np.testing.assert_allclose(y, x * mask / kept, rtol=1e-6)
    case.feed["x2"] = np.array(False)
    check(target, case, [x, np.ones(COUNT, bool)])


def two_runs(case, **options):
    loaded = session("cpu", case, **options)
    return [loaded.run(None, case.feed)[0].tolist() for _ in range(2)]


def test_a_seed_repeats_a_session_but_not_a_run():
    case = one_node("RandomNormal", [], shape=[8])
    first, second = two_runs(case, seed=5)
    assert first != second
    assert two_runs(case, seed=5) == two_runs(case, seed=5, optimise=0) == [first, second]
    assert two_runs(case, seed=6)[0] != first
    assert two_runs(case) != two_runs(case)


def test_a_seed_attribute_overrides_the_session():
    case = one_node("RandomUniform", [], shape=[8], seed=2.0)
    assert two_runs(case, seed=1) == two_runs(case, seed=9) == two_runs(case)
    assert two_runs(one_node("RandomUniform", [], shape=[8], seed=2.5)) != two_runs(case)


def test_random_nodes_are_neither_folded_nor_merged():
    nodes = [helper.make_node("Bernoulli", ["p"], [name]) for name in "ab"]
    case = graph(nodes, {"p": Constant(np.full(64, 0.5, np.float32))}, ["a", "b"])
    loaded = session("cpu", case, seed=0)
    assert len({y.tobytes() for _ in range(2) for y in loaded.run(None, {})}) == 4


def test_every_iteration_of_a_loop_draws_anew():
    nodes = [
        helper.make_node("RandomUniform", [], ["u"], shape=[2]),
        helper.make_node("Identity", ["go"], ["again"]),
    ]
    body = graph(nodes, {"i": np.int64(0), "go": np.True_}, ["again", "u"]).model.graph
    loop = helper.make_node("Loop", ["n", ""], ["y"], body=body)
    (y,) = draw("cpu", graph([loop], {"n": np.int64(5)}, ["y"]))
    assert len(np.unique(y)) == 10


def test_errors_name_the_cause():
    with pytest.raises(FerriteError, match="must hold floats, but is int32"):
        draw("cpu", one_node("RandomUniformLike", [np.int32([1])]))
    with pytest.raises(FerriteError, match="no classes"):
        draw("cpu", one_node("Multinomial", [floats(2, 0)]))
    with pytest.raises(FerriteError, match="option 'seed': expected a number"):
        run("cpu", one_node("RandomUniform", [], shape=[1]), seed=-1)
