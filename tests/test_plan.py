"""Spec, validate, configure and Plan, the plan cache, and life without CuPy."""

import dataclasses
import gc
import subprocess
import sys
import textwrap
import weakref
from pathlib import Path
from unittest import mock

import cupy
import numpy as np
import pytest

import cupyops as ops
from cupyops import Spec, configure, validate
from cupyops.calls.display import Table
from cupyops.engines import table
from cupyops.runtime import compiling, driver
from cupyops.testing import assert_matches, upload
from tests import support
from tests.catalogue import CASES

SCORES = np.random.default_rng(0).standard_normal((6, 10), "float32")
SPEC = Spec(SCORES.shape, SCORES.dtype)
LABELS = np.arange(6)


def run_python(script):
    """Run in a fresh interpreter, which has neither imported CuPy nor installed the emulator."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_spec_is_a_normalised_frozen_value():
    spec = Spec([np.int8(2), 3], "f4")
    assert (spec.shape, spec.dtype, spec.strides) == ((2, 3), np.float32, (12, 4))
    assert len({spec, Spec((2, 3), np.float32, [12, 4]), Spec((2, 3), "f4", (4, 8))}) == 2
    assert Spec(5, bool).shape == (5,)
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.shape = (3, 2)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (((2, -1), "f4"), ValueError),
        (((2, 3), "f4", (4,)), ValueError),
        (((2.0, 3), "f4"), TypeError),
        (((2, 3), "f4", (12.0, 4)), TypeError),
        (((2, 3), "float33"), TypeError),
    ],
)
def test_a_bad_spec(arguments, error):
    with pytest.raises(error):
        Spec(*arguments)


@pytest.mark.parametrize("name", CASES)
def test_validate_predicts_the_result(name):
    case = CASES[name].with_arrays(np.copy)
    specs = case.with_arrays(lambda array: Spec(array.shape, array.dtype, array.strides))
    predicted = validate(case.op, *specs.args, **specs.kwargs)
    actual = case.op(*case.args, **case.kwargs)
    if not isinstance(predicted, tuple):
        predicted, actual = [predicted], [case.args[0] if actual is None else actual]
    assert [(a.shape, a.dtype) for a in predicted] == [(a.shape, a.dtype) for a in actual]


def test_validate_predicts_the_memory_order():
    x = upload(np.zeros((2, 3, 4), "float32").transpose(1, 2, 0))
    assert validate(ops.softmax, x, 0).strides == ops.softmax(x, 0).strides == x.strides


@pytest.mark.parametrize("step", [validate, configure])
def test_the_steps_raise_the_error_of_the_call(step):
    with pytest.raises(np.exceptions.AxisError) as direct:
        ops.softmax(upload(SCORES), 2)
    with pytest.raises(np.exceptions.AxisError) as early:
        step(ops.softmax, SPEC, 2)
    assert str(early.value) == str(direct.value)
    with pytest.raises(ValueError, match=r"one_hot.*300"):
        step(ops.one_hot, Spec(3, "int32"), 4, dtype="uint8", on_value=300)
    with pytest.raises(TypeError, match=r"softmax.*axes"):
        step(ops.softmax, SPEC, axes=1)
    with pytest.raises(TypeError, match="functions of cupyops"):
        step(np.copyto, SPEC, SPEC)


def test_a_spec_cannot_be_computed_on():
    with pytest.raises(TypeError, match="Spec"):
        ops.softmax(SPEC)


def test_configure_compiles_so_that_no_call_has_to():
    with mock.patch.object(compiling, "load_kernel", wraps=compiling.load_kernel) as load:
        plan = configure(ops.log_softmax, Spec((5, 77), "float32"), 1)
        compiled = list(load.call_args_list)
        load.reset_mock()
        plan.run(cupy.zeros((5, 77), "float32"))
    assert compiled == load.call_args_list != []


def test_a_plan_runs_at_any_address():
    plan = configure(ops.softmax, SPEC, 1)
    assert plan.result == SPEC
    for start in range(3):
        x = np.random.default_rng(start).standard_normal(start + 60, "float32")[start:]
        x = x.reshape(6, 10)
        assert_matches(ops.softmax, plan.run(upload(x)).get(), x, 1)


def test_a_plan_takes_arrays_in_order_or_by_name():
    plan = configure(ops.cross_entropy, SPEC, Spec(6, LABELS.dtype))
    logits, labels = upload(SCORES), upload(LABELS)
    for loss in plan.run(logits, labels), plan.run(labels=labels, logits=logits):
        assert_matches(ops.cross_entropy, loss.get(), SCORES, LABELS)


def test_a_plan_writes_to_out_and_in_place():
    plan, x, out = configure(ops.softmax, SPEC, 1), upload(SCORES), cupy.empty((6, 10), "float32")
    for target in out, x:
        assert plan.run(x, out=target) is target
        assert_matches(ops.softmax, target.get(), SCORES, 1)


def test_a_plan_writes_to_a_pair():
    out = cupy.empty(6, "int64"), cupy.empty(6, "float32")
    index, probability = configure(ops.softmax_argmax, SPEC, 1).run(upload(SCORES), out=out)
    assert index is out[0]
    assert probability is out[1]
    assert_matches(ops.softmax_argmax, (index.get(), probability.get()), SCORES, 1)


def test_a_plan_keeps_host_values_unless_given_new_ones():
    plan, x = configure(ops.softmax, SPEC, 1, scale=2.0), upload(SCORES)
    assert_matches(ops.softmax, plan.run(x, scale=-3).get(), SCORES, 1, scale=-3)
    assert_matches(ops.softmax, plan.run(x).get(), SCORES, 1, scale=2.0)


def test_a_plan_keeps_its_options_when_the_caller_changes_them():
    axes = [0]
    plan = configure(ops.softmax, SPEC, axes)
    axes[0] = 1
    assert_matches(ops.softmax, plan.run(upload(SCORES)).get(), SCORES, 0)


@pytest.mark.parametrize(
    "other", [SCORES[1:], SCORES.view("int32"), np.asfortranarray(SCORES), SCORES[::-1]]
)
def test_a_plan_refuses_other_layouts(other):
    plan = configure(ops.softmax, SPEC, 1)
    ops.softmax(upload(other), 1)  # a cached plan for that layout must not let it through
    with pytest.raises(ValueError, match="the plan needs x"):
        plan.run(upload(other))


def test_a_plan_refuses_other_arguments():
    plan, x = configure(ops.softmax, SPEC, 1), upload(SCORES)
    with pytest.raises(TypeError, match="axis"):
        plan.run(x, axis=0)
    with pytest.raises(TypeError, match="takes 1 array"):
        plan.run(x, x)
    with pytest.raises(ValueError, match="bias"):
        plan.run(x, bias=x)
    with pytest.raises(TypeError, match="softmax"):
        plan.run()


def test_a_plan_holds_no_arrays():
    x, bias = SCORES.copy(), SCORES.copy()
    plan = configure(ops.softmax, x, 1, bias=bias)
    references = weakref.ref(x), weakref.ref(bias)
    del x, bias
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert plan.result == SPEC


def test_a_forced_kernel_is_the_one_that_runs():
    x = upload(SCORES)
    ops.softmax(x, 1)
    plan = configure(ops.softmax, x, 1, kernel="REDUCE_SPLIT")
    assert plan.kernel == "reduce_split"
    with mock.patch.object(driver, "launch_kernel", wraps=driver.launch_kernel) as launch:
        assert_matches(ops.softmax, plan.run(x).get(), SCORES, 1)
        assert launch.call_count == 3
        ops.softmax(x, 1)
        assert launch.call_count == 3 + 1


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("reduce_columns", "cannot serve.*memory format is rows"),
        ("copy_tiled", "cannot serve.*reduce family"),
        ("fastest", "reduce_rows"),
    ],
)
def test_a_kernel_that_cannot_serve_says_why(kernel, message):
    with pytest.raises(ValueError, match=message):
        configure(ops.softmax, SPEC, 1, kernel=kernel)


def test_an_empty_call_plans_no_kernel():
    plan = configure(ops.softmax, Spec((0, 3), "float32"), 1)
    assert plan.kernel == "none"
    assert "grid" not in repr(plan)
    assert plan.run(cupy.empty((0, 3), "float32")).shape == (0, 3)


@pytest.mark.usefixtures("old_gpu")
def test_a_plan_shows_what_was_picked_and_why():
    plan = configure(ops.softmax, Spec((2, 500_000), "float32"), 1)
    facts = "reduce, float32, rows", "reduce_rows: its lines do not fit", "reduce_split"
    for shown in repr(plan), plan._repr_html_():
        for fact in (*facts, "blocks of", "8,000,000", f"{plan.scratch_bytes:,}", "sm_75"):
            assert fact in shown


def test_the_table_shows_each_row():
    shown, rows = ops.kernels(), 1 + sum(map(len, table.TABLE.values()))
    assert len(repr(shown).splitlines()) == shown._repr_html_().count("<tr>") == rows
    assert "its tiles are tiny, its lines are too tall to pay" in repr(shown)
    assert "&lt;f4" in Table(["dtype"], [["<f4"]])._repr_html_()


def test_values_do_not_make_new_plans():
    x = upload(SCORES)
    for first_of_its_type in 1.0, 1, False, np.float32(1):
        ops.softmax(x, 1, scale=first_of_its_type)
    with support.counting_plans() as plans:
        results = {n: ops.softmax(x, 1, scale=n) for n in (2.0, 3, True, np.float32(-1))}
    assert not plans.call_count
    for scale, result in results.items():
        assert_matches(ops.softmax, result.get(), SCORES, 1, scale=scale)


@pytest.mark.parametrize("equal", [1.0, True, (1.0,), np.float64(1)])
def test_a_cached_plan_does_not_pass_an_equal_axis_of_a_wrong_type(equal):
    for x in SCORES, upload(SCORES):
        ops.softmax(x, 1)
        ops.softmax(x, (1,))
        with pytest.raises(TypeError, match="axis"):
            ops.softmax(x, equal)


def test_an_option_that_is_an_array_is_read_anew_and_not_kept():
    torch = pytest.importorskip("torch")  # whose tensors can be hashed
    x, axis = upload(SCORES), torch.tensor(0)
    for number in 0, 1:
        axis[...] = number
        for given in axis, (axis,):
            assert_matches(ops.softmax, ops.softmax(x, given).get(), SCORES, number)
    alive = weakref.ref(axis)
    del axis, given
    assert alive() is None


def test_a_cached_plan_tells_the_zeros_apart():
    labels, ones = upload(LABELS), upload(np.ones(3, "float32"))
    for zero in 0.0, -0.0, 0, -0.0, False:
        filled = ops.one_hot(labels, 7, off_value=zero).get()[:, 6]
        scaled = ops.convert(ones, "float32", scale=zero).get()
        assert set(np.signbit([*filled, *scaled])) == {np.signbit(zero)}


def test_a_cached_plan_still_checks_values_and_overlap():
    labels = upload(LABELS)
    ops.one_hot(labels, 7, dtype="int8", on_value=1)
    with pytest.raises(ValueError, match="128"):
        ops.one_hot(labels, 7, dtype="int8", on_value=128)
    values = np.arange(200 * 200, dtype="int32").reshape(200, 200)
    x = upload(values)
    ops.copyto(cupy.empty(x.shape, x.dtype), x.T)
    ops.copyto(x, x.T)
    np.testing.assert_array_equal(x.get(), values.T)


def test_import_and_host_calls_load_only_numpy():
    output = run_python("""
        import sys
        class Spy:
            def find_spec(name, path, target=None):
                print(name.partition(".")[0])
        sys.meta_path.insert(0, Spy)
        import cupyops
        cupyops.softmax([1.0, 2.0])
        cupyops.validate(cupyops.softmax, cupyops.Spec(3, "float32"))
    """)
    optional = {"cupy", "cuda", "torch", "jax", "dask", "scipy", "hypothesis", "ml_dtypes"}
    assert set(output.split()) & (optional | {"numpy"}) == {"numpy"}


def test_without_cupy_plans_are_for_the_oldest_gpu_and_gpu_arrays_say_what_to_install():
    output = run_python("""
        import sys
        sys.modules["cupy"] = None
        import cupyops
        print(cupyops.configure(cupyops.softmax, cupyops.Spec(3, "float32")))
        class Foreign:
            __cuda_array_interface__ = {}
        try:
            cupyops.softmax(Foreign())
        except ImportError as error:
            print(error)
    """)
    for expected in "sm_75", "softmax: GPU arrays need CuPy", "cuda12 or cuda13":
        assert expected in output


def test_without_a_driver_plans_are_for_the_oldest_gpu():
    output = run_python("""
        from tests import emulator
        emulator.install()
        import cupy, cupyops
        def no_driver():
            raise cupy.cuda.runtime.CUDARuntimeError("cudaErrorInsufficientDriver")
        cupy.cuda.runtime.getDeviceCount = cupy.cuda.runtime.getDevice = no_driver
        print(cupyops.configure(cupyops.softmax, cupyops.Spec(3, "float32")))
    """)
    assert "sm_75" in output


def test_without_nvrtc_the_error_names_the_cure():
    variant = CASES["vectors"].program().launches[0].variant
    with mock.patch.object(cupy, "RawModule") as module:
        module().get_function.side_effect = RuntimeError("CuPy failed to load libnvrtc.so")
        with pytest.raises(RuntimeError, match=r"libnvrtc.*cuda12 and cuda13"):
            compiling.load_kernel.__wrapped__(variant, 0)


def test_a_loss_planned_without_smoothing_leaves_it_out_as_a_call_does():
    x, labels = cupy.zeros((9, 12), "float32"), cupy.zeros(9, "int32")
    plan = configure(ops.cross_entropy, x, labels)
    assert plan.run(x, labels).get() == ops.cross_entropy(x, labels).get()
    with pytest.raises(ValueError, match="label_smoothing to be left out"):
        plan.run(x, labels, label_smoothing=0.1)


@pytest.mark.parametrize("place", [np.asarray, cupy.asarray], ids=["numpy", "cupy"])
def test_host_values_stay_as_configured_on_either_back_end(place):
    x = place(np.ones((2, 3), "float32"))
    for planned, values in (x, [1, 2, 3]), (Spec(x.shape, x.dtype), np.array([1, 2, 3])):
        plan = configure(ops.convert, planned, "int8", scale=values, offset=1)
        assert plan.run(x).tolist() == [[2, 3, 4]] * 2
        assert plan.run(x, offset=np.array(2.0)).tolist() == [[3, 4, 5]] * 2
    with pytest.raises(TypeError, match="the plan needs x"):
        plan.run()
