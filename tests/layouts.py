"""The C API's layouts, and the address formula that they are checked against."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p, sizeof
from typing import Any

import numpy as np
from onnx import helper

import ferrite
from ferrite import _library
from tests.harness import session_options

LIBRARY = ctypes.CDLL(os.environ["FERRITE_LIBRARY"])
Sizes = c_int64 * 16


class Layout(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("dims", Sizes),
        ("padded_dims", Sizes),
        ("padded_offsets", Sizes),
        ("offset0", c_int64),
        ("strides", Sizes),
        ("block_count", c_int32),
        ("packing", c_int32),
        ("blocks", c_int64 * 2 * 12),
        ("scale_adjust", ctypes.c_float),
        ("compensation_mask", ctypes.c_uint32),
        ("bytes", c_uint64),
        ("compensation_offset", c_uint64),
        ("part_count", c_uint64),
        ("part_bytes", c_uint64 * 4),
    )

    def __init__(self, **fields: Any) -> None:
        super().__init__(sizeof(Layout), **fields)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dims[: self.rank])

    def addresses(self, padded: bool = False) -> np.ndarray:
        """Return where each element lies, or each position of the padded extent."""
        index = list(np.indices(self.padded_dims[: self.rank] if padded else self.shape))
        if not padded:
            index = [positions + self.padded_offsets[axis] for axis, positions in enumerate(index)]
        address, inside = np.int64(self.offset0), 1
        for axis, size in reversed(self.blocks[: self.block_count]):
            address = address + index[axis] % size * inside
            index[axis] = index[axis] // size
            inside *= size
        return np.asarray(address + sum(i * stride for i, stride in zip(index, self.strides)))

    def buffer(self, values: np.ndarray | None = None, filler: int = 77) -> np.ndarray:
        """Return memory that holds `values` and zero padding, with `filler` everywhere else."""
        dtype = helper.tensor_dtype_to_np_dtype(self.dtype)
        memory = np.full(self.bytes // dtype.itemsize + 3, filler, dtype)
        if values is not None:
            memory[self.addresses(padded=True)] = 0
            memory[self.addresses()] = values
        return memory


def call(name: str, *arguments: Any) -> None:
    function = LIBRARY[f"ferrite_{name}"]
    function.restype = c_void_p
    _library.check(function(*arguments))


def dtype_number(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def named(tag: str | None, dims: Sequence[int], dtype: Any = np.float32) -> Layout:
    layout, text = Layout(), tag and tag.encode()
    call("layout_from_format", dtype_number(dtype), len(dims), Sizes(*dims), text, byref(layout))
    return layout


def completed(layout: Layout) -> Layout:
    call("layout_complete", byref(layout))
    return layout


def view(whole: Layout, origin: Sequence[int], dims: Sequence[int]) -> Layout:
    window = Layout()
    call("layout_view", byref(whole), Sizes(*origin), Sizes(*dims), byref(window))
    return window


def address_of(memory: np.ndarray) -> c_void_p:
    return c_void_p(memory.ctypes.data)


def reorder(target: str, source: Layout, memory: np.ndarray, to: Layout, into: np.ndarray) -> None:
    pairs = [_library.Entry(k.encode(), v.encode()) for k, v in session_options(target).entries]
    entries = (_library.Entry * len(pairs))(*pairs)
    options = _library.SessionOptions(sizeof(_library.SessionOptions), None, entries, len(pairs))
    handle = c_void_p()
    call("reorder_create", byref(source), byref(to), byref(options), byref(handle))
    try:
        call("reorder_run", handle, address_of(memory), address_of(into))
    finally:
        LIBRARY.ferrite_reorder_release(handle)


Buffers = Mapping[str, tuple[Layout, np.ndarray]]


def run_bound(session: ferrite.InferenceSession, inputs: Buffers, outputs: Buffers) -> None:
    """Run with each input and each output in the caller's memory."""
    arguments: list[Any] = []
    for buffers in (inputs, outputs):
        handles = (c_void_p * len(buffers))()
        for k, (layout, memory) in enumerate(buffers.values()):
            slot = byref(handles, k * sizeof(c_void_p))
            call("tensor_borrow_layout", byref(layout), address_of(memory), slot)
        names = (c_char_p * len(buffers))(*(name.encode() for name in buffers))
        arguments += [names, handles, c_size_t(len(buffers))]
    try:
        call("session_run", session._session, None, *arguments)
    finally:
        for handle in [*arguments[1], *arguments[4]]:
            _library.value_release(handle)


def preferred(session: ferrite.InferenceSession, name: str) -> Layout:
    layout = Layout()
    call(
        "session_preferred_layout",
        session._session,
        None,
        c_size_t(0),
        name.encode(),
        byref(layout),
    )
    return layout
