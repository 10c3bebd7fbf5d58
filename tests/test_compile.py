"""Every kernel compiles under NVRTC, as CuPy calls it, for each supported architecture."""

import re

import numpy as np
import pytest

import cupyops
from cupyops import Spec
from cupyops.runtime import source
from tests import planning
from tests.catalogue import CASES

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")

CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")
# Other architectures differ only in ptx.cuh. These cases reach all of it, and every kernel.
PORTABILITY_CASES = (
    *("padded rows", "rows over warps", "rows over a cluster", "split columns", "mean loss"),
    *("vectors", "cast", "frame to floats", "one_hot columns", "one_hot strided"),
)
WIDE_CALLS = {
    "reduce_split": (cupyops.softmax_argmax, Spec(2**32 + 1, "float16"), 0),
    "copy_tiled": (cupyops.ascontiguousarray, Spec(2**32 + 1, "uint8", [-1])),
    "copy_elements": (cupyops.convert, Spec(2**32 + 1, "float64"), "float16"),
    "one_hot_tiled": (cupyops.one_hot, Spec(2**32 + 1, "uint8"), 2),
    "one_hot_direct": (cupyops.one_hot, Spec(2**32 + 1, "uint8"), 2),
}


def checked(status, *results):
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS
    return results[0] if results else None


def compile_log(text, architecture, *extra):
    options = (*source.OPTIONS, *CUPY_OPTIONS, f"-arch=sm_{architecture}", "--ptxas-options=-v")
    assert len(set(options)) == len(options), "older NVRTCs refuse a repeated option"
    options = [option.encode() for option in (*options, *extra)]
    program = checked(*nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], []))
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * checked(*nvrtc.nvrtcGetProgramLogSize(program))
    checked(*nvrtc.nvrtcGetProgramLog(program, log))
    checked(*nvrtc.nvrtcDestroyProgram(program))
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    return log.decode()


def spilled_bytes(text, *extra):
    # With a driver, NVRTC may answer from a cache, which holds no report.
    caches = nvrtc.nvrtcVersion()[1:] >= (12, 9)
    log = compile_log(text, 90, *extra, *["--no-cache"] * caches)
    sizes = re.findall(r"(\d+) bytes spill stores", log)
    assert sizes, log
    return sum(map(int, sizes))


def assert_stays_in_registers(planned):
    for launch in planning.launches(planned):
        spilled = spilled_bytes(source.text(launch.variant))
        assert not spilled, str(launch.variant)


@pytest.mark.parametrize("name", CASES)
def test_no_spills_on_hopper(name):
    assert_stays_in_registers(CASES[name].program())


@pytest.mark.parametrize("kernel", WIDE_CALLS)
def test_no_spills_with_64_bit_indices(kernel):
    planned = planning.program(*WIDE_CALLS[kernel], kernel=kernel)
    assert planning.setting(planned.launches[0], "Index") == np.uint64
    assert_stays_in_registers(planned)


@pytest.mark.parametrize("architecture", [75, 80, 120])
@pytest.mark.parametrize("name", PORTABILITY_CASES)
def test_compiles_for_other_gpus(name, architecture):
    for launch in CASES[name].program(planning.GPUS[architecture]).launches:
        compile_log(source.text(launch.variant), architecture)


def test_a_spill_is_noticed():
    text = """extern "C" __global__ void reverse(volatile float* items) {
      float held[64];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) held[i] = items[i];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) items[i] = held[63 - i];
    }"""
    assert spilled_bytes(text) == 0
    assert spilled_bytes(text, "--maxrregcount=32") > 0
