"""Other libraries' arrays come back as their own kind, uncopied, and in order with their work."""

import ctypes
import functools
import gc
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cupy
import ml_dtypes
import numpy as np
import pytest

import cupyops as ops
from cupyops.self_check import checks
from cupyops.testing import assert_matches

# JAX reads this when it first uses the GPU, and would otherwise take three quarters of it.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

CALLS = {op.__name__: (op, args, kwargs) for op, args, kwargs in checks()}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SLOW_CYCLES = 10**9  # about half a second


def scores(*shape, dtype="float32", seed=0):
    return (3 * np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def call_with(change, op, args, kwargs):
    """Call with `change` applied to each array. Return the input and the arrays written."""

    def changed(value):
        if isinstance(value, tuple):
            return tuple(map(changed, value))
        return change(value) if isinstance(value, np.ndarray) else value

    args = list(map(changed, args))
    result = op(*args, **{name: changed(value) for name, value in kwargs.items()})
    return parts(args[0])[0], parts(args[0] if op is ops.copyto else result)


def import_torch(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    return torch


class TestTorch:
    @pytest.fixture(params=DEVICES)
    def device(self, request):
        return request.param

    @pytest.fixture
    def torch(self, device):
        return import_torch(device)

    @pytest.fixture
    def tensor(self, torch, device):
        return functools.partial(torch.tensor, device=device)

    @pytest.mark.parametrize("name", CALLS)
    def test_every_op_returns_tensors(self, torch, tensor, name):
        op, args, kwargs = CALLS[name]
        x, results = call_with(tensor, op, args, kwargs)
        assert all(type(each) is torch.Tensor and each.device == x.device for each in results)
        assert_matches(op, tuple(each.cpu().numpy() for each in results), *args, **kwargs)

    def test_bfloat16_goes_in_and_comes_back(self, torch, tensor):
        x = scores(37, 301, dtype=ml_dtypes.bfloat16)
        y = ops.softmax(tensor(x.astype("float32")).bfloat16(), -1)
        assert y.dtype == torch.bfloat16
        assert_matches(ops.softmax, y.float().cpu().numpy().astype(x.dtype), x, -1)

    def test_float8_moves_bit_for_bit(self, torch, tensor):
        bits = tensor(np.arange(256, dtype="uint8").reshape(8, 32))
        y = ops.reorder(bits.view(torch.float8_e4m3fn), "HW", "WH")
        assert y.dtype == torch.float8_e4m3fn
        assert y.view(torch.uint8).tolist() == bits.T.tolist()

    @pytest.mark.parametrize(("op", "option"), [(ops.softmax, 1), (ops.pixel_shuffle, 2)])
    def test_channels_last_is_kept(self, torch, tensor, op, option):
        x = scores(2, 12, 5, 7)
        y = op(tensor(x).contiguous(memory_format=torch.channels_last), option)
        assert y.is_contiguous(memory_format=torch.channels_last)
        assert not y.is_contiguous()
        assert_matches(op, y.cpu().numpy(), x, option)

    def test_views_are_read_and_written_where_they_lie(self, tensor):
        x, buffer = scores(38, 50), tensor(np.full((50, 74), 9, "float32"))
        out = buffer[:, ::2]
        assert ops.softmax(tensor(x)[1:].T, 1, out=out) is out
        written = buffer.cpu().numpy()
        assert_matches(ops.softmax, written[:, ::2], x[1:].T, 1)
        assert (written[:, 1::2] == 9).all()

    def test_a_contiguous_tensor_is_its_own_contiguous_form(self, tensor):
        x = tensor(scores(3, 5))
        assert ops.ascontiguousarray(x) is x

    def test_a_frozen_parameter_and_a_host_scale_are_taken(self, torch, tensor):
        x = scores(3, 5)
        frozen = torch.nn.Parameter(tensor(x), requires_grad=False)
        y = ops.softmax(frozen, 1, scale=torch.tensor(0.5))
        assert_matches(ops.softmax, y.cpu().numpy(), x, 1, scale=0.5)

    def test_a_plan_runs_on_tensors(self, tensor):
        x = scores(3, 5)
        y = ops.configure(ops.softmax, tensor(x), 1).run(tensor(-x))
        assert_matches(ops.softmax, y.cpu().numpy(), -x, 1)

    def test_validate_takes_what_the_call_takes(self, torch, tensor):
        x = tensor(scores(3, 5)).bfloat16()
        assert ops.validate(ops.softmax, x, 1, out=x) == ops.Spec((3, 5), ml_dtypes.bfloat16)

    @pytest.mark.parametrize("role", ["x", "bias", "out"])
    def test_a_tensor_that_requires_grad_is_refused(self, tensor, role):
        arguments = {name: tensor(scores(3, 5)) for name in ("x", "bias", "out")}
        arguments[role].requires_grad_()
        with pytest.raises(ValueError, match=f"softmax: {role} requires grad.*no_grad"):
            ops.softmax(**arguments)
        assert arguments["out"].tolist() == scores(3, 5).tolist()

    def test_a_lazy_conjugate_is_refused(self, tensor):
        with pytest.raises(ValueError, match=r"reorder: x .*resolve_conj"):
            ops.reorder(tensor([[1j, 2j]]).conj(), "HW", "WH")

    @pytest.mark.parametrize("source", ["tensor", "array"])
    def test_autograd_notices_that_a_saved_tensor_was_overwritten(self, tensor, source):
        saved = tensor(scores(5))
        loss = (tensor(scores(5), requires_grad=True) * saved).sum()
        if source == "tensor":
            ops.softmax(saved, out=saved)
        elif saved.is_cuda:
            ops.softmax(cupy.asarray(scores(5)), out=saved)
        else:
            pytest.skip("a NumPy array's result goes only into a NumPy array")
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_a_cpu_tensor_goes_into_a_numpy_view_that_no_tensor_could_describe():
    x, out = scores(3, 5), np.empty((3, 5), "float32")[::-1]
    assert ops.softmax(import_torch("cpu").tensor(x), 1, out=out) is out
    assert_matches(ops.softmax, out, x, 1)


@pytest.mark.gpu
class TestTorchOnTheGpu:
    @pytest.fixture
    def torch(self):
        return import_torch("cuda")

    def test_pytorch_allocates_the_result_and_nothing_is_copied(self, torch):
        x = torch.tensor(scores(301, 403), device="cuda").T
        out = torch.empty_like(x)
        pool = cupy.get_default_memory_pool()

        def allocations():
            return torch.cuda.memory_stats()["allocation.all.allocated"]

        pool.free_all_blocks()
        before, pooled = allocations(), pool.total_bytes()
        assert ops.softmax(x, 0, out=out) is out
        assert allocations() == before
        y = ops.softmax(x, 0)
        assert allocations() == before + 1
        assert pool.total_bytes() == pooled
        for result in out, y:
            assert_matches(ops.softmax, result.cpu().numpy(), scores(301, 403).T, 0)

    def test_a_call_queues_behind_slow_work_on_the_current_stream(self, torch):
        values, stream = scores(301, 403), torch.cuda.Stream()
        with torch.cuda.stream(stream):
            source = torch.tensor(values, device="cuda")
            x = torch.zeros_like(source)
            ops.softmax(x, 1)  # compiles, and leaves a block to reuse that holds a wrong result
            stream.synchronize()
            torch.cuda._sleep(SLOW_CYCLES)
            x.copy_(source)
            y = ops.softmax(x, 1)
            # A launch on the default stream would now finish, on the zeros.
            torch.cuda.default_stream().synchronize()
            assert not stream.query()
            assert_matches(ops.softmax, y.cpu().numpy(), values, 1)

    @pytest.mark.parametrize(("shape", "scratch"), [((37, 301), False), ((1, 2**22 + 3), True)])
    def test_a_pytorch_graph_captures_a_call(self, torch, shape, scratch):
        plan = ops.configure(ops.softmax, ops.Spec(shape, "float32"), 1)
        assert bool(plan.scratch_bytes) == scratch
        x, graph = torch.zeros(shape, device="cuda"), torch.cuda.CUDAGraph()
        ops.softmax(x, 1)
        with torch.cuda.graph(graph):
            y = ops.softmax(x, 1)
        size = max(plan.scratch_bytes, 512)
        for seed in 1, 2:
            values = scores(*shape, seed=seed)
            x.copy_(torch.from_numpy(values))
            bystanders = [
                torch.full((size,), 7, dtype=torch.uint8, device="cuda") for _ in range(8)
            ]
            graph.replay()
            assert_matches(ops.softmax, y.cpu().numpy(), values, 1)
            assert all((each == 7).all() for each in bystanders)
            del bystanders
            torch.cuda.empty_cache()
            cupy.get_default_memory_pool().free_all_blocks()

    def test_the_first_array_decides_the_kind(self, torch):
        x, bias = scores(37, 301), scores(301, seed=1)
        y = ops.softmax(torch.tensor(x, device="cuda"), 1, bias=cupy.asarray(bias))
        assert_matches(ops.softmax, y.cpu().numpy(), x, 1, bias=bias)
        y = ops.softmax(cupy.asarray(x), 1, bias=torch.tensor(bias, device="cuda"))
        assert_matches(ops.softmax, y.get(), x, 1, bias=bias)

    def test_a_cupy_operand_may_be_dropped_while_the_call_is_queued(self, torch):
        values, shifts = scores(301, 403), scores(403, seed=1)
        x = torch.from_numpy(values).cuda()
        for _ in range(2):
            bias = cupy.asarray(shifts)
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda._sleep(SLOW_CYCLES)
                y = ops.softmax(x, 1, bias=bias)
            del bias
            others = [cupy.zeros(403, "float32") for _ in range(16)]
            torch.cuda.synchronize()
            assert_matches(ops.softmax, y.cpu().numpy(), values, 1, bias=shifts)
            del others

    def test_a_capture_survives_the_wait_for_an_earlier_cupy_operand(self, torch):
        x, bias = torch.zeros(3, 5, device="cuda"), cupy.zeros(5, "float32")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            ops.softmax(x, 1)
            ops.softmax(x, 1, bias=bias)
            graph.capture_begin()
            y = ops.softmax(x, 1)
            time.sleep(0.05)
            graph.capture_end()
        graph.replay()
        assert_matches(ops.softmax, y.cpu().numpy(), np.zeros((3, 5), "float32"), 1)

    def test_a_reversed_cupy_array_may_stand_beside_a_tensor(self, torch):
        x, bias = scores(37, 301), scores(301)
        y = ops.softmax(torch.tensor(x, device="cuda"), 1, bias=cupy.asarray(bias)[::-1])
        assert_matches(ops.softmax, y.cpu().numpy(), x, 1, bias=bias[::-1])

    def test_cpu_and_cuda_tensors_do_not_mix(self, torch):
        x = torch.tensor(scores(37, 301))
        with pytest.raises(TypeError, match="softmax: x is on the host"):
            ops.softmax(x, 1, bias=x.cuda())
        with pytest.raises(TypeError, match=r"softmax: bias has \d+ host values"):
            ops.softmax(x.cuda(), 1, bias=x)


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(False):
        yield jax


def putter(jax, platform):
    try:
        device = jax.devices(platform)[0]
    except RuntimeError:
        pytest.skip(f"JAX has no {platform} device")
    return lambda array: jax.device_put(array, device)


class TestJax:
    @pytest.fixture(params=DEVICES)
    def put(self, request, jax):
        return putter(jax, request.param)

    @pytest.mark.parametrize("name", [name for name in CALLS if name != "copyto"])
    def test_every_op_returns_jax_arrays(self, jax, put, name):
        op, args, kwargs = CALLS[name]
        with jax.enable_x64(True):
            x, results = call_with(put, op, args, kwargs)
        assert all(isinstance(each, jax.Array) for each in results)
        assert all(each.devices() == x.devices() for each in results)
        assert_matches(op, tuple(map(np.asarray, results)), *args, **kwargs)

    def test_bfloat16_goes_in_and_comes_back(self, put):
        x = scores(37, 301, dtype=ml_dtypes.bfloat16)
        assert_matches(ops.softmax, np.asarray(ops.softmax(put(x), -1)), x, -1)

    def test_a_jax_destination_is_refused(self, put):
        x, target = put(scores(3, 5)), put(np.zeros((3, 5), "float32"))
        with pytest.raises(TypeError, match="softmax: out is a JAX array"):
            ops.softmax(x, out=target)
        with pytest.raises(TypeError, match="copyto: dst is a JAX array"):
            ops.copyto(target, x)
        assert not np.asarray(target).any()

    def test_items_of_less_than_a_byte_are_refused(self, jax, put):
        with pytest.raises(TypeError, match="reorder: float4_e2m1fn has items of less than a byte"):
            ops.reorder(put(np.ones((4, 4), ml_dtypes.float4_e2m1fn)), "HW", "WH")

    def test_a_default_result_has_the_width_that_jax_gives_it(self, put):
        x = scores(3, 5)
        index, _ = ops.softmax_argmax(put(x), 1)
        assert (index.dtype, index.tolist()) == ("int32", x.argmax(1).tolist())
        mean = ops.mean(put(np.int32([1, 2])))
        assert (mean.dtype, mean.tolist()) == ("float32", 1.5)

    def test_a_64_bit_result_that_is_asked_for_needs_x64(self, jax, put):
        x = scores(3, 5)
        with pytest.raises(TypeError, match=r"softmax_argmax: .*int64.*jax_enable_x64"):
            ops.softmax_argmax(put(x), 1, index_dtype="int64")
        with pytest.raises(TypeError, match=r"convert: .*float64.*jax_enable_x64"):
            ops.convert(put(x), "float64")
        with jax.enable_x64(True):
            results = tuple(map(np.asarray, ops.softmax_argmax(put(x), 1)))
        assert_matches(ops.softmax_argmax, results, x, 1)

    def test_a_concrete_array_is_computed_on_inside_a_traced_function(self, jax, put):
        values = scores(3, 5)
        x = put(values)
        result = jax.jit(lambda gain: gain * ops.softmax(x, 1))(put(np.float32(1)))
        assert_matches(ops.softmax, np.asarray(result), values, 1)

    def test_each_call_has_its_own_host_values_from_any_thread(self, put):
        values = scores(3, 5)
        x = put(values)
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda scale: ops.softmax(x, 1, scale=scale), range(40)))
        for scale, result in enumerate(results):
            assert_matches(ops.softmax, np.asarray(result), values, 1, scale=scale)

    def test_a_call_stays_on_its_arrays_device(self, jax):
        x = jax.numpy.zeros((3, 5))
        with jax.default_device(jax.devices("cpu")[0]):
            assert ops.softmax(x, 1).devices() == x.devices()

    def test_a_traced_array_is_refused(self, jax, put):
        with pytest.raises(TypeError, match=r"softmax: x is being traced.*outside"):
            jax.jit(ops.softmax)(put(scores(3, 5)))


def test_work_is_done_on_return_even_if_jax_calls_it_from_another_thread(jax):
    from cupyops.arrays import jax_stream

    put, threads = putter(jax, "cpu"), set()
    slow = jax.jit(lambda matrix: (matrix @ matrix @ matrix)[0, :4] * 0 + 7)

    def copy(context, addresses):
        threads.add(threading.get_ident())
        ctypes.memmove(addresses[1], addresses[0], 16)

    for _ in range(2):
        threads.clear()
        x = slow(put(scores(1024, 1024)))
        (result,) = jax_stream.run(copy, [x], (((4,), np.dtype("float32")),))
        assert len(threads) == 1
        assert np.asarray(result).tolist() == [7] * 4


def test_a_sharded_jax_array_is_refused(jax):
    script = """
import jax, cupyops
mesh = jax.make_mesh((2,), ("rows",))
cupyops.softmax(jax.device_put(jax.numpy.eye(2), jax.NamedSharding(mesh, jax.P("rows"))))
"""
    settings = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    process = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
    assert b"ValueError: softmax: x is on several devices" in process.stderr


def test_a_64_bit_result_of_a_jax_array_may_go_into_another_kind_of_array(jax):
    x, out = scores(3, 5), np.empty(3)
    assert ops.logsumexp(putter(jax, "cpu")(x), 1, dtype="float64", out=out) is out
    assert_matches(ops.logsumexp, out, x, 1, dtype="float64")


@functools.cache
def spin_kernel():
    source = """extern "C" __global__ void spin(long long cycles) {
      for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""
    return cupy.RawKernel(source, "spin")


def spin(cycles=SLOW_CYCLES):
    """Keep CuPy's current stream busy."""
    spin_kernel()((1,), (1,), (np.int64(cycles),))


@functools.cache
def churning(jax):
    """Slow work for JAX's stream. It takes seconds to compile."""

    @jax.jit
    def churn(matrix):
        for _ in range(60):
            matrix = jax.numpy.tanh(jax.numpy.matmul(matrix, matrix, precision="highest"))
        return matrix.max()

    return churn


@pytest.mark.gpu
@pytest.mark.xdist_group("jax")
class TestJaxOnTheGpu:
    """Each test goes round twice: compiling and allocating would hide a race the first time."""

    @pytest.fixture
    def put(self, jax):
        return putter(jax, "cuda")

    @pytest.fixture(params=["default stream", "own stream"], autouse=True)
    def stream(self, request):
        own = request.param == "own stream"
        with cupy.cuda.Stream(non_blocking=True) if own else cupy.cuda.Stream.null as stream:
            yield stream
            stream.synchronize()

    @pytest.fixture(params=["JAX alone", "beside CuPy"])
    def bias(self, request):
        """A CuPy operand has the call ordered with CuPy's stream too."""
        return cupy.zeros(403, "float32") if request.param == "beside CuPy" else None

    @pytest.fixture
    def slow_copy(self, jax, put):
        """Copies an array, but reads it only after slow work on JAX's stream."""

        churn = churning(jax)
        after = jax.jit(lambda x, largest: jax.numpy.where(largest < 2, x, 0))
        matrix = put(scores(4096, 4096))
        return lambda x: after(x, churn(matrix))

    def test_a_call_follows_the_jax_work_that_makes_its_input(self, put, slow_copy, bias):
        for seed in 0, 1:
            values = scores(301, 403, seed=seed)
            x = slow_copy(put(values))
            assert not seed or not x.is_ready()
            assert_matches(ops.softmax, np.asarray(ops.softmax(x, 1, bias=bias)), values, 1)

    def test_jax_work_follows_the_call_that_makes_its_input(self, put, slow_copy, bias):
        for seed in 0, 1:
            values = scores(301, 403, seed=seed)
            x = slow_copy(put(values))
            spin()
            assert_matches(ops.softmax, -np.asarray(-ops.softmax(x, 1, bias=bias)), values, 1)

    def test_a_call_does_not_wait_for_the_gpu(self, put, slow_copy):
        for seed in 0, 1:
            y = ops.softmax(slow_copy(put(scores(301, 403, seed=seed))), 1)
            assert not seed or not y.is_ready()
            y.block_until_ready()

    def test_a_jax_operand_beside_a_cupy_input_and_a_cupy_out_beside_a_jax_input(
        self, put, slow_copy
    ):
        for seed in 0, 1:
            values, out = scores(301, 403, seed=seed), cupy.zeros((301, 403), "float32")
            y = ops.softmax(out, 1, bias=slow_copy(put(values)))
            assert ops.softmax(slow_copy(put(values)), 1, out=out) is out
            for result in out, y:
                assert_matches(ops.softmax, result.get(), values, 1)

    def test_scratch_memory_and_a_checked_label(self, put):
        values = scores(2**21)
        assert_matches(ops.softmax, np.asarray(ops.softmax(put(values))), values)
        with pytest.raises(IndexError, match="index 7"):
            ops.one_hot(put(np.int32([1, 7])), 3, invalid="raise")

    def test_empty_and_imported_arrays(self, jax, put):
        assert ops.softmax(put(scores(0, 3)), 1).shape == (0, 3)
        assert np.asarray(ops.logsumexp(put(scores(2, 0)), 1)).tolist() == [-np.inf] * 2
        values = scores(301 * 403 + 4)
        x = jax.dlpack.from_dlpack(cupy.asarray(values)[4:].reshape(301, 403))
        assert_matches(ops.softmax, np.asarray(ops.softmax(x, 0)), values[4:].reshape(x.shape), 0)

    def test_an_input_may_be_dropped_while_the_call_is_queued(self, jax, put, stream):
        bias = cupy.zeros(403, "float32")
        for seed in 0, 1:
            values = scores(301, 403, seed=seed)
            other = put(values)
            x = (-other).block_until_ready()
            spin()
            assert not stream.done
            y = ops.softmax(x, 1, bias=bias)
            del x
            gc.collect(0)  # JAX lets go of exported arrays when the collector runs
            jax.block_until_ready([other + other for _ in range(16)])
            assert_matches(ops.softmax, np.asarray(y), -values, 1)

    def test_a_result_may_be_dropped_while_jax_work_on_it_is_queued(
        self, jax, put, slow_copy, bias
    ):
        for seed in 0, 1:
            values = scores(301, 403, seed=seed)
            x, other = jax.block_until_ready([put(values), put(-values)])
            cupy.get_default_memory_pool().free_all_blocks()
            y = ops.softmax(x, 1, bias=bias)
            copy = slow_copy(y)
            assert not seed or not copy.is_ready()
            del y
            gc.collect(0)
            # These take the dropped result's memory, if the pool has it back.
            later = [ops.softmax(other, 1, bias=bias) for _ in range(16)]
            assert_matches(ops.softmax, np.asarray(copy), values, 1)
            assert_matches(ops.softmax, np.asarray(later[0]), -values, 1)


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OnlyArrayInterface:
    def __init__(self, array):
        self.array = array

    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__


@pytest.mark.gpu
@pytest.mark.parametrize("wrap", [OnlyDLPack, OnlyArrayInterface])
class TestProtocols:
    def test_the_result_is_a_cupy_array(self, wrap):
        x = scores(37, 301)
        y = ops.softmax(wrap(cupy.asarray(x).T), 0)
        assert type(y) is cupy.ndarray
        assert_matches(ops.softmax, y.get(), x.T, 0)

    def test_the_input_is_not_copied(self, wrap):
        x = cupy.asarray(scores(37, 301))
        assert ops.ascontiguousarray(wrap(x)).data.ptr == x.data.ptr

    def test_out_is_written_and_returned(self, wrap):
        x, out = scores(37, 301), wrap(cupy.zeros((37, 301), "float32"))
        assert ops.softmax(cupy.asarray(x), 1, out=out) is out
        assert_matches(ops.softmax, out.array.get(), x, 1)

    def test_it_may_stand_beside_a_tensor(self, wrap):
        x, bias = scores(37, 301), scores(301, seed=1)
        tensor = import_torch("cuda").tensor(x, device="cuda")
        y = ops.softmax(tensor, 1, bias=wrap(cupy.asarray(bias)))
        assert_matches(ops.softmax, y.cpu().numpy(), x, 1, bias=bias)


@pytest.mark.gpu
def test_a_numba_array_comes_back_as_cupy():
    cuda = pytest.importorskip("numba.cuda", exc_type=ImportError)
    if not cuda.is_available():
        pytest.skip("Numba cannot use the GPU")
    x = scores(37, 301)
    y = ops.softmax(cuda.to_device(x), 1)
    assert type(y) is cupy.ndarray
    assert_matches(ops.softmax, y.get(), x, 1)
