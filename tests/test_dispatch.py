"""Which kernel is picked, and what every plan must respect. Most of it needs no memory."""

import itertools
from math import prod

import ml_dtypes
import numpy as np
import pytest

import cupyops as ops
from cupyops import Spec
from cupyops.core.layout import dense_strides
from cupyops.core.operation import OPERATIONS
from cupyops.engines import table
from cupyops.runtime import source
from cupyops.testing import assert_parity
from tests import planning
from tests.catalogue import CASES, TINY_GPU
from tests.huge_cases import BATCHED, THRESHOLDS
from tests.planning import assert_launchable, program, setting

FLOATS = ["float16", ml_dtypes.bfloat16, "float32", "float64"]
INTEGERS = [f"{sign}int{size}" for sign in ("", "u") for size in (8, 16, 32, 64)]
FORMATS = ["bfyx", "byxf", "yxfb"]
ROWS, COLUMNS, SPLIT = "reduce_rows", "reduce_columns", "reduce_split"
on_each_gpu = pytest.mark.parametrize("limits", planning.GPUS.values(), ids=map(str, planning.GPUS))


def image(format, dtype):
    extents = {"b": 8, "f": 20, "y": 30, "x": 28}
    return Spec([extents[letter] for letter in format], dtype)


def picked(op, *args, **kwargs):
    return program(op, *args, **kwargs).main.kernel


@pytest.mark.parametrize("kernel", table.PLANNERS)
def test_a_kernel_can_be_forced_where_the_table_would_not_pick_it(kernel):
    x = np.random.default_rng(0).integers(7, size=(37, 24)).astype("int32")
    op, *args = {
        "reduce": (ops.softmax, x, int(kernel != COLUMNS)),
        "copy": (ops.reorder, x, "HW", "WH"),
        "one": (ops.one_hot, x, 7),
        "gather": (ops.pad, x, 2),
        "join": (ops.concatenate, (x, x), 1),
        "scan": (ops.cumsum, x, 0),
        "order": (ops.top_k, x[:5], 3),
    }[kernel.partition("_")[0]]
    assert ops.configure(op, *args, kernel=kernel).kernel == kernel
    assert_parity(op, *args, kernel=kernel)


def test_the_table_names_every_planner():
    assert {row.kernel for row in ops.kernels()} == set(table.PLANNERS)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("bfyx", {"x": ROWS, "y": COLUMNS, "f": COLUMNS, "fyx": ROWS}),
        ("byxf", {"x": COLUMNS, "y": COLUMNS, "f": ROWS, "fyx": ROWS}),
        ("yxfb", {"x": COLUMNS, "y": COLUMNS, "f": COLUMNS, "fyx": COLUMNS}),
    ],
)
def test_kernel_for_softmax(format, expected, dtype):
    x = Spec([{"b": 8, "f": 5, "y": 12, "x": 14}[letter] for letter in format], dtype)
    assert {mode: picked(ops.softmax, x, mode, format=format) for mode in expected} == expected


def test_a_long_line_goes_to_a_cluster_and_else_is_split():
    x = Spec((512, 131072), "float16")
    assert setting(program(ops.softmax, x, -1).launches[0], "CLUSTER") > 1
    assert picked(ops.softmax, x, -1, limits=planning.GPUS[75]) == SPLIT
    assert picked(ops.softmax, x) == SPLIT


def test_short_rows_of_whole_sectors_that_are_only_read_are_not_staged():
    x = Spec((100_000, 24), "float32")
    assert picked(ops.logsumexp, x, -1) == "reduce_strided"
    assert picked(ops.softmax, x, -1) == ROWS


def test_the_strides_pick_the_kernel_and_not_the_axis_number():
    channels_last = Spec(
        (8, 20, 30, 36), "float32", dense_strides((8, 20, 30, 36), 4, [1, 3, 2, 0])
    )
    assert picked(ops.softmax, channels_last, "f", format="bfyx") == ROWS
    assert picked(ops.softmax, Spec((50, 60), "float32", (480, 8)), 1) == ROWS
    assert picked(ops.softmax, Spec((50, 60), "float32", (960, 16)), 1) == "reduce_strided"


@pytest.mark.parametrize("dtype", [bool, *INTEGERS, *FLOATS, "complex64", "complex128"])
def test_kernel_for_one_hot(dtype):
    for index_dtype in INTEGERS:
        labels = Spec((8, 30, 36), index_dtype)
        transposed = Spec(
            (300, 400), index_dtype, dense_strides((300, 400), labels.strides[-1], [0, 1])
        )
        for axis in range(4):
            assert picked(ops.one_hot, labels, 21, axis=axis, dtype=dtype) == "one_hot_tiled"
        assert picked(ops.one_hot, transposed, 2, dtype=dtype) == "one_hot_shallow"
        assert picked(ops.one_hot, transposed, 200, dtype=dtype) == "one_hot_tiled"
    gapped = Spec((9, 5), dtype, [n * np.dtype(dtype).itemsize for n in (10, 2)])
    assert picked(ops.one_hot, Spec(9, "int32"), 5, dtype=dtype, out=gapped) == "one_hot_direct"


@pytest.mark.parametrize("op", [ops.depth_to_space, ops.space_to_depth])
@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", ["uint8", *FLOATS])
def test_kernel_for_shuffles(op, mode, format, dtype):
    x = image(format, dtype)
    # Where both sides keep long runs together, they need no detour through shared memory.
    channels = 20 if op is ops.space_to_depth else 5
    items = {("byxf", "DCR"): 2 * channels, ("yxfb", "DCR"): 16 * channels, ("yxfb", "CRD"): 8}
    run_bytes = items.get((format, mode), 1) * x.dtype.itemsize
    expected = "copy_vectors" if run_bytes >= 128 else "copy_tiled"
    assert picked(op, x, 2, format, mode=mode) == expected


@pytest.mark.parametrize(
    ("dtype", "begin", "end", "strides", "expected"),
    [
        ("uint8", [1, 0], [99, 1024], [1, 1], "copy_vectors"),
        ("uint8", [1, 16], [99, 1008], [2, 1], "copy_vectors"),
        ("uint8", [1, 1], [99, 1000], [1, 1], "copy_tiled"),
        ("float16", [0, -1], [100, None], [1, -1], "copy_tiled"),
        ("float16", [0, 0], [100, 1024], [1, 2], "copy_tiled"),
        ("float32", [1, 1], [99, 1000], [1, 1], "copy_vectors"),
        ("float32", [0, 0], [100, 1024], [1, 100], "copy_vectors"),
    ],
)
def test_kernel_for_strided_slice(dtype, begin, end, strides, expected):
    assert picked(ops.strided_slice, Spec((100, 1024), dtype), begin, end, strides) == expected


def test_the_catalogue_leaves_nothing_out():
    programs = [case.program() for case in CASES.values()]
    launches = [launch for planned in programs for launch in planning.launches(planned)]

    def seen(*names):
        return {tuple(setting(launch, name) for name in names) for launch in launches}

    assert {case.op for case in CASES.values()} == set(OPERATIONS)
    assert {planned.main.kernel for planned in programs} == set(table.PLANNERS)
    formulas = filter(None, (launch.variant.formula for launch in launches))
    reducers = {each.reducer.source for formula in formulas for each in formula.reducings}
    headers = {path.name for path in source.FOLDER.glob("reduce/reducers/*")}
    assert reducers == headers - {"exponentials.cuh"}
    assert seen("PHASE") >= {(phase,) for phase in range(4)}
    assert seen("GAPS") >= {(0,), (1,), (2,)}
    switches = "STREAMS", "OTHERS_VARY", "FOLDED", "WHOLE_FOLDS_AHEAD"
    for switch in *switches, "INTERLEAVES", "PREFETCHES", "WHOLE_CACHE_LINES":
        assert seen(switch) >= {(False,), (True,)}, switch
    assert {rows for rows, serial in seen("ROWS", "SERIAL") if serial} == {False, True}
    assert (16,) in seen("CLUSTER")
    assert {rows for rows, size in seen("ROWS", "CLUSTER") if size and size > 1} == {False, True}
    _, column_step, column_size, *_ = CASES["overlapping columns"].program().launches[0].geometry
    assert column_step < column_size
    assert any(planned.scratch_bytes for planned in programs)


@pytest.mark.parametrize("name", CASES)
def test_the_catalogue_is_right(name):
    CASES[name].assert_parity()


def test_rows_stream_through_a_tiny_gpu():
    case = CASES["split rows"]
    assert setting(case.program(TINY_GPU).launches[0], "STREAMS")
    case.assert_parity(TINY_GPU)


@on_each_gpu
@pytest.mark.parametrize("items", THRESHOLDS.values(), ids=THRESHOLDS)
def test_huge_batches_fit_the_launch_limits(items, limits):
    gapped, source = Spec(items + 1001, "uint8", (2,)), Spec(items + 1001, "uint8")
    scattering = program(ops.copyto, gapped, source, limits=limits)
    assert_launchable(scattering)
    transposed = Spec((items // 500 + 2, 500), "float16", (2, items // 500 * 2 + 4))
    transposing = program(
        ops.softmax, Spec(transposed.shape, "float16"), 1, out=transposed, limits=limits
    )
    assert_launchable(transposing)
    sorting = program(ops.sort, source, limits=limits)
    assert_launchable(sorting)
    kernels = {case.kernel for case in BATCHED.values()} | {
        sorting.main.kernel,
        scattering.main.kernel,
        transposing.main.kernel,
    }
    assert kernels == set(table.PLANNERS)
    for case in BATCHED.values():
        x = case.input(Spec(case.shape(items), case.dtype))
        if limits.largest_cluster > 1:
            assert_launchable(program(case.op, x, kernel=case.kernel, limits=limits, **case.kwargs))
        assert_launchable(program(case.op, x, limits=limits, **case.kwargs))


@on_each_gpu
@pytest.mark.parametrize("shape", [(2_200_000, 1000), (132_000, 32_768)])
def test_huge_softmax_covers_its_input(shape, limits):
    planned = program(ops.softmax, Spec(shape, "float16"), -1, limits=limits)
    assert_launchable(planned)
    launch = planned.launches[-1]
    assert launch.blocks * launch.shared_bytes >= 2 * prod(shape)


@pytest.mark.parametrize(
    ("length", "index"), [(2**31 - 1, "uint32"), (2**31, "uint64"), (2**32 + 1, "uint64")]
)
@pytest.mark.parametrize(
    ("kernel", "op", "arguments"),
    [
        (ROWS, ops.logsumexp, lambda n: (Spec((n, 3), "float16"), 1)),
        (COLUMNS, ops.logsumexp, lambda n: (Spec((3, n), "float16"), 0)),
        (SPLIT, ops.softmax_argmax, lambda n: (Spec(n, "float16"), 0)),
        ("reduce_strided", ops.softmax, lambda n: (Spec(n, "float16", [4]),)),
        ("copy_vectors", ops.convert, lambda n: (Spec(n, "float32"), "uint8")),
        ("copy_tiled", ops.ascontiguousarray, lambda n: (Spec(n, "uint8", [-1]),)),
        ("copy_elements", ops.ascontiguousarray, lambda n: (Spec(n, "uint8", [-1]),)),
        ("one_hot_tiled", ops.one_hot, lambda n: (Spec(n, "uint8"), 2)),
        ("one_hot_tiled", ops.one_hot, lambda n: (Spec(1, "int64"), n)),
        ("one_hot_direct", ops.one_hot, lambda n: (Spec(1, "int64"), n)),
    ],
)
def test_indices_widen_where_division_needs_their_top_bit(kernel, op, arguments, length, index):
    planned = program(op, *arguments(length), kernel=kernel)
    assert_launchable(planned)
    assert {setting(launch, "Index") for launch in planned.launches} == {np.dtype(index)}


@pytest.mark.parametrize(("stride", "offset"), [(2**29 - 8, "int32"), (2**29, "int64")])
@pytest.mark.parametrize("call", [(ops.ascontiguousarray,), (ops.softmax,), (ops.one_hot, 2)])
def test_a_few_items_far_apart_get_wide_offsets(call, stride, offset):
    op, *options = call
    planned = program(op, Spec(5, "uint8", [stride]), *options)
    assert setting(planned.launches[0], "Offset") == offset


def test_a_slice_of_a_huge_array_gets_wide_offsets():
    planned = program(ops.strided_slice, Spec(2**32 + 1, "uint8"), [0], [None], [2**30])
    assert setting(planned.launches[0], "Offset") == "int64"


def _crop(dtype):
    x = Spec((8, 3, 1080, 1920), dtype)
    return lambda n: program(ops.strided_slice, x, [0, 0, 5, 7], [8, 3, 5 + n // 2 + 1, 7 + n])


LENGTHS = {
    "consecutive": range(1, 1001),
    "spread": np.unique(np.geomspace(100, 250_000, 1000).astype(int)).tolist(),
    "from two up": np.unique(np.geomspace(2, 2**17, 1500).astype(int)).tolist(),
}
GROWING = {
    "rows": lambda n: program(ops.softmax, Spec((4096, n), "float16"), -1),
    "some rows": lambda n: program(ops.softmax, Spec((128, n), "float32"), -1),
    "few rows": lambda n: program(ops.softmax, Spec((8, n), "float32"), -1),
    "height": lambda n: program(ops.softmax, Spec((8, n, 1000), "float32"), 1),
    "width": lambda n: program(ops.softmax, Spec((8, 21, n), "float32"), 1),
    "classes": lambda n: program(ops.one_hot, Spec(4096, "int64"), n),
    "planes": lambda n: program(ops.one_hot, Spec((8, n), "uint8"), 21, axis=1),
    "transpose": lambda n: program(ops.reorder, Spec((n, 1001), "float16"), "HW", "WH"),
    "shuffle": lambda n: program(ops.pixel_shuffle, Spec((12, 50, n), "float16"), 2),
}


def count_compiles(plan, sizes):
    return len({launch.variant for size in sizes for launch in plan(size).launches})


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("name", GROWING)
def test_a_thousand_lengths_need_few_compiles(name, lengths):
    assert count_compiles(GROWING[name], LENGTHS[lengths]) <= 30


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_a_thousand_crops_need_few_compiles(dtype):
    assert count_compiles(_crop(dtype), LENGTHS["consecutive"]) <= 30


def random_large_spec(random):
    rank = random.integers(1, 5)
    shares = random.dirichlet([0.7] * rank)
    shape = [max(2, round(2**bits)) for bits in shares * random.uniform(20, 33)]
    dtype = np.dtype(FLOATS[random.integers(4)])
    step = 2 if random.random() < 0.2 else 1
    return Spec(shape, dtype, dense_strides(shape, step * dtype.itemsize, random.permutation(rank)))


def _loss_call(reduction):
    def arguments(x, axis):
        labels = Spec(np.delete(x.shape, axis), "int64")
        return (x, labels), {"axis": axis, "reduction": reduction, "return_grad": True}

    return ops.cross_entropy, arguments


SCRATCH_USERS = {
    "softmax": (ops.softmax, lambda x, axis: ((x, axis), {})),
    "log_softmax": (ops.log_softmax, lambda x, axis: ((x, axis), {})),
    "logsumexp": (ops.logsumexp, lambda x, axis: ((x, tuple(range(axis % 2, axis + 1, 2))), {})),
    "softmax_argmax": (ops.softmax_argmax, lambda x, axis: ((x, axis), {})),
    "softmax_backward": (ops.softmax_backward, lambda x, axis: ((x, x, axis), {})),
    "mean loss": _loss_call("mean"),
    "each loss": _loss_call("none"),
}


@on_each_gpu
@pytest.mark.parametrize("name", SCRATCH_USERS)
def test_scratch_stays_within_a_hundredth_of_the_input(name, limits):
    op, arguments = SCRATCH_USERS[name]
    random = np.random.default_rng(limits.compute_capability)
    for _ in range(400):
        x = random_large_spec(random)
        args, kwargs = arguments(x, int(random.integers(len(x.shape))))
        planned = program(op, *args, limits=limits, **kwargs)
        assert_launchable(planned)
        inputs = sum(prod(a.shape) * a.dtype.itemsize for a in args if isinstance(a, Spec))
        assert planned.scratch_bytes <= inputs // 100 + 2**20, (args, kwargs)


@pytest.mark.parametrize("name", SCRATCH_USERS)
@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_scratch_stays_small_where_narrow_columns_begin_to_need_parts(name, dtype):
    op, arguments = SCRATCH_USERS[name]
    for length, inner in itertools.product([600, 1100, 2100, 4200, 8300], [1, 40, 128, 1000]):
        x = Spec((2**30 // (length * inner), length, inner), dtype)
        args, kwargs = arguments(x, 1)
        inputs = sum(prod(a.shape) * a.dtype.itemsize for a in args if isinstance(a, Spec))
        assert program(op, *args, **kwargs).scratch_bytes <= inputs // 100 + 2**20, x
