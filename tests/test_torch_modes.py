"""Under PyTorch's autograd, tracers and compiler, a call is either right or refused."""

import functools

import cupy
import numpy as np
import pytest

import cupyops as ops
from cupyops.testing import assert_matches
from tests.test_interop import DEVICES, SLOW_CYCLES, import_torch, scores, spin

X = scores(3, 5)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def torch(device):
    return import_torch(device)


@pytest.fixture
def x(torch, device):
    x = torch.tensor(X, device=device)
    ops.softmax(x, 1)  # a cached plan must let nothing through
    return x


softmax = functools.partial(ops.softmax, axis=1)


def test_a_pytorch_dtype(torch, x):
    assert ops.softmax(x, dtype=torch.float16).dtype == torch.float16
    assert ops.convert(x, torch.bfloat16).dtype == torch.bfloat16
    assert ops.ascontiguousarray(x, torch.float64).dtype == torch.float64
    assert ops.softmax_argmax(x, 1, index_dtype=torch.uint8)[0].dtype == torch.uint8
    assert ops.one_hot(x.long(), 3, dtype=torch.bool).dtype == torch.bool
    assert ops.sum(x, dtype=torch.float64).dtype == torch.float64


def test_a_tensor_that_requires_grad_is_taken_where_no_gradient_is_recorded(torch, x):
    for tensor in x.requires_grad_(), torch.nn.Parameter(x):
        for context in torch.no_grad, torch.inference_mode:
            with context():
                assert_matches(ops.softmax, softmax(tensor).cpu().numpy(), X, 1)
        with pytest.raises(ValueError, match="training would stop") as refusal:
            softmax(tensor)
        assert "detach" not in str(refusal.value)


def test_a_dual_tensor_is_refused(torch, x):
    forward = torch.autograd.forward_ad
    with forward.dual_level():
        assert_matches(ops.softmax, softmax(x).cpu().numpy(), X, 1)
        with pytest.raises(ValueError, match="softmax: bias has a forward-mode tangent"):
            softmax(x, bias=forward.make_dual(x, x))


def exported(torch, function, x):
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})
    return torch.export.export(module(), (x,), strict=False)


def faked(torch, function, x, converts):
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True) as mode:
        return function(mode.from_tensor(x) if converts else x)


def wrapped(torch, function, x):
    class Wrapper(torch.Tensor):
        __torch_dispatch__ = classmethod(lambda *arguments: NotImplemented)

    return function(torch.Tensor._make_wrapper_subclass(Wrapper, x.shape, device=x.device))


def emptied(torch, function, x):
    view = x.clone()[1:]
    view.untyped_storage().resize_(0)
    return function(view)


def made_fx(torch, function, x, **options):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(lambda x: function(x), **options)(x)


WITHOUT_MEMORY = {
    "make_fx": made_fx,
    "make_fx before dispatch": functools.partial(made_fx, pre_dispatch=True),
    "jit.trace": lambda torch, function, x: torch.jit._trace.trace(lambda x: function(x), x),
    "symbolic_trace": lambda torch, function, x: torch.fx.symbolic_trace(lambda x: function(x)),
    "export": exported,
    "a fake tensor": functools.partial(faked, converts=True),
    "a real tensor in fake mode": functools.partial(faked, converts=False),
    "a wrapper subclass": wrapped,
    "functionalize": lambda torch, function, x: torch.func.functionalize(function)(x),
    "vmap": lambda torch, function, x: torch.vmap(function)(x[None]),
    "jvp": lambda torch, function, x: torch.func.jvp(function, (x,), (x,)),
    "a resized storage": emptied,
    "meta": lambda torch, function, x: function(x.to("meta")),
}


@pytest.mark.parametrize("name", WITHOUT_MEMORY)
def test_a_tensor_that_only_stands_for_values_is_refused(torch, x, name):
    with pytest.raises(TypeError, match=r"softmax: x .*make the call on real tensors"):
        WITHOUT_MEMORY[name](torch, softmax, x)


def test_a_mode_that_only_watches_is_no_obstacle(torch, x):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False):
        y = softmax(x)
    assert_matches(ops.softmax, y.cpu().numpy(), X, 1)


def test_a_compiled_function_runs_the_call_between_its_graphs(torch, x):
    on_host, on_gpu = X.copy(), cupy.asarray(X)

    @torch.compile(backend="aot_eager")
    def step(x, scale):
        others = ops.softmax(on_host, 1), ops.softmax(on_gpu, 1)
        return ops.softmax(x * 2, 1, scale=scale) * -1, *others

    for scale in 0.5, 0.25, 0.5:
        y, from_host, from_gpu = step(x, scale)
        assert_matches(ops.softmax, -y.cpu().numpy(), X * 2, 1, scale=scale)
        assert_matches(ops.softmax, from_host, X, 1)
        assert_matches(ops.softmax, from_gpu.get(), X, 1)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
class TestBesideCupy:
    """Each test goes round twice: compiling and allocating would hide a race the first time."""

    def test_cupys_stream_follows_a_call_on_pytorchs(self, torch, x):
        for _ in range(2):
            with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
                out = cupy.zeros(X.shape, X.dtype)
                torch.cuda._sleep(SLOW_CYCLES)
                softmax(x, out=out)
                assert_matches(ops.softmax, out.get(), X, 1)

    def test_pytorchs_stream_follows_a_call_on_cupys(self, torch, x):
        source = cupy.asarray(X)
        for _ in range(2):
            with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
                out, bias = torch.zeros_like(x), torch.zeros_like(x)
                spin()
                softmax(source, bias=bias, out=out)
                bias[0, 0] = 9
                assert_matches(ops.softmax, out.cpu().numpy(), X, 1)

    def test_temporaries_behind_a_busy_gpu_do_not_pile_up(self, torch):
        target = cupy.zeros(2**24, "float32")
        ops.copyto(target, torch.ones(target.shape, device="cuda"))
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        spin()
        for step in range(40):
            ops.copyto(target, torch.full(target.shape, step, dtype=torch.float32, device="cuda"))
        assert not cupy.cuda.get_current_stream().done
        assert torch.cuda.max_memory_allocated() - before <= 2 * target.nbytes
        assert np.unique(target.get()).tolist() == [39]
