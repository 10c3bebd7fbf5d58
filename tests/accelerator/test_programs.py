"""Random short programs give the same with the switch as without."""

import cupy
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cupyops.testing import generators, views
from tests.accelerator.comparing import assert_cannot_tell

# a and b are earlier arrays, and k is an axis of a. None rounds, or decides by a rounded value.
EXACT_STEPS = [
    *("a + b", "a - b", "a * 2", "3 - a", "a * 0.5", "a < b", "a == 1", "abs(a)", "a ** 2"),
    *("cupy.maximum(a, b)", "cupy.where(a > 0, a, b)", "a.clip(0, 2)", "np.add(a, b, out=a)"),
    *("a.__iadd__(b)", "a.__imul__(2)", "a.__setitem__(..., b.astype(bool)) or a"),
    *("a.T", "a[..., ::-1]", "a[None]", "a.ravel()", "a.copy('K')", "a.astype('float64')"),
    *("a.max(k, keepdims=True)", "a.argmin(k)", "a.any(k)", "cupy.count_nonzero(a, k)"),
    *("cupy.concatenate([a, b], k)", "cupy.stack([a, a], k)", "cupy.roll(a, 2, k)"),
    *("cupy.pad(a, 1, 'edge')", "a.repeat(2, k)", "a.take(cupy.asarray([0, -1, 9]), k)"),
]
LAST_STEPS = ["a.sum(k)", "a.mean()", "a.var(k, keepdims=True)", "cupy.nanmean(a, k)", "a"]


def steps(texts):
    choice = st.integers(0, 9)
    return st.tuples(st.sampled_from(texts), choice, choice, st.integers(-2, 1))


@st.composite
def operands(draw):
    shape = draw(st.sampled_from([(5, 7), (5, 7), (7,), (5, 1), (3, 5, 7), (), (0, 7)]))
    dtype = draw(st.sampled_from(["float32", "float64", "int32", "uint8", "bool"]))
    values = np.asarray(draw(generators()).integers(4, size=shape)).astype(dtype)
    return draw(views(values, repeats=False))


@given(
    arrays=st.lists(operands(), min_size=2, max_size=2),
    body=st.lists(steps(EXACT_STEPS), min_size=1, max_size=4),
    last=steps(LAST_STEPS),
)
def test_a_random_program(arrays, body, last):
    def program(*inputs):
        made = list(inputs)
        for text, first, second, k in (*body, last):
            a, b = made[-1 - first % len(made)], made[second % len(made)]
            try:
                made.append(eval(text, {"cupy": cupy, "np": np, "a": a, "b": b, "k": k}))
            except (TypeError, ValueError, IndexError, OverflowError) as error:
                messages.append((type(error), str(error)))
        seen.append(messages.copy())
        messages.clear()
        return tuple(made)

    messages, seen = [], []
    assert_cannot_tell(program, *arrays, rounds=True)
    assert seen[0] == seen[1]
