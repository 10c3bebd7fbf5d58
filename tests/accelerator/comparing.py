"""Runs a piece of a program with the switch and without, and compares all that it can observe."""

import warnings
from typing import NamedTuple

import cupy
import numpy as np
from numpy.testing import assert_allclose

import cupyops
from cupyops.testing import upload
from cupyops.testing.tolerances import has_same_value


class Seen(NamedTuple):
    form: tuple
    values: np.ndarray | None = None


def _see(value, inputs):
    if not isinstance(value, cupy.ndarray):
        return Seen((type(value),))
    aliases = [(value is each, cupy.may_share_memory(value, each)) for each in inputs]
    return Seen((type(value), value.dtype, value.shape, value.strides, aliases), value.get())


def observe(program, arrays):
    """The program gets fresh uploads of the arrays, which are observed after it too."""
    inputs = [upload(array) for array in arrays]
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result, error = program(*inputs), None
        except Exception as raised:
            result, error = None, (type(raised), str(raised))
    results = result if isinstance(result, tuple) else (result,)
    said = [(each.category, str(each.message)) for each in caught]
    return error, said, [_see(each, inputs) for each in (*results, *inputs)]


def assert_cannot_tell(program, *arrays, rounds=False):
    """Returns what was served. Only a program that `rounds` may differ, in its last bits."""
    *expected, theirs = observe(program, arrays)
    with cupyops.accelerate(all_sizes=True) as report:
        *found, ours = observe(program, arrays)
    assert found == expected
    assert [each.form for each in ours] == [each.form for each in theirs]
    for (_, values), (_, wanted) in zip(ours, theirs, strict=True):
        if values is None:
            continue
        if rounds and values.dtype.kind in "fc":
            # A program's float64 results may come from float32 steps.
            allowed = max(2e-4, 16 * np.finfo(values.dtype).eps)
            assert_allclose(values, wanted, rtol=allowed, atol=allowed)
        else:
            assert has_same_value(values, wanted).all(), (values, wanted)
    return report.served
