"""Borrowed arrays live until their stream's work is done, and no longer."""

import subprocess
import sys
import threading
import weakref
from unittest import mock

import numpy as np

from cupyops import keeper


def test_arrays_are_held_until_the_last_event_of_each_stream():
    device, streams = mock.MagicMock(id=0), [object(), object()]
    done, released = threading.Event(), threading.Semaphore(0)
    early, late = mock.Mock(), mock.Mock(synchronize=lambda: done.wait(60))
    for event, stream in (late, streams[0]), (early, streams[1]), (late, streams[0]):
        array = np.zeros(1)
        if event is late:
            weakref.finalize(array, released.release)
        keeper.keep_until(event, device, stream, [array])
    del array
    assert not released.acquire(timeout=0.1)
    done.set()
    assert released.acquire(timeout=60)
    assert released.acquire(timeout=60)


def test_a_thread_that_outlives_the_main_one_waits_by_itself():
    script = """
import threading
from unittest import mock
from cupyops import keeper

def job():
    threading.main_thread().join()
    event = mock.Mock(synchronize=lambda: print("waited"))
    keeper.keep_until(event, mock.MagicMock(id=0), None, [])

threading.Thread(target=job).start()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("waited\n", "")
