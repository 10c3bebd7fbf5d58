"""Two pretend H100s, each with one stream on which work finishes at once."""

import contextlib
import threading

DEVICE_COUNT = 2
SHARED_WITHOUT_OPT_IN, SHARED_PER_BLOCK = 49152, 232448
# By the numbers of CUdevice_attribute.
ATTRIBUTES = {16: 132, 39: 2048, 75: 9, 76: 0, 81: 233472, 97: SHARED_PER_BLOCK, 115: 1, 120: 1}
CONTEXT = 0x1000  # plus a device's number

#: The devices that have been given a context, which takes memory on a real one.
started = set()


class CUDARuntimeError(RuntimeError):
    """A call that CUDA's runtime would refuse."""


class CUDADriverError(RuntimeError):
    """A call that CUDA's driver would refuse."""


class _Current(threading.local):
    context = 0


_current = _Current()


def get_device():
    return max(_current.context - CONTEXT, 0)


def set_device(device):
    if not 0 <= device < DEVICE_COUNT:
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    set_context(retain_primary_context(device))


def retain_primary_context(device):
    started.add(device)
    return CONTEXT + device


def get_context():
    return _current.context


def set_context(context):
    _current.context = context


class Device:
    def __init__(self, device=None):
        self.id = get_device() if device is None else int(device)
        self._outer = []

    def __int__(self):
        return self.id

    def use(self):
        set_device(self.id)

    def __enter__(self):
        self._outer.append(get_device())
        set_device(self.id)
        return self

    def __exit__(self, *exception):
        set_device(self._outer.pop())

    def synchronize(self):
        pass


class Stream:
    ptr = 0

    @staticmethod
    def from_external(stream):
        return contextlib.nullcontext()

    def is_capturing(self):
        return False

    def synchronize(self):
        pass


def get_current_stream(device_id=-1):
    return Stream()
