"""CuPy's own functions."""

import cupy
import cupyx.scipy.special

from perf.cases import Array, Case, Operand
from perf.formulas import Formula, Library, formula
from perf.peers import Peer, on_stored_arrays
from perf.timing import synchronize

LIBRARY = Library(cupy, cupyx.scipy.special, lambda x, dtype: x.astype(dtype, order="C"))
# Writing into a destination is itself the copy and the cast.
INTO_DESTINATION = Library(cupy, cupyx.scipy.special, lambda x, dtype: x)


def _top_k(x: Array, k: int, axis: int) -> tuple[Array]:
    """The values alone. CuPy has no top_k, and its partition is quick only for the smallest."""
    first = cupy.partition(-x, k - 1, axis)[(slice(None),) * axis + (slice(k),)]
    return (-cupy.sort(first, axis),)


def function(case: Case) -> Formula | None:
    def store(destination: Array, result: Array) -> Array:
        case.destination.view(destination)[...] = result
        return destination

    if case.op == "top_k":
        return case.snippet.bind(lambda name: _top_k)
    body = formula(case, INTO_DESTINATION if case.destination else LIBRARY)
    return on_stored_arrays(case, body, Operand.view, store)


PEER = Peer(cupy.__version__, function, lambda array: array, synchronize)
