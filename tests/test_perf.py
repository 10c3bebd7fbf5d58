"""The benchmark's cases, floors, draws, peers and check."""

import hashlib
from functools import partial

import cupy
import numpy as np
import pytest

from perf import arrays, cases, check_reductions, peers
from perf.draw import FLOOR_RANGE_US, NOMINAL_RATES, draw
from perf.floor import floor_us, written_bytes
from perf.reductions import REDUCTIONS, Reduction, find
from perf.snippets import Snippet

FILES = (*cases.LISTED, cases.LISTED[0].with_name("rule_cases.json"))
LISTED = {case.name: case for case in cases.load(FILES)}


def code_case(code):
    inputs = {"x": {"shape": [6, 10], "dtype": "float32"}}
    return cases.parse({"name": "", "family": "reduce", "inputs": inputs, "code": code})


def test_listed_names_are_distinct():
    assert len(LISTED) == len(cases.load(FILES))


def test_every_listed_reduction_runs():
    reductions = [
        case for case in LISTED.values() if case.family == "reduce" and "code" in case.source
    ]
    assert {"sum_all", "norm_state", "small_std"} <= {case.name for case in reductions}
    assert all(map(cases.can_run, reductions))


@pytest.mark.parametrize(
    ("code", "runs"),
    [
        ("xp.sum(x[:, ::-1].T, axis=-1)", True),
        ("xp.sum(x * x)", False),
        ("xp.sum(-x)", False),
        ("xp.sum(x) > 0", False),
        ("xp.einsum('ii', x)", False),
        ("x.sum()", False),
    ],
)
def test_code_that_cupy_would_serve_is_skipped(code, runs):
    assert cases.can_run(code_case(code)) == runs


def test_code_returns_its_last_statement():
    snippet = Snippet("m = xp.max(x, axis=0); xp.linalg.norm(m - y)", ("x", "y"))
    assert snippet.bind(partial(find, np))(np.array([[4, 1], [2, 5]]), 1) == 5
    assert snippet.bind(partial(find, object())) is None


@pytest.mark.parametrize(
    ("name", "microseconds"),
    [
        ("sum_xyz", 127.6),
        ("sum_coils", 92.0),
        ("mean_rgb", 58.8),
        ("mean_frames", 88.0),
        ("argmin_centres", 138.3),
        ("norm_state", 89.2),
        ("transposed_out", 87.1),
    ],
)
def test_floors(name, microseconds):
    assert floor_us(LISTED[name], NOMINAL_RATES) == pytest.approx(microseconds, rel=0.01)


@pytest.mark.parametrize(
    ("dtype", "args", "itemsize"),
    [
        ("float16", {"reduction": "mean"}, 4),
        ("float16", {"reduction": "mean", "grad_scale": 8.0}, 2),
        ("float16", {"reduction": "sum"}, 2),
        ("bfloat16", {"reduction": "mean"}, 2),
    ],
)
def test_the_floor_counts_a_widened_gradient(dtype, args, itemsize):
    args = args | {"axis": 1, "return_grad": True}
    entry = {"name": "", "op": "cross_entropy", "shape": [6, 10], "dtype": dtype, "args": args}
    assert written_bytes(cases.Case(entry)) == 4 + 60 * itemsize


@pytest.mark.parametrize(
    ("family", "digest"),
    [
        ("softmax", "abca0b3b1e2a"),
        ("copy", "15ac12d0ad70"),
        ("one_hot", "da8472165704"),
        ("fused", "b5c6433c98ef"),
    ],
)
def test_a_seed_keeps_its_cases(family, digest):
    assert hashlib.sha256(repr(draw(family, 1)).encode()).hexdigest().startswith(digest)


def test_drawn_reductions_repeat_and_cover_the_library():
    drawn = draw("reduce", 1, 400)
    assert repr(drawn[:20]) == repr(draw("reduce", 1, 20)) != repr(draw("reduce", 2, 20))
    assert {case.op for case in drawn} == set(REDUCTIONS)
    assert len({case.input.dtype for case in drawn}) == 15
    assert {type(case.options["axis"]) for case in drawn} == {int, tuple, type(None)}
    low, high = FLOOR_RANGE_US
    assert all(low <= floor_us(case, NOMINAL_RATES) <= high for case in drawn)


def shrunken(case):
    inputs = {
        name: entry | {"shape": [min(extent, 5) for extent in entry["shape"]]}
        for name, entry in case.source["inputs"].items()
    }
    return cases.parse(case.source | {"inputs": inputs})


def small_case(op, dtype="float32", axis=1, shape=(4, 5, 3), **stored):
    entry = {"name": op, "op": op, "shape": shape, "dtype": dtype, "args": {"axis": axis}}
    return cases.Case(entry | {"nan": 0.3 * op.startswith("nan")} | stored)


def host_input(operand):
    random = np.random.default_rng(0)
    if operand.dtype.kind in "biu":
        return random.integers(0, 3, operand.shape).astype(operand.dtype)
    x = random.normal(0.5, 1, operand.shape)
    x[random.random(x.shape) < operand.nan] = np.nan
    return (x * (1 + 2j) if operand.dtype.kind == "c" else x).astype(operand.dtype)


@pytest.fixture(params=["torch", "jax"])
def library(request):
    """A peer, and what makes its arrays."""
    module = pytest.importorskip(request.param)
    if request.param == "torch":
        yield peers.load("torch"), module.from_numpy
        return
    before = module.config.jax_enable_x64
    peer = peers.load("jax")  # The first import sets this flag, which other tests must not see.
    module.config.update("jax_enable_x64", before)
    with module.enable_x64(True):
        yield peer, module.numpy.asarray


def test_peers_agree_with_numpy(library):
    peer, convert = library
    listed = [
        shrunken(case)
        for case in LISTED.values()
        if case.family == "reduce" and "code" in case.source
    ]
    for case in (*listed, *map(small_case, REDUCTIONS)):
        function, x = peer.function(case), host_input(case.input)
        if function is None:
            assert case not in listed
            continue
        expected = np.asarray(case.snippet.bind(partial(find, np))(x))
        actual = np.asarray(function(convert(x)))
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), case
        relative = 5e-3 if x.dtype == "float16" else 1e-5
        np.testing.assert_allclose(actual, expected, relative, err_msg=case.name)


def test_peers_write_into_a_transposed_destination(library):
    peer, convert = library
    source = LISTED["transposed_out"].source
    out = source["operands"]["out"] | {"shape": [5, 3]}
    case = cases.Case(source | {"shape": [3, 5], "operands": {"out": out}})
    x = host_input(case.input)
    actual = peer.function(case)(convert(x), convert(np.zeros((5, 3), "float32")))
    np.testing.assert_allclose(np.asarray(actual).T, np.exp(x) / np.exp(x).sum(1)[:, None], 1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["int16", "float16", "complex64"])
@pytest.mark.parametrize("op", REDUCTIONS)
def test_the_check_passes_numpy_and_fails_a_shuffled_result(op, dtype):
    case = small_case(op, dtype, 0, (40, 50), offset=3, index=[[None, None, -2]])
    x = case.input.view(arrays.make(case).input)
    reduction, host = Reduction.of(op, x, axis=0), x.get()
    wide = host if dtype == "int16" or op == "ptp" else host.astype(np.promote_types(dtype, "f8"))
    right = find(np, op)(wide, axis=0).astype(reduction.result_dtype())
    assert check_reductions.count_wrong(reduction, x, cupy.asarray(right)) == 0
    assert check_reductions.count_wrong(reduction, x, cupy.asarray(np.roll(right, 1))) > 0
