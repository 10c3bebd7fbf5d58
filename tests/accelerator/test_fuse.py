"""A fused function computes what the plain one does, in few launches."""

import json
import pickle
import threading
import traceback
from pathlib import Path
from types import SimpleNamespace

import cupy
import cupyx.scipy.special
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from cupyops import fuse
from cupyops.runtime import compiling
from examples import heat
from tests import support

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(0.5, 2, (2, 6, 20)).astype("float32")
LISTED = {
    case["name"]: case
    for case in json.loads((Path(__file__).parents[2] / "perf/numpy_cases.json").read_text())
    if case["family"] == "fused"
}


def program(text, xp, names="x, y"):
    """Statements, of which the last gives the result."""
    *statements, result = text.split("; ")
    scope = {"xp": xp, "np": np, "ops": cupyops, "special": cupyx.scipy.special}
    exec(f"def run({names}): {'; '.join([*statements, f'return {result}'])}", scope)
    return scope["run"]


def assert_as_numpy(text, *arrays, names="x, y", overlap=None):
    """Compares the results and the arguments afterwards, and returns the launches."""
    theirs, ours = [each.copy() for each in arrays], list(map(cupy.asarray, arrays))
    with np.errstate(all="ignore"):
        expected = program(text, np, names)(*(overlap(*theirs) if overlap else theirs))
    fused = fuse(program(text, cupy, names))
    found = fused(*(overlap(*ours) if overlap else ours))
    found, expected = (each if type(each) is tuple else (each,) for each in (found, expected))
    for result, wanted in zip((*found, *ours), (*expected, *theirs), strict=True):
        assert (type(result), result.dtype, result.shape) == (
            cupy.ndarray,
            wanted.dtype,
            wanted.shape,
        )
        allowed = 4e-3 if any(each.dtype == "float16" for each in arrays) else 1e-4
        size = np.abs(wanted[np.isfinite(wanted)].astype("complex128")).max(initial=1)
        assert_allclose(result.get(), wanted, allowed, allowed * size, err_msg=text)
    return fused.explain(*map(cupy.asarray, arrays))


@pytest.mark.parametrize("name", LISTED)
def test_a_listed_function_is_one_launch_for_each_result(name):
    inputs = LISTED[name]["inputs"]
    arrays = [
        RANDOM.uniform(1, 9, [n % 7 + 3 for n in each["shape"]]).astype(each["dtype"])
        for each in inputs.values()
    ]
    launches = assert_as_numpy(LISTED[name]["code"], *arrays, names=", ".join(inputs))
    assert len(launches) == (3 if name == "adam" else 1)


@pytest.mark.parametrize(
    ("text", "launches"),
    [
        ("x * 2 + y[0]", 1),
        ("np.sqrt(x) + xp.exp(-y)", 1),
        ("xp.where(x > y, x, 0.5).clip(0.7, None)", 1),
        ("(x * 9).astype('int8') // 2 + 1", 1),
        ("x / x.sum(1)[:, None]", 1),
        ("x - x.max(0)", 1),
        ("(x + y).T * 2", 1),
        ("(x * y).argmax(1) + 1", 1),
        ("xp.any(x > 1.9, axis=0) & (y[0] > 1)", 1),
        ("xp.linalg.norm(x - y, axis=1)", 1),
        ("xp.nanmean(xp.log(x - 0.6), 1)", 1),
        ("ops.var(x * y, 0, ddof=1)", 1),
        ("xp.diff(x * x, 2, axis=0)", 1),
        ("xp.nan_to_num(xp.log(x - 1), nan=3)", 1),
        ("f = x * y; f[1:, ::-2] - f[:-1, ::2] + f[2, 3]", 1),
        ("z = x * 2; z += y; z **= 2; z", 1),
        ("x += y * 2; x", 1),
        ("x[1:] += y[1:] * 2; x", 1),
        ("x[1:-1] = x[2:] + x[:-2]; x", 1),
        ("xp.multiply(x + 1, y, out=y)", 1),
        ("xp.copyto(x, y.sum(0) / 2); x", 1),
        ("x[...] = x / x.sum(1, keepdims=True); x", 1),
        ("e = xp.exp(x - x.max(1, keepdims=True)); e / e.sum(1, keepdims=True)", 2),
        ("x.sum(0) + x.sum(1)[:, None]", 2),
        ("x.std(1, ddof=1) / x.std(1)", 2),
        ("z = x * 2; x[0] = 7; z", None),
        ("z = x * 2; x[...] = z; x += 1; z", None),
        ("z = x * 2; v = z[1:]; z += 1; v", None),
        ("z = x * 2; v = z.T; v[0] = 5; (z, v)", None),
        ("z = x + 1; w = z * 2; z[1:] -= 3; (w, z)", None),
        ("z = x * 2; xp.add(x, 1, x); x.fill(3); z", None),
        ("z = xp.zeros_like(x); z[1:] = x[1:] * y[:-1]; z", None),
        ("xp.sort(x * y, 1) + 1", None),
        ("xp.cumsum(x * y, 1) + 1", None),
        ("xp.concatenate([x + 1, y * 2]) - 1", None),
        ("(x + 1).reshape(-1, 4) * float(y.max())", None),
        ("x * 2 if x.max() > 0 else y", None),
        ("xp.arange(9.0)[(x * 3).astype('int32')] + x[x > 1].size", None),
        ("sum(row * 2 for row in x + y)", None),
        ("w = xp.ones(20); (w < x) & (w != y * 2)", 1),
        ("t = x.T.astype('f8'); t.T.reshape(-1)[0] = 99; t", None),
        ("t = (x + 1).T.astype('f8'); t.ravel()[0] = 99; t", None),
        ("y[: (y[:, 0] > 1).sum()] + (x + 1)[np.int64(1), : xp.asarray(20)]", None),
        ("t = x + 1; u = t * 2; t.real = 5; t.shape = (120,); (t, u, divmod(7, y)[0])", None),
        ("x * xp.broadcast(x, y[0]).size", None),
        ("x[:0] * 2", None),
        ("x[:1].sum(0) + x[0, 0].sum()", None),
    ],
)
def test_a_function_gives_what_numpy_does(text, launches):
    if "xp.sort" in text:
        with cupyops.accelerate(all_sizes=True):  # the emulator lacks CuPy's sort
            found = assert_as_numpy(text, X, Y)
    else:
        found = assert_as_numpy(text, X, Y)
    assert launches in (None, len(found)), found


@pytest.mark.parametrize(
    "shape", [(301, 24), (9, 3001), (2, 150001), (3001, 67), (5, 21, 403)], ids=str
)
@pytest.mark.parametrize(
    "text",
    [
        "d = x - x.mean(1, keepdims=True); d / xp.sqrt((d * d).mean(1, keepdims=True)) * y[0] + y",
        "x[...] = (x - x.min(0)) / xp.std(y, 0) * y[:, :1].astype('float16'); x",
        "xp.sum(x * y, 1) / xp.sqrt((x * x).sum(1) * (y * y).sum(1)) + y[:, 0]",
        "(x.T * 3 + y.T[::-1] > x.sum() / x.size * 4).astype('uint8') * 2",
    ],
)
def test_the_kernels_for_large_arrays(text, shape):
    x, y = np.random.default_rng(0).integers(1, 9, (2, *shape)).astype("float32")
    with support.planning_for():
        assert_as_numpy(text, x, y)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text",
    ["(x * 2) @ y.T + xp.ones((6, 20), 'f4') @ y.T", "xp.fft.fft(x * y).real.astype('f4') * 2"],
)
def test_cudas_libraries_run_between_fused_stretches(text):
    assert_as_numpy(text, X, Y)


def test_overlapping_arguments_see_each_others_writes():
    text = "z = y * 2; x += 1; w = y + 0; x[:] = y[::-1] * 3; (z, w)"
    assert_as_numpy(text, X, Y, overlap=lambda x, y: (x[1:], x[:-1]))


def test_a_large_expression_is_cut():
    steps = "; ".join(f"z = z * 0.{90 + n % 9} + x[{n % 6}] * z / (9 + z)" for n in range(25))
    terms = " + ".join(f"x[{n % 6}, {n // 6}:{n // 6 + 9}]" for n in range(60))
    assert len(assert_as_numpy(f"z = y; {steps}; z", X, Y)) > 1
    assert len(assert_as_numpy(terms, X, Y)) > 1


def test_a_stencil_that_adds_in_place_is_one_launch():
    old = RANDOM.random((5, 6, 7), "float32")
    expected, new = np.zeros_like(old), cupy.zeros(old.shape, old.dtype)
    heat.step(old, expected)
    assert len(fuse(heat.step).explain(cupy.asarray(old), new)) == 1
    assert_allclose(new.get(), expected, 1e-5)


def test_a_layer_norm_far_from_zero():
    layer_norm = fuse(program(LISTED["layer_norm"]["code"], cupy, "x, g, b"))
    result = layer_norm(cupy.asarray([65536, 65537, 65538], "float32"), 1, 0)
    assert_allclose(result.get(), [-1.2247357, 0, 1.2247357], 1e-6)


def test_the_softmax_family_takes_stand_ins():
    found = fuse(program("special.softmax(x * 2, 1) + ops.softmax(y - 1, 1)", cupy))
    expected = cupyops.softmax(X * 2, 1) + cupyops.softmax(Y, 1)
    assert_allclose(found(cupy.asarray(X), cupy.asarray(Y)).get(), expected, 1e-5)


DOUBLE = cupy.ElementwiseKernel("", "raw float32 z", "z[i] *= 2", "doubling")


@pytest.mark.parametrize(
    "write",
    [
        lambda state: state.__imul__(2),
        lambda state: state.__setitem__(..., state * 2),
        lambda state: cupy.multiply(state, 2, out=state),
        lambda state: DOUBLE(state, size=state.size),
        lambda state: state.set(2 * X),
        lambda state: cupy.copyto(state, cupy.asarray(2 * X)),
        lambda state: state.data.copy_from_device(cupy.asarray(2 * X).data, X.nbytes),
    ],
)
def test_a_write_to_an_array_that_was_not_given_keeps_its_place(write):
    state, hidden = cupy.asarray(X), SimpleNamespace(write=write)

    @fuse
    def step(x):
        before = x + state
        hidden.write(state)
        return before, x + state

    assert_array_equal([each.get() for each in step(state)], [2 * X, 4 * X])


def test_nothing_goes_stale_and_new_numbers_and_sizes_compile_nothing(monkeypatch):
    options = SimpleNamespace(gain=0.5)
    scale = fuse(lambda x: (x - x.mean(1, keepdims=True)) * options.gain)
    x, kernels, load = cupy.asarray(X), set(), compiling.load_kernel
    monkeypatch.setattr(compiling, "load_kernel", lambda v, d: kernels.add(v) or load(v, d))
    for rows in range(2, 7):
        options.gain = rows / 3
        expected = (X - X.mean(1, keepdims=True))[:rows] * options.gain
        assert_allclose(scale(x[:rows]).get(), expected, atol=1e-6)
    assert len(kernels) == 1


def test_no_stand_in_outlives_the_call():
    class Optimiser:
        __call__ = print

        @fuse
        def step(self, x, history):
            self.moment, self.last = x * 2, x
            history.append({"x": x + 1})
            hidden.append(x * 3)
            return x

    optimiser, history, hidden, x = Optimiser(), [], [], cupy.asarray(X)
    assert optimiser.step(x, history) is x is optimiser.last
    assert len(optimiser.step.explain(x, [])) == 3
    x[...] = 0
    assert type(optimiser.moment) is type(history[0]["x"]) is cupy.ndarray
    assert_array_equal((optimiser.moment + hidden[0] * 1).get(), X * 2 + X * 3)


@fuse
def _squared(x):
    return x * x


def test_fused_functions_nest_pickle_and_run_in_threads():
    outer, results = fuse(lambda x: _squared(x + 1).sum(1)), []
    assert len(outer.explain(cupy.asarray(X))) == 1
    assert pickle.loads(pickle.dumps(_squared)) is _squared
    thread = threading.Thread(target=lambda: results.append(outer(cupy.asarray(X)).get()))
    fuse(lambda x: (x * 2, thread.start(), thread.join()))(cupy.asarray(Y))
    assert_allclose(results[0], ((X + 1) ** 2).sum(1), 1e-6)


@pytest.mark.parametrize(
    "text",
    ["x + y.T", "x.sum(2)", "(x + 1)[6]", "x & y", "x.astype('int8') + 300", "x[0] += y; x"],
)
def test_an_error_is_cupys_and_points_at_the_line(text):
    caught = []
    for function in program(text, cupy), fuse(program(text, cupy)):
        with pytest.raises((ValueError, TypeError, IndexError, OverflowError)) as error:
            function(cupy.asarray(X), cupy.asarray(Y))
        caught.append((error.type, str(error.value)))
    assert caught[0] == caught[1]
    assert "run" in [frame.name for frame in traceback.extract_tb(error.tb)]


def test_a_refusal_names_the_cure():
    with pytest.raises(TypeError, match=r"cupy\.asarray"):
        fuse(lambda x: cupy._core.dot(x + 1, x))(cupy.asarray(X))
    assert fuse(lambda x: type(cupy.asarray(x + 1)))(cupy.asarray(X)) is cupy.ndarray


def test_explain_tells_why_a_launch_ends():
    text = repr(fuse(lambda x: cupy.cumsum(x - x.mean(0), 0) * 2).explain(cupy.asarray(X)))
    assert text.splitlines()[:5] == [
        "1. reduce_small: mean, subtract",
        "   reads float32[6, 20]",
        "   writes float32[6, 20]",
        "   ends, as cumsum is not fused",
        "2. as usual: cumsum",
    ]


@pytest.mark.gpu
def test_a_call_can_be_captured():
    x, norm = cupy.asarray(X), fuse(lambda x: x.__itruediv__(x.sum(1, keepdims=True)))
    norm(x.copy())
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        norm(x)
        graph = stream.end_capture()
        assert_array_equal(x.get(), X)
        graph.launch()
        assert_allclose(x.get().sum(1), 1, 1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_arrays_come_back_as_their_kind(library):
    module = pytest.importorskip(library)
    x = module.from_dlpack(cupy.asarray(X))
    result = fuse(program("x *= 2; x - x.mean(0)", cupy, "x"))(x)
    assert type(result) is type(x)
    assert_allclose(cupy.from_dlpack(result).get(), 2 * (X - X.mean(0)), atol=1e-5)
    assert_array_equal(cupy.from_dlpack(x).get(), 2 * X if library == "torch" else X)


# Each keeps the shape (4, 4). Whole numbers stay small, so that every dtype's result is exact.
EXPRESSIONS = (
    *("A + B", "A * (B > 2)", "xp.maximum(A, B)", "abs(A) % 5", "A // 2 + 1", "A * 0.5"),
    *("xp.where(A > B, A, B)", "A.T", "A[::-1]", "A + B[1]", "A + B[:, 2:3]", "A.astype('f8')"),
    *(
        "A + B.max(0)",
        "A + B.min(1)[:, None]",
        "A + B.sum(1, keepdims=True) % 3",
        "A + B.argmax(0)",
    ),
    *("A + B.mean(0)", "A + xp.any(B > 6)", "xp.clip(A, 1, 6)", "A.copy()"),
)
WRITES = ("A += (B > 3)", "A[1:] = B[:-1]", "A[...] = B", "A[0] = 2", "xp.minimum(A, 4, out=A)")


@st.composite
def functions(draw):
    names, statements = ["x", "y"], []
    for number in range(draw(st.integers(1, 7))):
        form = draw(st.sampled_from(EXPRESSIONS + WRITES))
        text = form.replace("A", draw(st.sampled_from(names))).replace(
            "B", draw(st.sampled_from(names))
        )
        if form in EXPRESSIONS:
            names.append(f"v{number}")
            text = f"v{number} = {text}"
        statements.append(text)
    results = draw(st.lists(st.sampled_from(names), max_size=2))
    return "; ".join([*statements, f"({', '.join([*results, names[-1]])},)"])


DTYPES = st.sampled_from(["int16", "int64", "float32", "float64"])
OVERLAPS = (None, lambda x, y: (x, x), lambda x, y: (x, x.T))


@given(functions(), DTYPES, DTYPES, st.sampled_from(OVERLAPS))
def test_any_function_gives_what_numpy_does(text, first, second, overlap):
    x, y = np.random.default_rng(0).integers(9, size=(2, 4, 4))
    assert_as_numpy(text, x.astype(first), y.astype(second), overlap=overlap)
