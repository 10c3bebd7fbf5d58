"""Borrowed arrays live until their stream's work is done, and no longer."""

import itertools
import subprocess
import sys
import threading
import weakref
from types import SimpleNamespace
from unittest import mock

from cupyops.runtime import keeper

_addresses = itertools.count(1)


class View:
    def __init__(self, nbytes=8, address=None):
        self.data, self.nbytes = (
            SimpleNamespace(ptr=address or next(_addresses), device_id=0),
            nbytes,
        )


def test_arrays_are_held_until_the_last_event_of_each_stream():
    done, released = threading.Event(), threading.Semaphore(0)
    early, late = mock.Mock(), mock.Mock(synchronize=lambda: done.wait(60))
    for event, stream in (late, 3), (early, 4), (late, 3):
        view = View()
        if event is late:
            weakref.finalize(view, released.release)
        keeper.keep_until(event, stream, [view])
    del view
    assert not released.acquire(timeout=0.1)
    done.set()
    assert released.acquire(timeout=60)
    assert released.acquire(timeout=60)


def busy_event(done, waits):
    """The worker finds the GPU busy; the caller's waits are counted."""
    caller = threading.get_ident()

    def synchronize():
        return waits.append(1) if threading.get_ident() == caller else done.wait(60)

    return mock.Mock(synchronize=synchronize)


def test_temporaries_behind_a_busy_gpu_do_not_pile_up_and_one_array_never_waits():
    done, waits, alive = threading.Event(), [], weakref.WeakSet()
    try:
        for _ in range(20):
            keeper.keep_until(busy_event(done, waits), 5, [View(2**30, address=2**40)])
        assert not waits
        for _ in range(20):
            alive.add(view := View(2**30))
            keeper.keep_until(busy_event(done, waits), 6, [view])
            assert len(alive) <= 2
        assert len(waits) == 18
    finally:
        done.set()


def test_a_thread_that_outlives_the_main_one_waits_by_itself():
    script = """
import threading
from unittest import mock
from tests import emulator
emulator.install()
from cupyops.runtime import keeper

def job():
    threading.main_thread().join()
    keeper.keep_until(mock.Mock(synchronize=lambda: print("waited")), 0, [mock.Mock()])

threading.Thread(target=job).start()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("waited\n", "")
