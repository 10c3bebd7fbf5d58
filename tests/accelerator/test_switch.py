"""Turning the accelerator on and off, who serves a call, its report, and verifying."""

import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import cupy
import cupyx.scipy.special
import numpy as np
import pytest

import cupyops
from cupyops.accelerator import costs, patching, private, reductions, settings, ufuncs
from cupyops.accelerator.importing import when_imported
from cupyops.calls import call
from cupyops.fusion import watching
from cupyops.ops import elementwise


@pytest.fixture(autouse=True)
def without_the_hooks_of_fuse():
    """Which an earlier test may have left."""
    watching._forever.close()
    watching._hooked.clear()


@pytest.fixture
def x():
    return cupy.asarray(np.arange(120, dtype="float32").reshape(6, 20))


def state_of_cupy():
    functions = [cupy.pad, cupy.concatenate, cupy.linalg.norm, cupyx.scipy.special.softmax]
    inner = [(each.__code__, each.__kwdefaults__, dict(vars(each))) for each in functions]
    ufunc = dict(vars(cupy.ufunc)), cupy.ufunc.__flags__ & patching.IMMUTABLE_TYPE
    return dict(vars(cupy.ndarray)), dict(vars(cupy)), ufunc, inner, list(sys.meta_path)


def test_cupy_is_left_exactly_as_it_was():
    before, signature = state_of_cupy(), inspect.signature(cupy.concatenate)
    with cupyops.accelerate():
        assert state_of_cupy() != before
        assert inspect.signature(cupy.concatenate) == signature
        assert pickle.loads(pickle.dumps(cupy.pad)) is cupy.pad
        assert cupy.ndarray.sum.__name__ == "sum"
    assert state_of_cupy() == before


def test_switches_nest_and_close_in_any_order(x):
    before = state_of_cupy()
    outer, inner = cupyops.accelerate(all_sizes=True), cupyops.accelerate(all_sizes=True)
    total = x.sum
    total(0)
    outer.close()
    total(0)
    inner.close()
    inner.close()
    total(0)
    assert (outer.served, inner.served) == ({"sum": 1}, {"sum": 2})
    assert state_of_cupy() == before


def test_threads_are_served_while_others_switch(x):
    def work(number):
        with cupyops.accelerate(all_sizes=True):
            return (x + number).sum(0).tolist()

    before, expected = state_of_cupy(), [(x.get() + n).sum(0).tolist() for n in range(24)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(24))) == expected
    assert state_of_cupy() == before


def test_small_calls_are_left_and_the_report_says_why(x):
    with cupyops.accelerate() as report:
        x.sum(0), x + 1, x + 1
    rows = {row.function: row for row in report.rows()}
    assert rows["add"] == ("add", 0, 2, ("too small to gain (2)",))
    assert rows["sum"].left == 1
    assert "too small to gain" in str(report)
    assert "<table>" in report._repr_html_()


def test_a_large_elementwise_call_is_served_by_default(x, monkeypatch):
    monkeypatch.setattr(ufuncs, "LEAST_ELEMENTWISE_ITEMS", x.size)
    with cupyops.accelerate() as report:
        x[0] + x, x[0] + x[1], x[0] * x[:, :1]
    assert report.served == {"add": 1, "multiply": 1}


@pytest.mark.parametrize(
    ("shape", "along", "gains"),
    [
        ((500_000, 200), (0,), True),
        ((2000, 200), (0,), False),
        ((64, 720, 1280, 3), (0, 1, 2), True),
        ((2_000_000, 50), (1,), True),
        ((1000, 1000), (1,), False),
        ((10**7,), (0,), False),
    ],
)
def test_a_sum_is_served_where_cupy_takes_longer_than_our_planning(shape, along, gains):
    strides = cupyops.Spec(shape, "float32").strides
    assert costs.reduction_gains(costs.Steps(), shape, strides, along, True) == gains


def verifying():
    return cupyops.accelerate(all_sizes=True, verify=True)


def test_verify_raises_for_a_wrong_reduction(x, monkeypatch):
    real = call.CALLS[cupy.ndarray]
    monkeypatch.setitem(call.CALLS, cupy.ndarray, lambda op, *rest: real(cupyops.mean, *rest))
    with pytest.raises(AssertionError, match="sum disagrees with CuPy"), verifying():
        x.sum(0)


def test_verify_raises_for_a_wrong_ufunc(x, monkeypatch):
    real = elementwise.operation
    monkeypatch.setattr(
        elementwise, "operation", lambda loop: real(loop._replace(function=np.fmax))
    )
    with pytest.raises(AssertionError, match="add disagrees with CuPy"), verifying():
        x += x


def test_verify_applies_a_write_once(x):
    expected = x.get()
    expected[1:] += expected[:-1].copy()
    with verifying() as report:
        x[1:] += x[:-1]
    assert x.tolist() == expected.tolist()
    assert "add" in report.served


def test_a_cupy_whose_hooks_fail_runs_as_it_is(x, monkeypatch, capsys):
    settings.say.cache_clear()
    before = state_of_cupy()
    monkeypatch.setitem(reductions.FUNCTIONS, "no_such_function", None)
    for _ in range(2):
        with cupyops.accelerate(all_sizes=True) as report:
            assert state_of_cupy() == before
            x.sum()
        assert not report.served
    assert capsys.readouterr().err.count("cupyops: cupy is not as expected") == 1


def test_the_private_names_are_what_we_take_them_for():
    names = [each.name for each in (private.COPY, private.WHERE, private.CLIP)]
    assert names == ["cupy_copy", "cupy_where", "cupy_clip"]
    assert private.is_fusing() is False


def test_a_module_is_hooked_only_once_it_is_imported(tmp_path, monkeypatch):
    (tmp_path / "late_module.py").write_text("value = 1")
    monkeypatch.syspath_prepend(tmp_path)
    seen, finders = [], list(sys.meta_path)
    with ExitStack() as undo:
        when_imported("late_module", lambda module: seen.append(module.value), undo)
        assert not seen
        import late_module
    assert seen == [1]
    assert type(late_module.__loader__).__name__ == "SourceFileLoader"
    assert sys.meta_path == finders


def test_the_notebook_extension(x):
    shell = pytest.importorskip("IPython").InteractiveShell()
    shell.run_line_magic("load_ext", "cupyops")
    assert "sum" in vars(cupy.ndarray)
    shell.run_line_magic("unload_ext", "cupyops")
    assert "sum" not in vars(cupy.ndarray)
