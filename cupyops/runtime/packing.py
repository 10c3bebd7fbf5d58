"""The bytes that cuLaunchKernelEx reads: a CUlaunchConfig, followed by the kernel's argument."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

CONFIG_FORMAT = "=32sQ16s"  # sizes, stream, attributes
ARGUMENT_START = 64
ARGUMENT_BYTES = 4096  # CUDA's limit for one launch

# CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION: the kernel may start while the one before
# it on the stream is ending. Each of ours calls wait_for_previous_grid before it touches memory.
_EARLY_START = ctypes.create_string_buffer(struct.pack("=i4xi60x", 6, 1))


# A compiled launch: its function, its packer, and its sizes, attributes, choice of values and
# constants. It is packed as (sizes, stream, attributes, *values, constants).
# With no function, the packer does the step's work itself.
Step = tuple[ctypes.c_void_p | None, Callable[..., None], bytes, bytes, Any, bytes]


@lru_cache(256)
def packer(argument_format: str) -> Callable[..., None]:
    padding = ARGUMENT_START - struct.calcsize(CONFIG_FORMAT)
    return struct.Struct(f"{CONFIG_FORMAT}{padding}x{argument_format}").pack_into


def sizes(blocks: int, threads: int, shared_bytes: int) -> bytes:
    return struct.pack("=7I4x", blocks, 1, 1, threads, 1, 1, shared_bytes)


def attributes(starts_early: bool) -> bytes:
    return struct.pack("=QI4x", ctypes.addressof(_EARLY_START), starts_early)


def new_buffer() -> tuple[ctypes.Array[ctypes.c_char], Any, Any]:
    """Room for a launch, and the pointers to its config and to its list of parameters."""
    buffer = ctypes.create_string_buffer(ARGUMENT_START + ARGUMENT_BYTES)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(buffer) + ARGUMENT_START)
    return buffer, ctypes.byref(buffer), ctypes.byref(parameters)  # quicker to pass than arrays
