"""The part of cupy.ndarray that the library and its tests use: views and transfers, no math."""

import math
import operator

import numpy as np

from .devices import Device
from .memory import alloc


class ndarray:
    __module__ = "cupy"
    __hash__ = None

    def __new__(cls, *args, **kwargs):
        self = super().__new__(cls)
        self._init(*args, **kwargs)
        return self

    def _init(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        shape = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
        dtype = np.dtype(dtype)
        self.data = alloc(math.prod(shape) * dtype.itemsize) if memptr is None else memptr
        memory = self.data.mem
        offset = self.data.ptr - memory.ptr if all(shape) else 0
        # NumPy refuses a view that leaves the allocation.
        self._host = np.ndarray(shape, dtype, memory.bytes, offset, strides, order or "C")

    shape = property(lambda self: self._host.shape)
    strides = property(lambda self: self._host.strides)
    dtype = property(lambda self: self._host.dtype)
    ndim = property(lambda self: self._host.ndim)
    size = property(lambda self: self._host.size)
    itemsize = property(lambda self: self._host.itemsize)
    nbytes = property(lambda self: self._host.nbytes)
    flags = property(lambda self: self._host.flags)
    device = property(lambda self: Device(self.data.device_id))
    T = property(lambda self: self.transpose())

    def _wrap(self, host):
        """Return the device array for a NumPy view of this one, or for a copy that NumPy made."""
        if host.size and not np.may_share_memory(host, self._host):
            with self.device:
                return asarray(host)
        offset = host.ctypes.data - self._host.ctypes.data if host.size else 0
        return ndarray(host.shape, host.dtype, self.data + offset, host.strides)

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        # With an ellipsis, a single item comes as a view too.
        if not any(entry is Ellipsis for entry in index):
            index = (*index, ...)
        return self._wrap(self._host[index])

    def __setitem__(self, index, value):
        self._host[index] = value._host if isinstance(value, ndarray) else value

    def transpose(self, *axes):
        return self._wrap(self._host.transpose(*axes))

    def reshape(self, *shape):
        return self._wrap(self._host.reshape(*shape))

    def view(self, dtype=None):
        return self._wrap(self._host.view(self.dtype if dtype is None else dtype))

    def copy(self, order="C"):
        return self._wrap(self._host.copy(order))

    def argsort(self):
        return self._wrap(self._host.argsort(kind="stable"))

    def fill(self, value):
        self._host.fill(value)

    def get(self, stream=None, order="C"):
        assert self.flags.aligned or self.flags.c_contiguous, "CuPy's copy would fault"
        return self._host.copy(order)

    def tolist(self):
        return self._host.tolist()

    def item(self):
        return self._host.item()

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __bool__(self):
        return bool(self._host)

    def __int__(self):
        return int(self._host)

    def __float__(self):
        return float(self._host)

    def __array__(self, dtype=None, copy=None):
        # As in CuPy. Without it, NumPy would quietly read the array as a sequence.
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __reduce__(self):
        return asarray, (self.get(order="A"),)

    def __repr__(self):
        return repr(self._host)


def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order=order)


def zeros(shape, dtype=float, order="C"):
    return asarray(np.zeros(shape, dtype, order))


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a if dtype is None or a.dtype == dtype else asarray(a.get(), dtype)
    host = np.asarray(a, dtype)
    # Like CuPy, keep Fortran order and make every other layout C-contiguous.
    result = ndarray(host.shape, host.dtype, order="F" if host.flags.fnc else "C")
    result[...] = host
    return result


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def broadcast_to(array, shape):
    return array._wrap(np.broadcast_to(array._host, shape))
