"""Runs a function on the GPU, on a byte-for-byte mirror of the host's arrays, and checks it."""

from __future__ import annotations

import ctypes
import importlib
import unittest
from collections.abc import Callable
from typing import Any

import numpy as np

from ..calls.plan import configure
from ..core.layout import whole_array
from ..core.operation import Kind
from ..reference.conventions import Array
from .accuracy import assert_matches, bind, declaration

# The largest alignment that a kernel's plan depends on.
_SECTOR = 32


def assert_parity(
    op: Callable[..., Any], /, *args: Any, kernel: str | None = None, **kwargs: Any
) -> Any:
    """Checks `op(*args, **kwargs)` on the GPU against the reference, and returns its result.

    NumPy arrays are uploaded with their strides, alignment and overlaps, and with the whole
    buffers that they view; no byte of those may change outside `out`. The host's arrays are not
    written. CuPy arrays are used as they are. `kernel` forces a kernel by name. Without a GPU,
    raises `unittest.SkipTest`.
    """
    cupy = _import_cupy()
    given, kinds = bind(op, args, kwargs), declaration(op).operands
    arrays = {"out"} | {name for name, kind in kinds.items() if kind is not Kind.NUMBER}

    def as_array(value: Any) -> Any:
        return value if isinstance(value, cupy.ndarray) else np.asarray(value)

    for name, kind in kinds.items():
        # These are uploaded even when given as lists, or the call would run the reference.
        if kind is Kind.PIECES:
            given[name] = tuple(map(as_array, given[name]))
        elif kind in (Kind.INPUT, Kind.LABELS):
            given[name] = as_array(given[name])
    mirrors = _Mirrors(cupy)
    host, device = dict(given), dict(given)
    for name, value in given.items():
        host[name] = _map(value, cupy.ndarray, mirrors.download)
        if name in arrays:
            device[name] = _map(value, np.ndarray, mirrors.upload)

    result = op(**device) if kernel is None else _force(cupy, op, device, arrays, kernel)

    target = next((name for name, kind in kinds.items() if kind is Kind.TARGET), "out")
    written = result if target == "out" else device[target]
    if not all(isinstance(each, cupy.ndarray) for each in _parts(written)):
        raise AssertionError(f"{op.__name__}: the result is not on the GPU: {written!r}")
    out = device.get("out")
    if out is not None and list(map(id, _parts(result))) != list(map(id, _parts(out))):
        raise AssertionError(f"{op.__name__}: the result is not out")
    assert_matches(op, _map(written, cupy.ndarray, mirrors.download), **host)
    outputs = [each for each in _parts(given.get(target)) if isinstance(each, np.ndarray)]
    mirrors.assert_unchanged(op.__name__, outside=outputs)
    return result


def upload(array: Array) -> Any:
    """A CuPy array with the values, the strides and the address modulo 32 of a NumPy view."""
    return _Mirrors(_import_cupy()).upload(array)


def _import_cupy() -> Any:
    try:
        cupy = importlib.import_module("cupy")
        count = cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        raise unittest.SkipTest(f"parity needs CuPy and a GPU: {error}") from error
    if count == 0:
        raise unittest.SkipTest("parity needs a GPU, and CuPy found none")
    return cupy


def _force(cupy: Any, op: Any, arguments: dict[str, Any], names: set[str], kernel: str) -> Any:
    arrays = {
        name: value
        for name, value in arguments.items()
        if name in names and any(isinstance(each, cupy.ndarray) for each in _parts(value))
    }
    return configure(op, kernel=kernel, **arguments).run(**arrays)


def _parts(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _map(value: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """Applies `function` to an array of `kind`, or to each of a pair of them."""
    if isinstance(value, tuple):
        return tuple(_map(each, kind, function) for each in value)
    return function(value) if isinstance(value, kind) else value


def _span(array: Array) -> tuple[int, int]:
    """The addresses that bound the memory of the array that `array` is a view of."""
    owner: Any = array
    while (owner := getattr(owner, "base", None)) is not None:
        if isinstance(owner, np.ndarray):
            array = owner
    low = high = array.ctypes.data
    if array.size == 0:
        return low, high
    for extent, stride in zip(array.shape, array.strides, strict=True):
        low += min(0, (extent - 1) * stride)
        high += max(0, (extent - 1) * stride)
    return low, high + array.itemsize


class _Mirrors:
    """Device copies of host buffers, one for all the views of each."""

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.buffers: dict[tuple[int, int], tuple[Array, Any]] = {}

    def upload(self, array: Array) -> Any:
        low, high = span = _span(array)
        lead = low % _SECTOR  # CUDA's allocations start on a sector
        if span not in self.buffers:
            image = np.zeros(max(1, lead + high - low), np.uint8)
            ctypes.memmove(image.ctypes.data + lead, low, high - low)
            self.buffers[span] = image, self.cupy.asarray(image)
        pointer = self.buffers[span][1].data + self._offset(array)
        return self.cupy.ndarray(array.shape, array.dtype, pointer, array.strides)

    def download(self, array: Any) -> Array:
        """CuPy's own `get` faults on a view whose items are not aligned."""
        shape, dtype, strides = array.shape, array.dtype, array.strides
        layout = whole_array("", shape, dtype, strides, array.data.ptr % _SECTOR)
        if layout.is_aligned or not array.size:
            return array.get()  # type: ignore[no-any-return]
        span = self.cupy.ndarray(layout.high - layout.low, np.uint8, array.data + layout.low)
        return np.ndarray(shape, dtype, span.get(), -layout.low, strides).copy()

    def assert_unchanged(self, name: str, outside: list[Array]) -> None:
        for span, (image, buffer) in self.buffers.items():
            changed = buffer.get() != image
            for out in outside:
                if out.size and _span(out) == span:
                    shape, strides = (*out.shape, out.itemsize), (*out.strides, 1)
                    np.ndarray(shape, bool, changed, self._offset(out), strides).fill(False)
            if changed.any():
                raise AssertionError(
                    f"{name}: {np.count_nonzero(changed)} bytes outside the result were written, "
                    f"from byte {changed.argmax() - span[0] % _SECTOR} of an argument's buffer"
                )

    @staticmethod
    def _offset(array: Array) -> int:
        low, _ = _span(array)
        return array.ctypes.data - low + low % _SECTOR if array.size else 0
