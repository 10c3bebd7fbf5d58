"""Device memory: aligned as CuPy's is, poisoned, and fenced by guard pages."""

import ctypes
import mmap
import weakref
from types import SimpleNamespace

import numpy as np

from .devices import get_device

ALIGNMENT = 512
GUARD_BYTES = 64 << 10
LARGEST_ALLOCATION = 2 << 30
# A large finite number in every floating-point type, so it cannot pass for an expected NaN.
POISON = 0x7B

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_live = {}
_held_until_freed = {}


class OutOfMemoryError(MemoryError):
    """An allocation past LARGEST_ALLOCATION."""


def _round_up(size, unit):
    return -(-size // unit) * unit


class Memory:
    """One allocation, as close to the guard page after it as its alignment allows."""

    def __init__(self, size):
        if size > LARGEST_ALLOCATION:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        usable = _round_up(size, mmap.PAGESIZE)
        mapping = mmap.mmap(-1, usable + 2 * GUARD_BYTES, flags=mmap.MAP_PRIVATE)
        whole = np.frombuffer(mapping, np.uint8)
        for guard in (whole.ctypes.data, whole.ctypes.data + GUARD_BYTES + usable):
            if _mprotect(guard, GUARD_BYTES, 0):
                raise OutOfMemoryError("too many live allocations")
        pages = whole[GUARD_BYTES:-GUARD_BYTES]
        pages.fill(POISON)
        start = usable - _round_up(size, ALIGNMENT)
        self.margins = pages[:start], pages[start + size :]
        self.bytes = pages[start : start + size]
        self.size = size
        self.device_id = get_device()
        self.ptr = self.bytes.ctypes.data if size else 0
        if size:
            key = id(self)
            _live[key] = weakref.ref(self, lambda _, live=_live: live.pop(key))

    def repair_margins(self):
        """Poison the bytes around the allocation again; return whether any had been written."""
        damaged = [margin for margin in self.margins if (margin != POISON).any()]
        for margin in damaged:
            margin.fill(POISON)
        return bool(damaged)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem = mem
        self.ptr = mem.ptr + offset
        self.device_id = mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + int(offset))

    def __int__(self):
        return self.ptr


def alloc(size):
    return MemoryPointer(Memory(int(size)), 0)


def unowned(address, size, owner, device):
    (whole,) = [
        each for each in allocations_at(np.uint64([address])) if each.ptr + each.size > address
    ]
    start = address - whole.ptr
    return SimpleNamespace(ptr=address, bytes=whole.bytes[start : start + size], device_id=device)


def malloc_async(size, stream):
    memory = Memory(size)
    _held_until_freed[memory.ptr] = memory
    return memory.ptr


def free_async(address, stream):
    del _held_until_freed[address]


def allocations_at(addresses):
    """Return the live allocations that any of the addresses, a uint64 array, points into."""
    plausible = set(addresses[(addresses >= 2**32) & (addresses < 2**56)].tolist())
    live = filter(None, (reference() for reference in _live.copy().values()))
    return [
        memory
        for memory in live
        if any(0 <= address - memory.ptr <= memory.size for address in plausible)
    ]
