"""OrtValue, IOBinding and DLPack. Addresses show that nothing is copied."""

import ctypes
import gc
import weakref

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from small_models import ARITHMETIC, FEED, GRID, RESULTS, model

import ferrite
from ferrite import _library, _values


class Foreign:
    """A tensor that offers nothing but DLPack."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = tensor.__dlpack_device__


def seen_by_the_library(value):
    """Return the address and the element type with which `value` enters a run."""
    handle, info = ctypes.c_void_p(), _library.TensorInfo(ctypes.sizeof(_library.TensorInfo))
    _lender = _values.lend("x", value, None, ctypes.addressof(handle))
    _library.check(_library.tensor_describe(handle, ctypes.byref(info)))
    _library.value_release(handle)
    return info.data, info.dtype


def test_a_value_shares_its_array(ort):
    array = GRID.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array, "cpu", 0)
    assert (value.data_ptr(), value.device_name()) == (array.ctypes.data, "cpu")
    assert (value.shape(), value.data_type(), value.element_type()) == ([3, 4], "tensor(float)", 1)
    assert (value.is_tensor(), value.has_value(), value.tensor_size_in_bytes()) == (True, True, 48)
    value.update_inplace(GRID * 2)
    np.testing.assert_array_equal([array, value.numpy(), np.asarray(value)], [GRID * 2] * 3)
    bits = np.uint16([0x3F80])
    assert (
        ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16).data_type() == "tensor(bfloat16)"
    )


def test_values_go_in_and_come_out(ort):
    session = ort.InferenceSession(ARITHMETIC)
    feed = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEED.items()}
    np.testing.assert_array_equal(session.run(None, feed), RESULTS)
    values = session.run_with_ort_values(["sum", "difference"], feed)
    np.testing.assert_array_equal([value.numpy() for value in values], RESULTS)


def test_a_binding_reads_and_writes_the_callers_memory(ort):
    session = ort.InferenceSession(ARITHMETIC)
    a, b, difference = GRID.copy(), np.ones_like(GRID), np.empty_like(GRID)
    binding = session.io_binding()
    binding.bind_ortvalue_input("a", ort.OrtValue.ortvalue_from_numpy(a))
    binding.bind_input("b", "cpu", 0, np.float32, b.shape, b.ctypes.data)
    binding.bind_output("difference", "cpu", 0, 1, [3, 4], difference.ctypes.data)
    binding.bind_output("sum")
    for _ in range(2):
        a *= 2
        b += 1
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(difference, a - b)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [a - b, a + b])
    assert binding.get_outputs()[0].data_ptr() == difference.ctypes.data

    total = ort.OrtValue.ortvalue_from_shape_and_type([3, 4], np.float32)
    binding.clear_binding_outputs()
    binding.bind_cpu_input("a", GRID)
    binding.bind_ortvalue_output("sum", total)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(total.numpy(), GRID + b)


def test_a_bound_output_stays_on_its_device_and_feeds_the_next_run():
    session = ferrite.InferenceSession(ARITHMETIC, providers=["reference"])
    binding = session.io_binding()
    binding.bind_cpu_input("a", GRID)
    binding.bind_ortvalue_input("b", ferrite.OrtValue(session.upload(GRID)))
    binding.bind_output("sum", "reference")
    for _ in range(3):
        session.run_with_iobinding(binding)
        (total,) = binding.get_outputs()
        binding.bind_ortvalue_input("a", total)
    assert (total.device_name(), session.transferred_bytes[1]) == ("reference", 0)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [GRID * 4])
    with pytest.raises(BufferError, match="device"):
        np.from_dlpack(total)


def test_a_wrong_binding_names_the_cause():
    session = ferrite.InferenceSession(ARITHMETIC)
    binding = session.io_binding()
    with pytest.raises(ValueError, match="got 'cuda'"):
        binding.bind_input("a", "cuda", 0, np.float32, [1], 64)
    with pytest.raises(ValueError, match="null"):
        binding.bind_input("a", "cpu", 0, np.float32, [1], 0)
    with pytest.raises(ValueError, match="no output is bound"):
        session.run_with_iobinding(binding)
    binding.bind_cpu_input("a", GRID)
    binding.bind_cpu_input("b", GRID)
    binding.bind_ortvalue_output("sum", ferrite.OrtValue(np.empty(5, np.float32)))
    with pytest.raises(ferrite.FerriteError, match=r"bound tensor is float32\[5\]"):
        session.run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="no outputs"):
        binding.get_outputs()


@pytest.mark.parametrize("array", [GRID, GRID[1:, ::2]], ids=["dense", "strided"])
def test_dlpack_comes_in_at_its_own_address(array):
    assert seen_by_the_library(Foreign(array)) == (array.ctypes.data, 1)
    assert ferrite.OrtValue.from_dlpack(Foreign(array)).data_ptr() == array.ctypes.data
    target = np.zeros_like(array)
    feed = {"a": Foreign(array), "b": array}
    ferrite.InferenceSession(ARITHMETIC).run_into({"sum": Foreign(target)}, feed)
    np.testing.assert_array_equal(target, array * 2)


def test_dlpack_goes_out_at_the_librarys_address_and_outlives_the_session():
    (total,) = ferrite.InferenceSession(ARITHMETIC).run_with_ort_values(["sum"], FEED)
    info = _library.TensorInfo(ctypes.sizeof(_library.TensorInfo))
    _library.check(_library.tensor_describe(total.numpy().base.tensor, ctypes.byref(info)))
    owner = weakref.ref(total.numpy())
    shared = np.from_dlpack(total)
    del total
    gc.collect()
    assert (shared.ctypes.data, shared.tolist()) == (info.data, RESULTS[0].tolist())
    del shared
    assert owner() is None


def test_dlpack_crosses_to_and_from_onnx_runtime():
    array = GRID.copy()
    theirs = onnxruntime.OrtValue.from_dlpack(ferrite.OrtValue(array))
    assert theirs.data_ptr() == array.ctypes.data
    assert seen_by_the_library(theirs) == (array.ctypes.data, 1)


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
)
def test_the_types_that_numpy_lacks_cross_too(name):
    array = GRID[:2].astype(getattr(ml_dtypes, name))
    number = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = Foreign(ferrite.OrtValue(array))
    assert seen_by_the_library(tensor) == (array.ctypes.data, number)
    widen = model(f"g ({name.replace('_', '')}[] x) => (float[] y) {{ y = Cast<to = 1>(x) }}")
    np.testing.assert_array_equal(
        ferrite.InferenceSession(widen).run(None, {"x": tensor}), [GRID[:2]]
    )


def test_a_read_only_tensor_is_not_written_through_dlpack():
    frozen = np.frombuffer(bytes(48), np.float32).reshape(3, 4)
    with pytest.raises(ValueError, match="output 'sum' must be writable"):
        ferrite.InferenceSession(ARITHMETIC).run_into({"sum": Foreign(frozen)}, FEED)
