"""Dask arrays stay lazy, and equal the single-array result for any chunking."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cupyops
from cupyops.ops.reducing import DEFINITIONS
from cupyops.testing import assert_matches, strategies

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

WORKER_BYTES = 600 * 10**6  # a worker that has imported CuPy starts at nearly half of this
FLOATS = ["float16", "float32", "float64"]

# Building and running a graph takes far longer than a kernel's example.
few = settings(max_examples=50)
on_each_chunk_kind = pytest.mark.parametrize(
    "kind", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)]
)


def shapes(min_rank=0):
    return st.lists(st.sampled_from([5, 8, 3, 1, 7, 2, 4, 6, 0]), min_size=min_rank, max_size=3)


@st.composite
def chunkings(draw, shape):
    """Uneven chunks, empty ones among them."""
    cuts = [sorted(draw(st.lists(st.integers(0, extent), max_size=2))) for extent in shape]
    bounds = [[0, *inner, extent] for inner, extent in zip(cuts, shape, strict=True)]
    return tuple(tuple(high - low for low, high in itertools.pairwise(each)) for each in bounds)


@st.composite
def broadcast_shapes(draw, shape):
    trailing = shape[draw(st.integers(0, len(shape))) :]
    return tuple(draw(st.sampled_from([extent, 1])) for extent in trailing)


def check(data, kind, op, x, *args, **kwargs):
    """Run `op` with each array in chunks of its own, and compare with the reference."""
    library = pytest.importorskip(kind)

    def chunked(value):
        if not isinstance(value, np.ndarray):
            return value
        chunks = data.draw(chunkings(value.shape))
        return da.from_array(library.asarray(value), chunks, asarray=False, name=False)

    with dask.config.set(scheduler=refuse_to_compute):
        lazy = op(chunked(x), *args, **{name: chunked(value) for name, value in kwargs.items()})
    results = []
    for part in lazy if isinstance(lazy, tuple) else [lazy]:
        part = part.persist(scheduler="synchronous")
        for index in np.ndindex(part.numblocks) if hasattr(part, "blocks") else ():
            block = part.blocks[index] if index else part
            chunk = block.compute(scheduler="synchronous")
            assert (chunk.shape, chunk.dtype) == (block.shape, block.dtype)
        result = part.compute(scheduler="synchronous")
        results.append(result.get() if kind == "cupy" else result)
    assert_matches(op, tuple(results), x, *args, **kwargs)


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("the call was not lazy")


def draw_values(data, shape, dtype="int16"):
    return np.asarray(data.draw(strategies.generators()).integers(-99, 99, shape)).astype(dtype)


def draw_softmax_arguments(data):
    shape = tuple(data.draw(shapes()))
    x = data.draw(strategies.logits(shape, data.draw(st.sampled_from([*FLOATS, "int32"]))))
    axes = (
        st.sets(st.sampled_from(range(len(shape))), min_size=1).map(tuple) if shape else st.none()
    )
    options = {"axis": data.draw(axes | st.none())}
    extras = data.draw(st.sets(st.sampled_from(["scale", "bias", "where", "dtype"])))
    if "scale" in extras:
        options["scale"] = data.draw(st.sampled_from([0.3, -2]))
    if "bias" in extras:
        options["bias"] = draw_values(data, data.draw(broadcast_shapes(shape)), "float32")
    if "where" in extras:
        options["where"] = np.asarray(draw_values(data, data.draw(broadcast_shapes(shape))) > -30)
    if "dtype" in extras:
        options["dtype"] = data.draw(st.sampled_from(FLOATS))
    return x, options


@on_each_chunk_kind
@pytest.mark.parametrize("op", [cupyops.softmax, cupyops.log_softmax])
@few
@given(data=st.data())
def test_softmax(kind, op, data):
    x, options = draw_softmax_arguments(data)
    check(data, kind, op, x, **options)


@on_each_chunk_kind
@few
@given(data=st.data(), keepdims=st.booleans(), return_sign=st.booleans(), weighted=st.booleans())
def test_logsumexp(kind, data, keepdims, return_sign, weighted):
    a, options = draw_softmax_arguments(data)
    if weighted:
        options["b"] = draw_values(data, data.draw(broadcast_shapes(a.shape)), a.dtype)
    check(data, kind, cupyops.logsumexp, a, keepdims=keepdims, return_sign=return_sign, **options)


@pytest.mark.parametrize("op", [cupyops.softmax, cupyops.log_softmax, cupyops.logsumexp])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "row",
    [
        [1e30, 1e30, 1e30],
        [-np.inf, -np.inf, -1e9, -1e9, -1e9],
        [-np.inf, -np.inf, -np.inf],
        [0, -60, -60, -60],
        [1, 2, np.inf],
        [1, 2, np.nan],
    ],
)
def test_hard_rows_merge_across_chunks(op, dtype, row):
    x = np.array(row, dtype)
    assert_matches(op, op(da.from_array(x, chunks=2)).compute(), x)


@pytest.mark.parametrize("op", [cupyops.softmax, cupyops.logsumexp])
@pytest.mark.parametrize("chunks", [(4096, 4096), (1, 2**24)])
def test_a_split_axis_is_never_gathered(op, chunks):
    x = da.zeros((16 * chunks[0], 2 * chunks[1]), chunks=chunks)
    layers = op(x, axis=0).dask.layers.values()
    annotated = [layer.collection_annotations for layer in layers if layer.collection_annotations]
    assert max(np.prod(each["chunksize"]) for each in annotated) <= 2 * np.prod(chunks)


@pytest.mark.parametrize("op", [cupyops.softmax, cupyops.log_softmax, cupyops.logsumexp])
@pytest.mark.parametrize("axis", [0, 1, (0, 2)])
def test_statistics_too_large_for_one_chunk_are_merged_in_pieces(op, axis, monkeypatch):
    monkeypatch.setattr("cupyops.arrays.dask_arrays._STATISTICS_CHUNK_BYTES", 256)
    x = np.random.default_rng(0).standard_normal((7, 23, 19))
    assert_matches(op, op(da.from_array(x, chunks=(2, 12, 10)), axis).compute(), x, axis)


@on_each_chunk_kind
@few
@given(data=st.data(), shape=shapes(), invalid=st.sampled_from(["off", "wrap"]))
def test_one_hot(kind, data, shape, invalid):
    axis = data.draw(st.integers(-len(shape) - 1, len(shape)))
    indices = np.asarray(draw_values(data, shape) // 15)
    check(data, kind, cupyops.one_hot, indices, 5, axis=axis, dtype="int8", invalid=invalid)


@on_each_chunk_kind
@pytest.mark.parametrize(
    "op",
    [
        cupyops.depth_to_space,
        cupyops.space_to_depth,
        cupyops.pixel_shuffle,
        cupyops.pixel_unshuffle,
    ],
)
@given(data=st.data(), block=st.integers(1, 3), mode=st.sampled_from(["DCR", "crd"]))
def test_shuffles(kind, op, data, block, mode):
    pixels = op in (cupyops.pixel_shuffle, cupyops.pixel_unshuffle)
    format = data.draw(st.sampled_from(["fyx", "bfyx"] if pixels else ["yxf", "bfx", "fzyx"]))
    if op in (cupyops.depth_to_space, cupyops.pixel_shuffle):
        units = {"f": block ** sum(letter in "zyx" for letter in format)}
    else:
        units = dict.fromkeys("zyx", block)
    shape = [data.draw(st.integers(1, 3)) * units.get(letter, 1) for letter in format]
    options = {} if pixels else {"format": format, "mode": mode}
    check(data, kind, op, draw_values(data, shape), block, **options)


@on_each_chunk_kind
@few
@given(data=st.data(), shape=shapes(min_rank=1))
def test_strided_slice(kind, data, shape):
    def entries(values):
        return data.draw(st.lists(values, min_size=len(shape), max_size=len(shape)))

    begin, end = entries(st.integers(-10, 10)), entries(st.integers(-10, 10))
    strides = entries(st.sampled_from([1, -1, 2, -3]))
    names = ["begin_mask", "end_mask", "new_axis_mask", "shrink_axis_mask"]
    masks = {name: entries(st.sampled_from([0, 0, 1])) for name in names}
    masks["ellipsis_mask"] = data.draw(st.sampled_from([0, 0, 1]))
    x = draw_values(data, shape)
    try:
        cupyops.reference.strided_slice(x, begin, end, strides, **masks)
    except IndexError:
        with pytest.raises(IndexError):
            cupyops.strided_slice(da.from_array(x), begin, end, strides, **masks)
    else:
        check(data, kind, cupyops.strided_slice, x, begin, end, strides, **masks)


@on_each_chunk_kind
@given(data=st.data(), shape=shapes(min_rank=3), target=st.permutations("CHW"))
def test_reorder(kind, data, shape, target):
    check(data, kind, cupyops.reorder, draw_values(data, shape), "HWC", "".join(target))


@on_each_chunk_kind
@given(data=st.data(), shape=shapes(), dtype=st.sampled_from(["uint8", "float16"]))
def test_convert(kind, data, shape, dtype):
    scale, offset = (draw_values(data, data.draw(broadcast_shapes(shape))) for _ in range(2))
    check(data, kind, cupyops.convert, draw_values(data, shape), dtype, scale=scale, offset=offset)


@on_each_chunk_kind
@pytest.mark.parametrize("op", DEFINITIONS, ids=lambda op: op.__name__)
@pytest.mark.parametrize("dtype", ["float16", "float32", "int16"])
def test_reductions(kind, op, dtype):
    x = np.random.default_rng(0).uniform(1, 3, (6, 7)).astype(dtype)
    lazy = da.from_array(pytest.importorskip(kind).asarray(x), (4, 3), asarray=False)
    for options in {"axis": 0}, {"axis": 1, "keepdims": True}:
        result = op(lazy, **options).compute(scheduler="sync")
        assert_matches(op, result.get() if kind == "cupy" else result, x, **options)


@on_each_chunk_kind
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("op", DEFINITIONS, ids=lambda op: op.__name__)
@given(
    data=st.data(),
    shape=shapes(1).filter(all),
    dtype=st.sampled_from([*FLOATS, "int16", "complex64"]),
)
def test_reductions_in_any_chunks(kind, op, data, shape, dtype):
    random = data.draw(strategies.generators())
    real, imaginary = random.uniform(-1.5, 1.5, (2, *shape))
    x = (real + 1j * imaginary if dtype == "complex64" else real).astype(dtype)
    if x.dtype.kind == "f" and "arg" not in op.__name__ and data.draw(st.booleans()):
        x[random.random(shape) < 0.4] = np.nan
    axis = data.draw(st.sampled_from([None, *range(len(shape))]))
    check(data, kind, op, x, axis=axis, keepdims=data.draw(st.booleans()))


def test_of_equal_items_in_several_chunks_the_first_is_found():
    x = np.zeros((4, 4))
    x[0, 3] = x[1, 0] = 1
    assert cupyops.argmax(da.from_array(x, 2)).compute() == 3


@pytest.mark.parametrize("order", [None, 0, 1, 3, -1, np.inf, -np.inf])
def test_a_norm_of_split_lines_does_not_overflow(order):
    x = np.arange(1.0, 8.0) * (1e200 if order is None else 1)
    lazy = cupyops.linalg.norm(da.from_array(x, 3), order)
    assert_matches(cupyops.linalg.norm, lazy.compute(), x, order)


@pytest.mark.parametrize("op", [cupyops.sum, cupyops.mean, cupyops.std, cupyops.max])
def test_many_chunks_are_joined_a_few_at_a_time(op):
    x = np.random.default_rng(0).normal(5, 1, (70, 3))
    lazy = op(da.from_array(x, (1, 3)), axis=0)
    assert_matches(op, lazy.compute(), x, axis=0)
    graph = lazy.__dask_graph__()
    assert max(map(len, dask.core.get_deps(dict(graph))[0].values())) <= 33


def test_with_query_planning():
    """Dask reads the setting once, so the other tests run again in a process of their own."""
    names = "softmax", "logsumexp", "one_hot", "shuffles", "slice", "reorder", "convert"
    chosen = f"few or (numpy and not cluster and ({' or '.join(names)}))"
    command = [sys.executable, "-m", "pytest", "-xq", __file__, "-k", chosen]
    settings = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    process = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout[-3000:]


def test_plain_operands_and_letters_mix_with_lazy_ones():
    x = np.random.default_rng(0).standard_normal((6, 5, 40))
    options = {"axis": "CW", "format": "CHW", "bias": x[0, 0], "where": [[True]] * 4 + [[False]]}
    lazy = cupyops.softmax(da.from_array(x, chunks=4), **options)
    assert_matches(cupyops.softmax, lazy.compute(), x, **options)
    lazy = cupyops.logsumexp(x[0], 0, b=da.from_array(x**2, chunks=4))
    assert_matches(cupyops.logsumexp, lazy.compute(), x[0], 0, b=x**2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: cupyops.softmax_argmax(x, 1), TypeError, "softmax_argmax.*map_blocks"),
        (lambda x: cupyops.softmax_backward(x, x, 1), TypeError, "not supported"),
        (lambda x: cupyops.log_softmax_backward(x, x, 1), TypeError, "not supported"),
        (lambda x: cupyops.cross_entropy(x, [0, 1, 2, 3]), TypeError, "not supported"),
        (lambda x: cupyops.ascontiguousarray(x), TypeError, "not supported"),
        (lambda x: cupyops.copyto(np.ones((4, 6)), x), TypeError, "not supported"),
        (lambda x: cupyops.softmax(x, out=np.ones((4, 6))), TypeError, "out="),
        (lambda x: cupyops.sum(x, where=x > 0), TypeError, "sum: .* take no where"),
        (lambda x: cupyops.softmax(x, 2), np.exceptions.AxisError, "softmax"),
        (lambda x: cupyops.softmax(x, bias=x[:3]), ValueError, "bias"),
        (lambda x: cupyops.softmax(x[x > 0]), ValueError, "compute_chunk_sizes"),
    ],
)
def test_bad_calls_are_refused_at_once(call, error, words):
    with dask.config.set(scheduler=refuse_to_compute), pytest.raises(error, match=words):
        call(da.ones((4, 6), chunks=2))


@pytest.mark.gpu
def test_only_a_few_host_values_mix_with_cupy_chunks():
    import cupy

    x = da.from_array(cupy.zeros((40, 3), "float32"), chunks=2, asarray=False)
    result = cupyops.softmax(x, 1, bias=np.log([1, 2, 5])).compute()
    np.testing.assert_allclose(result.get(), [[1 / 8, 2 / 8, 5 / 8]] * 40, rtol=2e-5)
    with pytest.raises(TypeError, match=r"bias.*host"):
        cupyops.softmax(x, 1, bias=np.zeros((40, 3)))


@pytest.mark.gpu
def test_an_empty_array_beside_a_chunked_operand_keeps_its_cupy_chunks():
    cupy = pytest.importorskip("cupy")
    x = da.from_array(cupy.zeros((0, 5), "float32"), -1, asarray=False)
    bias = da.from_array(cupy.zeros(5, "float32"), 2, asarray=False)
    assert isinstance(cupyops.softmax(x, 1, bias=bias).compute(), cupy.ndarray)


def local_cluster(**options):
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        **options,
    )


@on_each_chunk_kind
def test_on_a_cluster(kind, tmp_path):
    x = np.random.default_rng(0).standard_normal((12, 20, 30), dtype=np.float32)
    lazy = da.from_array(x, chunks=(5, 7, 16)).map_blocks(pytest.importorskip(kind).asarray)
    calls = [
        (cupyops.softmax, (0, 2)),
        (cupyops.logsumexp, 1),
        (cupyops.pixel_shuffle, 2),
        (cupyops.convert, "int8"),
    ]
    with local_cluster(local_directory=tmp_path) as cluster, cluster.get_client():
        results = dask.compute(*(op(lazy, argument) for op, argument in calls))
    for (op, argument), result in zip(calls, results, strict=True):
        assert_matches(op, result.get() if kind == "cupy" else result, x, argument)


def test_an_array_larger_than_the_workers_memory(tmp_path):
    x = da.random.default_rng(0).random((160, 1_000_000), chunks=(4, 250_000))
    assert x.nbytes > 2 * WORKER_BYTES
    with local_cluster(memory_limit=WORKER_BYTES, local_directory=tmp_path) as cluster:
        probabilities = cupyops.softmax(x, axis=1)
        with cluster.get_client():
            sums, row, expected = dask.compute(probabilities.sum(axis=1), probabilities[50], x[50])
    np.testing.assert_allclose(sums, 1, rtol=1e-12)
    assert_matches(cupyops.softmax, row, expected)
