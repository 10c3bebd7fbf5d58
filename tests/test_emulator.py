"""The emulator runs a sound kernel, and catches each fault that is planted in it."""

import ctypes
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cupyops.runtime import packing
from tests import emulator
from tests.emulator import KernelFault, arrays, launching, memory
from tests.emulator.compiler import CompileException
from tests.emulator.devices import CUDADriverError, Device

pytestmark = pytest.mark.skipif(not emulator.is_installed(), reason="the GPU runs the kernels")

BLOCKS, THREADS = 12, 64
# Each thread fetches an item, then takes the one that mirrors it in the next block, by a detour
# through its neighbour. Faults are planted by replacing text.
SOUND = """
struct Arguments { int *source, *target; };
extern "C" __global__ void __cluster_dims__(2, 1, 1) mirror(Arguments arguments) {
  int thread = threadIdx.x, first = blockIdx.x * 64;
  int *staged = (int*)shared_memory(), *mirrored = staged + 64;
  wait_for_previous_grid();
  if (thread < 16) copy_async((char*)(staged + 4 * thread),
                              (char*)(arguments.source + first + 4 * thread));
  wait_for_copies();
  __syncthreads();
  mirrored[thread] = staged[63 - thread];
  cluster_arrive(); cluster_wait();
  int value = *in_cluster_block(mirrored + (thread ^ 1), blockIdx.x % 2 ^ 1);
  cluster_arrive();
  value = __shfl_xor_sync(0xffffffff, value, 1);
  arguments.target[first + thread] = value;
  cluster_wait();  // last
}
"""
SOURCE = np.arange(BLOCKS * THREADS, dtype="int32")
EXPECTED = SOURCE.reshape(-1, 2 * THREADS)[:, ::-1].ravel()


def compiled(code=SOUND):
    return launching.RawModule(code=code).get_function("mirror")


def run(function, blocks=BLOCKS, threads=THREADS, shared_bytes=512, source=None):
    source = arrays.asarray(SOURCE) if source is None else source
    target = arrays.empty(SOURCE.shape, "int32")
    arguments = (ctypes.c_void_p * 2)(source.data.ptr, target.data.ptr)
    config = ctypes.create_string_buffer(packing.sizes(blocks, threads, shared_bytes))
    handle = ctypes.c_void_p(function.kernel.ptr)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(arguments))
    Device().use()  # the driver needs the thread to have a context
    launching.launch_kernel(ctypes.byref(config), handle, ctypes.byref(parameters), None)
    return target.get()


def planted(old, new):
    assert SOUND.count(old) == 1
    return compiled(SOUND.replace(old, new))


def test_sound_kernel_runs_from_several_threads():
    function = compiled()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(run, [function] * 16):
            np.testing.assert_array_equal(result, EXPECTED)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("__syncthreads();", ""),
        ("cluster_arrive(); cluster_wait();", "__syncthreads();"),
        (
            "wait_for_copies();\n  __syncthreads();\n  mirrored[thread] = staged[63 - thread];",
            "__syncthreads(); mirrored[thread] = staged[63 - thread]; wait_for_copies();",
        ),
        ("thread < 16", "thread < 15"),
        ("arguments.target[first", "if (thread) arguments.target[first"),
    ],
    ids=["block barrier", "cluster barrier", "late wait", "unset shared", "unset result"],
)
def test_race_or_unset_memory_gives_a_wrong_result(old, new):
    assert not np.array_equal(run(planted(old, new)), EXPECTED)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("target[first + thread]", "target[first + thread + 1]", r"(?s)out of bounds.*thread \+ 1"),
        ("target[first + thread]", "target[first + thread - 1]", "out of bounds of an allocation"),
        ("staged[63 - thread]", "staged[128]", "access out of bounds"),
        ("staged[63 - thread]", "staged[-1]", "access out of bounds"),
        ("source + first", "source + 1 + first", "misaligned copy_async"),
        ("source + first", "source - 4 + first", "copy_async out of bounds of an allocation"),
        ("staged + 4 * thread", "staged + 16 * thread", "copy_async out of bounds of shared"),
        ("wait_for_previous_grid();", "", "before wait_for_previous_grid"),
        (
            "wait_for_previous_grid();",
            "if (thread < 16) wait_for_previous_grid();",
            "without wait_for_previous_grid",
        ),
        ("wait_for_copies();", "", "without wait_for_copies"),
        ("staged[63 - thread]", "((uint4*)(staged + thread))->x", "undefined behaviour"),
        ("] = value;", "] = value / thread;", "division by zero"),
        ("] = value;", "] = value + 0x7fffffff;", "undefined behaviour"),
        ("] = value;", "] = 1u << thread;", "undefined behaviour"),
        ("int value =", "int few[4] = {}, value = few[thread] +", "undefined behaviour"),
        ("__syncthreads();", "if (thread < 32) __syncthreads();", "deadlock"),
        ("value = __shfl", "if (thread % 2) value = __shfl", "deadlock"),
        ("cluster_wait();  // last", "", "block that has exited"),
        ("cluster_arrive(); cluster_wait();", "cluster_arrive();", "cluster_arrive twice"),
    ],
)
def test_fault_raises_and_leaves_the_emulator_usable(old, new, message):
    with pytest.raises(KernelFault, match=message):
        run(planted(old, new))
    np.testing.assert_array_equal(run(compiled()), EXPECTED)


def evaluated(*conditions):
    """Whether each holds, where `tiny` is a subnormal float and `least` the smallest normal one."""
    bits = " | ".join(f"int({each}) << {place}" for place, each in enumerate(conditions))
    floats = "float tiny = __uint_as_float(1 << 20), least = __uint_as_float(1 << 23);"
    code = SOUND.replace("] = value;", f"] = {bits};").replace("int thread", f"{floats} int thread")
    found = int(run(compiled(code))[0])
    return {each: bool(found >> place & 1) for place, each in enumerate(conditions)}


def test_floats_flush_as_on_the_gpu_and_doubles_do_not():
    found = evaluated(
        "tiny == 0",
        "!(tiny > 0)",
        "tiny * 1e30f == 0",
        "__float_as_uint(least + tiny) == 1 << 23",
        "__float_as_uint(least / 2) == 0",
        "__float_as_uint(fabs(tiny)) == 0",
        "__float_as_uint(fmax(tiny, 0.0f)) == 0",
        "double(tiny) == 0",
        "__float_as_uint(float(1e-40)) == 0",
        "exact_less(0, tiny)",
        "exact_multiply(tiny, 8) == least",
        "float_to_double(tiny) * 1e-280 > 0",
    )
    assert all(found.values()), found


def test_a_float_beside_a_double_does_not_compile():
    with pytest.raises(CompileException, match="deleted"):
        evaluated("tiny * 2.0 == 0")


def test_sizes_are_exact_to_the_byte():
    with pytest.raises(KernelFault, match="out of bounds of shared memory"):
        run(compiled(), shared_bytes=511)
    with pytest.raises(KernelFault, match="out of bounds of an allocation"):
        run(compiled(), source=arrays.zeros(SOURCE.nbytes - 1, "uint8"))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"blocks": 0}, "grid"),
        ({"blocks": 2**31}, "grid"),
        ({"blocks": 3}, "cluster"),
        ({"threads": 1025}, "block"),
        ({"shared_bytes": 49153}, "opted in"),
    ],
)
def test_launch_limits(sizes, message):
    with pytest.raises(CUDADriverError, match=message):
        run(compiled(), **sizes)


def test_opting_in_allows_as_much_shared_memory_as_exists():
    function = compiled()
    function.max_dynamic_shared_size_bytes = 232448
    np.testing.assert_array_equal(run(function, shared_bytes=232448), EXPECTED)
    function.max_dynamic_shared_size_bytes += 1
    with pytest.raises(CUDADriverError, match="than exists"):
        run(function)


def test_devices_do_not_mix():
    with Device(1):
        function, source = compiled(), arrays.asarray(SOURCE)
        np.testing.assert_array_equal(run(function), EXPECTED)
    with pytest.raises(CUDADriverError, match="another device"):
        run(function)
    with pytest.raises(KernelFault, match="another device"):
        run(compiled(), source=source)


def test_arrays_are_aligned_views_that_stay_on_the_device():
    host = np.arange(24, dtype="int16").reshape(2, 3, 4)
    array = arrays.asarray(host)
    view = array[1, ::-1, 1:].T
    assert array.data.ptr % memory.ALIGNMENT == 0
    assert (view.data.ptr - array.data.ptr, view.strides) == (42, (2, -8))
    assert pickle.loads(pickle.dumps(view)).tolist() == host[1, ::-1, 1:].T.tolist()
    assert array[1, 2, 3].data.ptr == array.data.ptr + 46
    assert array[:, :0].get().shape == arrays.empty((2, 0, 4)).get().shape == (2, 0, 4)
    with pytest.raises(TypeError, match="Implicit conversion"):
        np.asarray(array)
