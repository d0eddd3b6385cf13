"""Seeded cases for Einsum, Det, Unique, LogCumSumExp, the losses and two ways of rearranging."""

import itertools

import numpy as np
import pytest

from ferrite import FerriteError
from tests.harness import (
    Constant,
    check,
    every_target,
    every_target_if_full,
    floats,
    ints,
    one_node,
    run,
)

BEYOND_FLOATS = 2**53 + 1


@every_target_if_full
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 5, 7), (2, 3, 4, 7)]),
        ("ij,jk,kl->li", [(9, 2), (2, 11), (11, 3)]),
        ("...ij, ...jk", [(2, 1, 3, 5), (4, 5, 2)]),
        ("i...i->...", [(3, 2, 5, 3)]),
        ("iij,jkk->ik", [(3, 3, 2), (2, 5, 5)]),
        ("bA,aB", [(2, 3), (5, 4)]),
        ("ij,ij->j", [(1, 5), (3, 5)]),
        ("ij,jk->ik", [(3, 1), (4, 5)]),
        ("abc,cd,be->e", [(2, 3, 5), (5, 4), (3, 7)]),
        ("i,i,i->", [(5,), (5,), (5,)]),
        (",ij->ji", [(), (2, 3)]),
        ("ij,jk->ik", [(3, 0), (0, 2)]),
        ("bij,bjk->bik", [(0, 2, 3), (0, 3, 2)]),
    ],
)
def test_einsum_agrees_with_numpy(target, equation, shapes):
    operands = [floats(*shape, seed=k) for k, shape in enumerate(shapes)]
    case = one_node("Einsum", operands, equation=equation, symbolic=True)
    check(target, case, [np.einsum(equation, *operands)])


@every_target
def test_einsum_of_integers_is_exact(target):
    a, b = ints(BEYOND_FLOATS, 3, -5, 7).reshape(2, 2), ints(3, 1)
    check(target, one_node("Einsum", [a, b], equation="ij,j"), [a @ b])


def test_einsum_multiplies_a_chain_in_the_order_that_keeps_it_small():
    u, v, w = floats(3000), floats(3000, seed=1), floats(3000, seed=2)
    (y,) = run("cpu", one_node("Einsum", [u, v, w, v], equation="i,j,j,i->"), memory_budget="1M")
    np.testing.assert_allclose(y, (u @ v) * (v @ w), rtol=1e-3)


@every_target_if_full
def test_det_pivots_and_serves_every_size(target):
    special = np.float32([[[0, 1], [1, 0]], [[0, 2], [0, 3]], [[1, 2], [np.nan, 4]]])
    matrices = [floats(2, 7, 7), floats(5, 3, 3), floats(2, 1, 1), floats(2, 0, 0), floats(0, 2, 2)]
    case = one_node("Det", [special], symbolic=True)
    check(target, case, [np.float32([-1, 0, np.nan])])
    check(target, [case.fed(x) for x in matrices])
    check(target, one_node("Det", [floats(2, 1, 5, 5).astype(np.float64)]))


@every_target_if_full
@pytest.mark.parametrize(("axis", "is_sorted"), list(itertools.product([None, 0, -2], [0, 1])))
def test_unique_groups_elements_and_slices(target, axis, is_sorted):
    rng = np.random.default_rng(0)
    shapes = [(9, 11, 1), (13, 2, 1), (2, 17, 2), (1, 1, 1)]
    arrays = [rng.integers(0, 2, shape) + BEYOND_FLOATS - 1 for shape in shapes]
    case = one_node("Unique", arrays[:1], 4, axis=axis, sorted=is_sorted, symbolic=True)
    check(target, [case.fed(x) for x in arrays])


@every_target
def test_unique_counts_nan_once_and_zeros_as_equal(target):
    x = np.float32([np.nan, 0.0, np.inf, -0.0, np.nan, -np.inf])
    expected = [x[[5, 1, 2, 0]], ints(5, 1, 2, 0), ints(3, 1, 2, 1, 3, 0), ints(1, 2, 1, 2)]
    check(target, one_node("Unique", [x], 4), expected)


@every_target_if_full
def test_unique_takes_bools_and_empty_tensors(target):
    check(target, one_node("Unique", [np.array([True, False, True])], 4))
    check(target, one_node("Unique", [floats(0, 3)], 4))


def test_unique_sorts_many_elements():
    check("cpu", one_node("Unique", [np.random.default_rng(0).integers(0, 9000, 70_001)], 4))


@every_target_if_full
def test_log_cum_sum_exp_carries_across_blocks(target):
    x = floats(4, 2500) * 30
    x[1, :1500], x[2, 1023], x[3, 700], x[3, 2048] = -np.inf, np.nan, np.inf, np.inf
    case = one_node("LogCumSumExp", [x], axis=-1, symbolic=True)
    check(target, [case, case.fed(x[:, :1024]), case.fed(x[:, :1025]), case.fed(x[:, :0])])


def test_log_cum_sum_exp_of_a_long_axis_stays_accurate():
    size = 1_100_000
    expected = np.log(np.arange(1, size + 1)).astype(np.float32)
    check("cpu", one_node("LogCumSumExp", [np.zeros(size, np.float32)]), [expected], rtol=1e-6)


@every_target_if_full
@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses_skip_ignored_labels(target, op, reduction):
    def inputs(*shape):
        labels = np.random.default_rng(0).integers(-1, 5, (shape[0], *shape[2:]))
        return floats(*shape), np.where(labels < 0, -100, labels), abs(floats(5))

    case = one_node(op, inputs(3, 5, 7), reduction=reduction, ignore_index=-100, symbolic=True)
    check(target, [case, case.fed(*inputs(2, 5, 11))])


@every_target_if_full
def test_an_ignored_sample_may_hold_anything(target):
    scores = np.float32([[np.nan, -np.inf], [-1, -3]])
    case = one_node("NegativeLogLikelihoodLoss", [scores, ints(0, 1)], ignore_index=0)
    check(target, case, [np.float32(3)])


@every_target_if_full
def test_center_crop_pad_takes_any_size(target):
    x = np.arange(5 * 8 * 3).reshape(5, 8, 3) + BEYOND_FLOATS
    case = one_node("CenterCropPad", [x, ints(6, 2)], axes=[-1, 0], symbolic=True)
    others = [(x[:4], ints(2, 9)), (x, ints(0, 5)), (x[:0], ints(4, 3))]
    check(target, [case, *(case.fed(*arrays) for arrays in others)])


@every_target_if_full
@pytest.mark.parametrize("time_axis", [0, 1])
def test_reverse_sequence_reverses_each_prefix(target, time_axis):
    x, lengths = np.arange(4 * 7 * 3).reshape(4, 7, 3) + BEYOND_FLOATS, ints(7, 0, 1, 4)
    y = np.stack([np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(x, lengths)])
    axes = {"time_axis": time_axis, "batch_axis": 1 - time_axis}
    case = one_node("ReverseSequence", [x.swapaxes(1, time_axis), lengths], **axes)
    check(target, case, [y.swapaxes(1, time_axis)])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Einsum", [floats(2, 3), floats(4, 5)], {"equation": "ij,jk"}, "size 4, .* has 3"),
        ("Einsum", [floats(2, 3)], {"equation": "ii"}, "size 3, .* has 2"),
        ("Einsum", [floats(2, 3)], {"equation": "i"}, r"'i' does not fit shape \[2,3\]"),
        ("Einsum", [floats(2, 3)], {"equation": "ij->k"}, "each letter of the result 'k'"),
        ("Einsum", [floats(2, 3)], {"equation": "i.j"}, "only letters and one ellipsis"),
        ("Einsum", [floats(2)], {"equation": "i,i"}, "2 terms, but there are 1 inputs"),
        ("Det", [floats(2, 3)], {}, r"\[2,3\] are not square"),
        ("NegativeLogLikelihoodLoss", [floats(2, 3), ints(0, 3)], {}, "index 3 is outside axis 1"),
        ("SoftmaxCrossEntropyLoss", [floats(2, 3), ints(0)], {}, r"labels has shape \[1\]"),
        ("ReverseSequence", [floats(3, 2), ints(1, 4)], {}, "length 4 is not from 0 to 3"),
        ("CenterCropPad", [floats(3, 2), Constant(ints(1))], {}, "must have 2 sizes"),
    ],
)
def test_errors_name_the_cause(op, inputs, attributes, message):
    with pytest.raises(FerriteError, match=message):
        run("cpu", one_node(op, inputs, **attributes))


def test_a_constructed_sequence_holds_its_inputs():
    tensors = [floats(2, 3), floats(0), floats(4)]
    check("cpu", one_node("SequenceConstruct", tensors), [tensors])
