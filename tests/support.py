"""What several test files need: the choice of back end, and the plans of an older GPU."""

import contextlib
import dataclasses
import functools
import os
import sys
from unittest import mock

from cupyops.calls import call
from cupyops.core.limits import OLDEST
from cupyops.engines.tuning import tuning_for
from tests import emulator
from tests.emulator import real_cupy

# Set it to run tests/accelerator without a GPU.
REAL_CUPY = "CUPYOPS_TEST_REAL_CUPY"


def choose_back_end():
    """Leave `cupy` as it is if it has a GPU, else emulate it. Return which, in words."""
    if os.environ.get(REAL_CUPY):
        real_cupy.install()
        return f"CPU emulator, under CuPy {sys.modules['cupy'].__version__}"
    if not emulator.is_installed():
        try:
            import cupy

            name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
            return f"GPU ({name}, CuPy {cupy.__version__})"
        except (ImportError, RuntimeError):
            emulator.install()
    return "CPU emulator (no GPU)"


@functools.cache
def as_if_large(limits):
    """The tuning by which modest arrays get the kernels of large ones."""
    return dataclasses.replace(tuning_for(limits), small_items=-1)


@contextlib.contextmanager
def planning_for(limits=None):
    """Plan as if every call were large, and perhaps for a lesser GPU than the one that runs it."""
    from cupyops.runtime import compiling

    def tuning_of(device):
        return as_if_large(limits or compiling.limits(device))

    with mock.patch.object(call, "tuning_of", tuning_of):
        call.forget_plans()
        try:
            yield
        finally:
            call.forget_plans()


def counting_plans():
    """A mock whose `call_count` is the number of programs planned meanwhile."""
    return mock.patch.object(call, "Program", wraps=call.Program)


def old_gpu():
    return planning_for(OLDEST)
