"""What the property tests share: dtypes, axes, operands, out= and the choice of kernel."""

import contextlib
import inspect

import ml_dtypes
import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from cupyops.core.operation import operation_of
from cupyops.testing import assert_parity, generators, logits, outputs, views
from cupyops.testing.accuracy import bind
from tests import support

FLOATS = [np.dtype(each) for each in ("float32", "float16", "float64", ml_dtypes.bfloat16)]
INTEGERS = [np.dtype(f"{kind}{size}") for size in (8, 4, 2, 1) for kind in "iu"]
REALS = [*FLOATS, *INTEGERS, np.dtype(bool)]
NUMBERS = [*REALS, np.dtype("complex64"), np.dtype("complex128")]

floats = st.sampled_from(FLOATS)
integers = st.sampled_from(INTEGERS)
mostly_floats = st.one_of(floats, floats, st.sampled_from(REALS))
scales = st.sampled_from([0.125, 1 / 0.07, -1.5, 3, 0])


def rarely(draw):
    return draw(st.integers(0, 3)) == 3


@st.composite
def axes(draw, rank):
    """None, an integer of either sign, or a tuple in any order."""
    if rank == 0:
        return None
    one = st.integers(-rank, rank - 1)
    several = st.lists(one, min_size=1, unique_by=lambda axis: axis % rank).map(tuple)
    return draw(st.one_of(st.just(-1), one, several, st.none()))


def suited(kernel, shape, axis):
    """`shape`, but with few lines for reduce_split, whose block per line is slow to emulate."""
    if kernel != "reduce_split":
        return shape
    shorter = [min(extent, 17) for extent in sorted(shape)[:-1]]
    shorter.insert(axis % len(shape), max(shape))
    return tuple(shorter)


@st.composite
def scores(draw, shape, dtypes=mostly_floats, finite=False):
    return draw(views(draw(logits(shape, draw(dtypes), finite))))


@st.composite
def broadcasting(draw, shape):
    """A shape that broadcasts to `shape`."""
    tail = shape[draw(st.integers(0, len(shape))) :] if rarely(draw) else shape
    return tuple(1 if rarely(draw) else extent for extent in tail)


@st.composite
def masks(draw, shape):
    shape = draw(broadcasting(shape))
    share = draw(st.sampled_from([0.5, 0.95, 0.02]))
    return draw(views(np.asarray(draw(generators()).random(shape) < share)))


@st.composite
def on_either_side(draw, operand):
    """`operand` as it is, for upload, or as host values if it is small enough."""
    return operand.tolist() if 0 < operand.size <= 16 and draw(st.booleans()) else operand


def check(data, op, *args, kernel=None, **kwargs):
    """Parity, sometimes into an awkward `out`, mostly on the kernels that large calls get."""
    takes_out = "out" in inspect.signature(op).parameters
    if takes_out and "out" not in kwargs and data.draw(st.integers(0, 2), label="out") == 2:
        result = operation_of(op).reference(**bind(op, args, kwargs))
        if isinstance(result, tuple):
            kwargs["out"] = tuple(data.draw(outputs(each.shape, each.dtype)) for each in result)
        else:
            kwargs["out"] = data.draw(outputs(result.shape, result.dtype))
    ways = [support.planning_for] * 3 + [support.old_gpu, contextlib.nullcontext]
    with data.draw(st.sampled_from(ways), label="plans")():
        try:
            return assert_parity(op, *args, kernel=kernel, **kwargs)
        except ValueError as error:
            if kernel is not None and "cannot serve" in str(error):
                reject()
            raise
