"""Keeps arrays alive while our kernels use them, for libraries that have no current stream.

They would reuse the memory of a dropped array at once.
"""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import driver
from .devices import on_device

# Waking a thread for each call would cost the caller 100 us in turns for the GIL.
GATHER_SECONDS = 0.002
# A caller that is further ahead of the GPU than both of these waits, or temporaries would pile up.
MOST_CALLS, MOST_BYTES = 2, 64 * 2**20


class _Queue:
    """What one thread's calls on one stream hold: by address, the last event and a CuPy view."""

    def __init__(self) -> None:
        self.held: dict[int, tuple[Any, Any]] = {}
        self.bytes = 0

    def drop(self, address: int) -> Any:
        _, view = self.held.pop(address)
        self.bytes -= view.nbytes
        return view


_lock = threading.RLock()  # dropping an array may run any code
_worker = ThreadPoolExecutor(1, "cupyops")  # starts its thread when first used
_queues: dict[tuple[int, int, int], _Queue] = {}


def keep_until(event: Any, stream: int, views: list[Any]) -> None:
    """`event` has just been recorded on `stream`, so it follows this thread's earlier ones."""
    key = views[0].data.device_id, stream, threading.get_ident()
    with _lock:
        if not _queues:
            try:
                _worker.submit(_release)
            except RuntimeError:  # the main thread has ended, and the worker with it
                event.synchronize()
                return
        queue = _queues.setdefault(key, _Queue())
        for view in views:
            if view.data.ptr in queue.held:
                queue.drop(view.data.ptr)
            queue.held[view.data.ptr] = event, view
            queue.bytes += view.nbytes
        overdue = []
        while queue.bytes > MOST_BYTES and len(queue.held) > MOST_CALLS * len(views):
            address, (earlier, _) = next(iter(queue.held.items()))
            overdue.append((earlier, queue.drop(address)))
    for earlier, _ in overdue:
        earlier.synchronize()


def _release() -> None:
    while True:
        time.sleep(GATHER_SECONDS)
        with _lock:
            awaited = {key: {a: e for a, (e, _) in q.held.items()} for key, q in _queues.items()}
        for key, events in awaited.items():
            with on_device(key[0]):
                driver.relax_capture_mode()
                next(reversed(events.values())).synchronize()
            with _lock:
                queue = _queues[key]
                for address, event in events.items():
                    if queue.held.get(address, [None])[0] is event:
                        queue.drop(address)
                if not queue.held:
                    del _queues[key]
                if not _queues:
                    return
