"""The attention operators of com.microsoft agree with ONNX Runtime."""

import numpy as np
import pytest

import ferrite
from tests.harness import (
    Constant,
    assert_same,
    check,
    every_target,
    every_target_if_full,
    floats,
    ints,
    one_node,
    run,
)
from tests.test_microsoft_fusions import int32, known_to_peer, microsoft

HEADS, KEY_HEADS, SIZE = 4, 2, 16
HIDDEN = HEADS * SIZE
ANGLES = np.outer(np.arange(32), 100.0 ** -np.linspace(0, 1, SIZE // 2)).astype(np.float32)
TABLES = [np.cos(ANGLES), np.sin(ANGLES)]
PADDING = int32([[1, 1, 1, 1, 1], [1, 1, 0, 1, 0]])
SQUARE_MASK = int32(floats(2, 5, 5) > -0.5) | np.eye(5, dtype=np.int32)


def attention(*extra, length=5, outputs=1, columns=3 * HIDDEN, **attributes):
    inputs = [floats(2, length, 7), floats(7, columns) / 3, floats(columns), *extra]
    return microsoft("Attention", inputs, outputs, num_heads=HEADS, **attributes)


def multi_head(*extra, queries=3, keys=5, outputs=1, **attributes):
    inputs = [floats(2, n, HIDDEN, seed=k) for k, n in enumerate((queries, keys, keys))]
    return microsoft(
        "MultiHeadAttention", [*inputs, *extra], outputs, num_heads=HEADS, **attributes
    )


def caches(batch, heads, rows):
    return [floats(batch, heads, rows, SIZE, seed=seed) for seed in (5, 6)]


def grouped(length, totals, rows=None, *extra, packed=False, outputs=3, **attributes):
    """`totals` has each entry's tokens after the call, and `rows` is the size of the past."""
    batch = len(totals)
    widths = (HIDDEN, KEY_HEADS * SIZE, KEY_HEADS * SIZE)
    parts = [floats(batch, length, width, seed=k) for k, width in enumerate(widths)]
    inputs = [np.concatenate(parts, 2), None, None] if packed else parts
    inputs += [None, None] if rows is None else caches(batch, KEY_HEADS, rows)
    inputs += [int32(totals) - 1, int32(max(totals)), *extra]
    heads = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}
    return microsoft("GroupQueryAttention", inputs, outputs, **heads, **attributes)


def rotary(x, positions, tables=TABLES, **attributes):
    return microsoft("RotaryEmbedding", [x, positions, *tables], **attributes)


CASES = {
    "self": attention,
    "self_lengths": lambda: attention(int32([5, 2]), symbolic=True),
    "self_ends_and_starts": lambda: attention(int32([5, 4, 2, 0])),
    "self_padding": lambda: attention(PADDING, mask_filter_value=-2.0, scale=0.1),
    "self_square_mask": lambda: attention(SQUARE_MASK, None, floats(1, HEADS, 5, 5)),
    "self_causal": lambda: attention(PADDING, outputs=2, unidirectional=1),
    "self_with_past": lambda: attention(
        PADDING, floats(2, 2, HEADS, 3, SIZE), length=2, outputs=2, unidirectional=1
    ),
    "self_narrow_values": lambda: attention(columns=72, qkv_hidden_sizes=[32, 32, 8]),
    "cross": lambda: multi_head(floats(3 * HIDDEN), PADDING, symbolic=True),
    "cross_lengths": lambda: multi_head(None, int32([2, 5]), floats(2, 1, 3, 5), scale=0.3),
    "cross_causal": lambda: multi_head(None, SQUARE_MASK, queries=5, unidirectional=1),
    "cross_with_past": lambda: multi_head(
        None, PADDING, None, *caches(2, HEADS, 2), keys=3, outputs=3, unidirectional=1
    ),
    "cross_scores": lambda: multi_head(None, PADDING, outputs=4),
    "cross_to_cached_heads": lambda: microsoft(
        "MultiHeadAttention",
        [floats(2, 1, HIDDEN), *caches(2, HEADS, 6), floats(3 * HIDDEN)],
        num_heads=HEADS,
    ),
    "rotary_from_offset": lambda: rotary(floats(2, 3, HIDDEN), ints(7), symbolic=True),
    "rotary_interleaved": lambda: rotary(
        floats(2, HEADS, 3, SIZE), np.int64([[4, 0, 9], [1, 31, 2]]), interleaved=1
    ),
    "rotary_partial": lambda: rotary(
        floats(1, 3, HIDDEN), np.int64([[4, 0, 9]]), num_heads=2, rotary_embedding_dim=SIZE
    ),
    "grouped_prompt": lambda: grouped(5, [5, 5]),
    "grouped_empty_past": lambda: grouped(5, [5], 0, *TABLES, do_rotary=1, packed=True),
    "grouped_chunk": lambda: grouped(3, [7], 4, *TABLES, do_rotary=1, rotary_interleaved=1),
    "grouped_ragged": lambda: grouped(1, [7, 3], 6, *TABLES, do_rotary=1, symbolic=True),
    "grouped_shared_buffer": lambda: grouped(1, [4, 7], 12, packed=True),
    "grouped_window": lambda: grouped(4, [9], 5, local_window_size=3, scale=0.4),
    "grouped_softcap": lambda: grouped(4, [4], softcap=1.5),
    "grouped_bidirectional": lambda: grouped(4, [6], 2, causal=0),
    "grouped_smooth": lambda: grouped(3, [3], smooth_softmax=1),
    "grouped_positions": lambda: grouped(2, [6], 4, *TABLES, np.int64([[9, 3]]), do_rotary=1),
    "grouped_first_position": lambda: grouped(2, [2], 0, *TABLES, np.int64([[9, 3]]), do_rotary=1),
    "grouped_bias_and_sinks": lambda: grouped(
        2, [6], 4, None, None, None, floats(1, 1, 2, 6), floats(HEADS)
    ),
    "grouped_weights": lambda: grouped(2, [6], 4, outputs=4, qk_output=2),
    "grouped_scores": lambda: grouped(1, [6], 5, outputs=4, qk_output=1),
}


@every_target_if_full
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(target, name):
    check(target, CASES[name](), known_to_peer)


@every_target
def test_one_session_takes_a_prompt_and_then_tokens(target):
    steps = [
        grouped(length, [total], total - length, *TABLES, do_rotary=1, packed=True, symbolic=True)
        for length, total in ((3, 3), (1, 4), (1, 5))
    ]
    check(target, steps, known_to_peer)


@every_target_if_full
def test_spare_rows_of_a_shared_buffer_may_hold_anything(target):
    case = grouped(1, [4, 7], 12)
    expected = known_to_peer(case)
    for cache in ("x3", "x4"):
        case.feed[cache][0, :, 3:] = case.feed[cache][1, :, 6:] = np.nan
    check(target, case, expected)


@every_target_if_full
def test_padding_of_a_chunk_leaves_the_real_tokens_alone(target):
    prompt = grouped(4, [4, 2], None, *TABLES, do_rotary=1)
    chunk = grouped(4, [9, 5], 12, *TABLES, *[None] * 7, int32([4, 2]), do_rotary=1)
    for case, total in ((prompt, 2), (chunk, 5)):
        (y, keys, _), (wanted, wanted_keys, _) = run(target, case), known_to_peer(case)
        assert_same([y[0], y[1, :2]], [wanted[0], wanted[1, :2]])
        assert_same(keys[:, :, :total], wanted_keys[:, :, :total])


# ONNX Runtime has the next forms only on GPUs, so it gets their plain equivalents.


@every_target_if_full
def test_packed_inputs_equal_separate_ones(target):
    separate = multi_head(floats(3 * HIDDEN), PADDING, queries=5)
    q, k, v, *rest = separate.feed.values()
    packed = np.stack([x.reshape(2, 5, HEADS, SIZE) for x in (q, k, v)], 3)
    for inputs in ([packed, None, None], [q, packed[:, :, :, 1:].copy(), None]):
        case = microsoft("MultiHeadAttention", [*inputs, *rest], num_heads=HEADS)
        check(target, case, known_to_peer(separate))


@every_target_if_full
def test_a_shared_buffer_equals_a_growing_cache(target):
    def filled(buffer, rows):
        return np.concatenate([rows, buffer[..., rows.shape[-2] :, :]], -2)

    buffers = caches(2, HEADS, 9)
    used = [buffer[:, :, :4].copy() for buffer in buffers]
    sizes = {"queries": 1, "keys": 1, "outputs": 3}
    y, *present = known_to_peer(multi_head(None, None, None, *used, **sizes))
    case = multi_head(None, None, None, *buffers, int32([4]), **sizes)
    check(target, case, [y, *map(filled, buffers, present)])

    sizes = {"length": 1, "outputs": 2}
    y, present = known_to_peer(attention(None, np.stack(used), **sizes))
    case = attention(None, np.stack(buffers), None, int32(4), past_present_share_buffer=1, **sizes)
    check(target, case, [y, filled(np.stack(buffers), present)])


@every_target_if_full
def test_self_attention_rotates_by_angles_of_base_10000(target):
    case = attention(do_rotary=1, rotary_embedding_dim=8)
    x, weights, bias = case.feed.values()
    q, k, v = (part.copy() for part in np.split(x @ weights + bias, 3, 2))
    angles = np.outer(np.arange(5), 10000.0 ** -(np.arange(4) / 4)).astype(np.float32)
    tables, positions = [np.cos(angles), np.sin(angles)], np.tile(np.arange(5), (2, 1))
    q, k = (
        known_to_peer(rotary(part, positions, tables, num_heads=HEADS, rotary_embedding_dim=8))[0]
        for part in (q, k)
    )
    check(target, case, known_to_peer(microsoft("MultiHeadAttention", [q, k, v], num_heads=HEADS)))


@every_target_if_full
def test_queries_and_keys_are_normalised_by_head(target):
    weights, plain = [floats(SIZE), floats(SIZE, seed=1)], grouped(3, [3])
    for name, weight in zip(("x0", "x1"), weights):
        heads = plain.feed[name].reshape(1, 3, -1, SIZE)
        heads = heads * weight / np.sqrt(np.mean(heads**2, -1, keepdims=True) + 1e-6)
        plain.feed[name] = heads.reshape(1, 3, -1)
    check(target, grouped(3, [3], None, *[None] * 7, *weights), known_to_peer(plain))


@every_target_if_full
def test_lengths_beyond_the_cache_are_errors(target):
    with pytest.raises(
        ferrite.FerriteError, match="implies 6 past tokens, but the cache holds 0 to 4"
    ):
        run(target, grouped(1, [7], 4))
    case = grouped(1, [5], 4)
    case.feed["x5"] = int32([9])
    with pytest.raises(ferrite.FerriteError, match="seqlens_k holds 9, which is not 0 to 4"):
        run(target, case)


def test_empty_weights_cannot_ask_for_a_vast_rotation():
    inputs = [floats(1, 1, 0), Constant(np.zeros((0, 3 * 2**28), np.float32))]
    case = one_node("Attention", inputs, domain="com.microsoft", num_heads=1, do_rotary=1)
    with pytest.raises(ferrite.FerriteError, match="above the limit of 65536"):
        run("cpu", case)
