"""Orders a call with the current streams of the other libraries whose arrays it touches.

To each of them the call is then like an op of its own: it follows the work queued so far, later
work follows it, and an array that is dropped may be reused at once.
"""

from __future__ import annotations

from typing import Any

import cupy

from . import keeper

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2


def _is_capturing(stream: int) -> bool:
    return stream > LEGACY_STREAM and bool(cupy.cuda.runtime.streamIsCapturing(stream))


def _mark(stream: int) -> Any:
    event = cupy.cuda.Event(block=True, disable_timing=True)
    cupy.cuda.runtime.eventRecord(event.ptr, stream)
    return event


class Loan:
    def __init__(self) -> None:
        self.streams: set[int] = set()
        self.kept: list[Any] = []  # CuPy views of arrays whose library has no current stream
        self.uploaded: list[Any] = []  # host values, which have no other owner until the launch

    def _others(self, stream: int) -> list[int]:
        """A graph cannot be ordered with work outside it."""
        others = self.streams - {stream}
        return [*filter(_is_capturing, others)] if others and _is_capturing(stream) else [*others]

    def begin(self, stream: int) -> None:
        for other in self._others(stream):
            ready = _mark(other)
            cupy.cuda.runtime.streamWaitEvent(stream, ready.ptr)

    def end(self, stream: int) -> None:
        others, keeps = self._others(stream), self.kept and not _is_capturing(stream)
        if others or keeps:
            done = _mark(stream)
            for other in others:
                cupy.cuda.runtime.streamWaitEvent(other, done.ptr)
            if keeps:
                keeper.keep_until(done, stream, self.kept)

    def leave_thread(self) -> None:
        """For a launch from another thread: the legacy stream is ordered with each thread's."""
        if PER_THREAD_STREAM in self.streams:
            self.streams = self.streams - {PER_THREAD_STREAM} | {LEGACY_STREAM}
