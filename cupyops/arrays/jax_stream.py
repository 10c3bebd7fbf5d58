"""Runs work at its turn on JAX's stream, into results that JAX allocates.

That takes a fraction of the time of `jax.dlpack.from_dlpack`, however many results there are.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import get_opaque_trace_state

# Gets JAX's ExecutionContext, and the addresses of the inputs and the results.
Work = Callable[[Any, list[int]], None]
Specs = tuple[tuple[tuple[int, ...], Any], ...]  # shapes and dtypes

POLL_SECONDS = 0.001

with jax.core.eval_context():
    _NOT_TRACING = get_opaque_trace_state()

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_word_at = ctypes.c_uint64.from_address


def _address(buffer: Any) -> int:
    capsule = buffer.__dlpack__()
    return _word_at(_capsule_pointer(capsule, b"dltensor")).value


class _Relay:
    """Holds one call's work at a time, so that JAX compiles for types alone, not for each scale."""

    def __init__(self, sharding: Any) -> None:
        self.lock = threading.Lock()
        # Left to itself, jit would move uncommitted inputs to the default device.
        place = jax.sharding.make_single_device_sharding(*sharding.device_set)
        self.dispatch = jax.jit(self._trace, static_argnums=0, out_shardings=place)
        self.turn: tuple[Work, threading.Lock]

    def _trace(self, specs: Specs, *inputs: Any) -> Any:
        results = [jax.ShapeDtypeStruct(*spec) for spec in specs]
        return buffer_callback(self._perform, results)(*inputs)

    def _perform(self, context: Any, results: Sequence[Any], *inputs: Any) -> None:
        work, waiting = self.turn
        work(context, [*map(_address, inputs), *map(_address, results)])
        if waiting.locked():  # jax_debug_nans calls twice
            waiting.release()


_relay = cache(_Relay)


def run(work: Work, inputs: Sequence[Any], specs: Specs) -> list[Any]:
    """Returns once `work` has been called, which JAX may do on another thread."""
    if get_opaque_trace_state() != _NOT_TRACING:
        # A concrete array is computed on at once. Asking for that would slow every call by a tenth.
        with jax.core.eval_context():
            return run(work, inputs, specs)
    relay, waiting = _relay(inputs[0].sharding), threading.Lock()
    waiting.acquire()
    with relay.lock:
        relay.turn = work, waiting
        try:
            results: list[Any] = relay.dispatch(specs, *inputs)
            while not waiting.acquire(True, POLL_SECONDS) and not results[0].is_ready():
                pass
        except BaseException:
            _relay.cache_clear()  # JAX may yet call this relay, and must find this work
            raise
        del relay.turn  # which holds the inputs
    return results
