import copy
import gc
import pickle

import numpy as np
import onnx.parser
import pytest

import ferrite

DECODER = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21]>
    g (float[1, 8] token, float[n, 8] past) => (float[1, ?] scores, float[?, 8] present) {
        present = Concat<axis = 0>(past, token)
        scores = Gemm<transB = 1>(token, present)
    }""").SerializeToString()
TOKENS = np.arange(48, dtype=np.float32).reshape(6, 8) % 7


@pytest.fixture(params=["reference", "vulkan", "d3d12"])
def provider(request):
    """Each provider that has memory of its own."""
    return request.param


def decoder(provider):
    return ferrite.InferenceSession(DECODER, providers=[provider])


def moved_by(session, action):
    before = session.transferred_bytes
    action()
    return tuple(np.subtract(session.transferred_bytes, before))


def test_a_decode_loop_moves_only_tokens_and_scores(provider):
    session = decoder(provider)
    past = session.upload(TOKENS[:0])
    for step, token in enumerate(TOKENS):
        before = session.transferred_bytes
        scores, past = session.run_on_device(None, {"token": token[None], "past": past})
        np.testing.assert_array_equal(scores.numpy(), [TOKENS[: step + 1] @ token])
        moved = np.subtract(session.transferred_bytes, before)
        assert moved.tolist() == [token.nbytes, 4 * (step + 1)]
    assert (past.provider, past.shape, past.dtype) == (provider, (6, 8), np.float32)
    np.testing.assert_array_equal(past.numpy(), TOKENS)


def test_an_output_that_is_not_asked_for_is_not_downloaded(provider):
    session = decoder(provider)
    feed = {"token": session.upload(TOKENS[:1]), "past": session.upload(TOKENS)}
    assert moved_by(session, lambda: session.run(["scores"], feed)) == (0, 4 * 7)


def test_later_runs_leave_a_kept_tensor_as_it_was(provider):
    session = decoder(provider)
    kept = [
        session.run_on_device(["present"], {"token": token[None], "past": TOKENS})[0]
        for token in TOKENS
    ]
    np.testing.assert_array_equal([tensor.numpy()[-1] for tensor in kept], TOKENS)


@pytest.mark.parametrize("same_provider", [True, False])
def test_a_tensor_outlives_its_session_and_feeds_another(provider, same_provider):
    (past,) = decoder(provider).run_on_device(
        ["present"], {"token": TOKENS[5:], "past": TOKENS[:5]}
    )
    gc.collect()
    other = decoder(provider if same_provider else "cpu")
    for given in (past, other.upload(past)):
        (present,) = other.run(["present"], {"token": TOKENS[:1], "past": given})
        np.testing.assert_array_equal(present, np.vstack([TOKENS, TOKENS[:1]]))


def test_the_same_calls_work_in_host_memory():
    session = decoder("cpu")
    source = TOKENS.copy()
    past = session.upload(source)
    source[:] = 0
    (present,) = session.run_on_device(["present"], {"token": TOKENS[:1], "past": past})
    present.numpy()[:] = 0
    assert (present.provider, session.transferred_bytes) == (None, (0, 0))
    np.testing.assert_array_equal(present.numpy()[:6], TOKENS)


def test_a_strided_array_is_uploaded_in_order(provider):
    np.testing.assert_array_equal(decoder(provider).upload(TOKENS.T[::-1]).numpy(), TOKENS.T[::-1])


def test_a_device_tensor_is_checked_like_any_input(provider):
    session = decoder(provider)
    with pytest.raises(ferrite.FerriteError, match=r"past.*int32"):
        session.run(None, {"token": TOKENS[:1], "past": session.upload(TOKENS.astype(np.int32))})


def test_a_copy_keeps_the_elements_alive_and_pickling_is_refused(provider):
    cache = copy.deepcopy({"past": decoder(provider).upload(TOKENS)})
    gc.collect()
    np.testing.assert_array_equal(cache["past"].numpy(), TOKENS)
    with pytest.raises(TypeError, match="numpy"):
        pickle.dumps(cache)
