"""Input as people give it is taken, and input that would go wrong silently is refused."""

import gc
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import cupy
import ml_dtypes
import numpy as np
import pytest

import cupyops as ops
from cupyops.testing import assert_matches, assert_parity, upload
from tests import emulator, support

ROOT = Path(__file__).parents[1]
X = np.random.default_rng(0).standard_normal((3, 5), "float32")
MASKED = np.ma.array(np.ones(5), mask=[0, 1, 0, 0, 0])
on_both_sides = pytest.mark.parametrize("place", [np.array, cupy.asarray], ids=["numpy", "cupy"])


@on_both_sides
def test_a_dtype_class(place):
    assert ops.convert(place(X), np.dtypes.Int32DType).dtype == "int32"
    assert ops.Spec(3, np.dtypes.Int32DType).dtype == "int32"


@on_both_sides
@pytest.mark.parametrize("one", [np.array([1]), [1], [[1]]])
def test_a_single_value_may_have_axes(place, one):
    target = place(X)
    ops.copyto(target, one)
    assert target.tolist() == [[1] * 5] * 3
    assert ops.softmax(place(X), where=np.array(one, bool)).shape == X.shape
    assert ops.logsumexp(place(X), b=np.float64(one)).dtype == "float64"


@pytest.mark.usefixtures("either_kernels")
def test_the_field_of_a_packed_record():
    records = np.zeros((7, 9), "u1,f4,i2")
    records["f1"], records["f2"] = X.ravel()[:9], np.arange(9)
    assert_parity(ops.ascontiguousarray, records["f1"], "float64")
    assert_parity(ops.copyto, records["f1"], np.arange(9.0))
    assert_parity(ops.softmax, records["f1"], 1, out=records["f1"])
    assert_parity(ops.one_hot, records["f2"], 9)


@on_both_sides
def test_no_ignored_label_means_none(place):
    assert np.isnan(ops.cross_entropy(place(X), place([0, 1, -100]), ignore_index=None).tolist())


@pytest.mark.usefixtures("either_kernels")
@pytest.mark.parametrize("source", ["bool", "int8", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("target", ["bool", "int16", "int64", "uint64"])
def test_the_kernels_convert_integers_exactly(source, target):
    edges = [0, 1, 2, 2**31 - 1, 2**31, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1]
    x = np.uint64(edges).astype(source)
    numbers = [3, -(2**31), 2**53 + 1, -(2**64 - 5), x[::-1]]
    for scale in numbers:
        for offset in numbers:
            assert_parity(ops.convert, x, target, scale=scale, offset=offset)


@on_both_sides
def test_a_timestamp_keeps_every_digit_and_no_integer_is_rounded_silently(place):
    x = place(np.int64([1700000000123456789] * 2))
    for offset in -17 * 10**17, np.int64(-17 * 10**17), [-17 * 10**17] * 2:
        assert ops.convert(x, "int64", offset=offset).tolist() == [123456789] * 2
    with pytest.raises(OverflowError, match=r"convert: offset .* beyond 2\*\*64"):
        ops.convert(x, "int64", offset=2**64)
    with pytest.raises(ValueError, match="convert: offset has integers that no one dtype holds"):
        ops.convert(x, "int64", offset=[-1, 2**63])


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float6_e2m3fn", "int4", "uint4", "int2"])
def test_items_of_less_than_a_byte_are_refused(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    for x in np.zeros((2, 2), dtype), upload(np.zeros((2, 2), dtype)):
        with pytest.raises(TypeError, match=f"reorder: {name} has items of less than a byte"):
            ops.reorder(x, "HW", "WH")


@pytest.mark.parametrize("kind", ["numpy", "cupy", "dask"])
@pytest.mark.parametrize("bias", [MASKED, [MASKED], np.ma.masked], ids=["array", "list", "item"])
def test_a_mask_is_never_dropped(kind, bias):
    library = pytest.importorskip({"dask": "dask.array"}.get(kind, kind))
    with pytest.raises(TypeError, match=r"softmax: .*bias is a masked array"):
        ops.softmax(library.asarray(X), 1, bias=bias)


@on_both_sides
def test_bounds_taken_from_a_large_tensor_keep_none_of_it(place):
    boxes = pytest.importorskip("torch").arange(2**20).reshape(-1, 2)
    x = place(np.zeros((60, 60), "float32"))
    ops.strided_slice(x, boxes[0], [60, 60])
    tracemalloc.start()
    try:
        shapes = [ops.strided_slice(x, boxes[n], [60, 60]).shape for n in range(20)]
        gc.collect()
        assert tracemalloc.get_traced_memory()[1] < boxes.nbytes // 4
    finally:
        tracemalloc.stop()
    assert shapes == [(60 - 2 * n, 59 - 2 * n) for n in range(20)]


def test_a_moving_crop_reuses_its_plans_and_one_kernel():
    from cupyops.runtime.compiling import load_kernel

    image = np.random.default_rng(0).integers(256, size=(40, 50, 3), dtype="uint8")
    x = cupy.asarray(image)
    ops.strided_slice(x, [0, 0], [8, 8])
    kernels = load_kernel.cache_info().misses
    with support.counting_plans() as plans:
        for top, left in np.ndindex(9, 42):
            crop = ops.strided_slice(x, [top, left], [top + 8, left + 8])
            assert crop.tolist() == image[top : top + 8, left : left + 8].tolist()
    assert 0 < plans.call_count < 32
    assert load_kernel.cache_info().misses == kernels


def test_a_checkout_needs_no_symbolic_link(tmp_path):
    for folder in "cupyops", "cuda_src":
        assert not any(path.is_symlink() for path in (ROOT / folder).rglob("*"))
        shutil.copytree(ROOT / folder, tmp_path / folder)
    script = "from cupyops.runtime import source; print(*source.FOLDER.glob('*/reduce.cu'))"
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert found.strip() == str(tmp_path / "cuda_src" / "reduce" / "reduce.cu")


@pytest.mark.skipif(not emulator.is_installed(), reason="needs the emulator's count of contexts")
def test_a_call_on_another_gpu_starts_no_context_on_the_first():
    script = """
import threading
from tests import emulator
emulator.install()
import cupy, cupyops
cupy.cuda.Device(1).use()
x = cupy.zeros((2, 500_000), "float32")
thread = threading.Thread(target=lambda: print(cupyops.logsumexp(x).device.id))
thread.start()
thread.join()
print(emulator.devices.started)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n{1}\n"


def test_a_python_bool_is_a_mask():
    assert_matches(ops.softmax, ops.softmax(cupy.asarray(X), where=False).get(), X, where=False)
