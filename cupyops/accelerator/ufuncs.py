"""Serves CuPy's ufuncs, and with them its operators, casts, copies and assignments."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial, wraps
from math import prod
from types import FrameType, FunctionType
from typing import Any

import cupy
import numpy as np

from ..arrays.kinds import adapter
from ..calls.call import entry_for
from ..core.dtypes import BOOL, DType, kind
from ..core.expression import UFUNCS, load
from ..core.layout import Shape
from ..core.request import USER_ERRORS
from ..ops import elementwise
from ..ops.copies import copyto
from ..ops.elementwise import Loop, Type
from . import private
from .costs import LEAST_ELEMENTWISE_ITEMS
from .report import COUNTS, SMALL
from .serving import ARGUMENTS, DTYPE, FOREIGN, Override, ndarray, serve
from .settings import ASIDE, SETTINGS
from .verifying import Ours, require_close, to_host

FUNCTIONS: dict[Any, Callable[..., Any]] = {getattr(cupy, each.__name__): each for each in UFUNCS}
FUNCTIONS |= {private.COPY: np.copy, private.WHERE: np.where, private.CLIP: np.clip}
# Of complex numbers, CuPy rounds the others differently, or has its own rules for NaN.
COMPLEX_FUNCTIONS = (
    *(np.add, np.subtract, np.negative, np.positive, np.conjugate, np.absolute),
    *(np.equal, np.not_equal, np.isnan, np.isinf, np.isfinite, np.copy, np.where),
)


@cache
def _library() -> Any:
    """Not at import: our adapter may be the very module that is importing CuPy."""
    return adapter("cupy").LIBRARY


def type_of(operand: Any) -> Type | None:
    given = type(operand)
    if given is ndarray or isinstance(operand, np.generic):
        return operand.dtype  # type: ignore[no-any-return]
    if given in (float, complex) or (given is int and -(2**63) <= operand < 2**63):
        return given
    return BOOL if given is bool else None


@cache
def agreed_loop(
    kernel: Any, types: tuple[Type, ...], out: DType | None, options: Any, same_bits: bool = True
) -> Loop | str:
    """NumPy's promotion, if CuPy agrees with it. On empty arrays CuPy launches nothing."""
    function, named = FUNCTIONS[kernel], dict(options)
    try:
        wanted = None if named.get("dtype") is None else np.dtype(named["dtype"])
        loop = elementwise.resolve(function, types, wanted)
        dtypes = [each for each in (*types, *loop.inputs, out) if isinstance(each, np.dtype)]
        if "?" in map(kind, dtypes):
            return DTYPE
        if same_bits and "c" in map(kind, loop.inputs) and function not in COMPLEX_FUNCTIONS:
            return "CuPy treats complex numbers in its own way"
        if kind(loop.result) == "c" and out is not None and kind(out) != "c":
            return "CuPy warns of this cast"
        loop.expression(*[load("X", each) for each in loop.inputs])
        samples = [each(1) if isinstance(each, type) else cupy.empty(0, each) for each in types]
        with ASIDE:
            agrees = kernel(*samples, **named).dtype == loop.result
            kernel(*samples, out=None if out is None else cupy.empty(0, out), **named)
    except USER_ERRORS:
        return DTYPE
    return loop if agrees else "CuPy promotes these dtypes in its own way"


def _apart(operand: Any, out: Any) -> Any:
    """As CuPy does, copies an input that overlaps the output: it may be far smaller."""
    if type(operand) is not ndarray or operand is out or not cupy.may_share_memory(operand, out):
        return operand
    inspect = _library().inspect
    return operand if inspect(operand) == inspect(out) else operand.copy()


def _run(loop: Loop, inputs: tuple[Any, ...], out: Any, mask: Any) -> Any:
    if out is not None:
        inputs = tuple([_apart(operand, out) for operand in inputs])
    if mask is not None:
        copyto(out, inputs[0], "unsafe", _apart(mask, out))
        return out
    operands = (*inputs, *[None] * (3 - len(inputs)), out)
    return entry_for(_library())(elementwise.operation(loop), operands, ())


def _umpire(loop: Loop, inputs: tuple[Any, ...]) -> Callable[[Any, Any], None]:
    given = to_host(inputs)

    def judge(result: Any, same: Any) -> None:
        cast = [
            np.asarray(each).astype(dtype) for each, dtype in zip(given, loop.inputs, strict=True)
        ]
        require_close(loop.function(*cast), result, same)

    return judge


def _translate(kernel: Any, *args: Any, out: Any = None, **options: Any) -> Ours | str:
    if kernel not in FUNCTIONS:
        return "we have no such function"
    inputs, mask = args[: kernel.nin], options.pop(private.MASK, None)
    if len(args) == kernel.nin + 1 and out is None:
        out = args[-1]
    elif len(args) != kernel.nin:
        return ARGUMENTS
    elif type(out) is tuple and len(out) == 1:
        (out,) = out
    if not {"dtype", "casting"}.issuperset(options):
        return ARGUMENTS
    types = tuple(map(type_of, inputs))
    if any(each is None for each in types) or (out is not None and type(out) is not ndarray):
        return FOREIGN
    loop = agreed_loop(kernel, types, None if out is None else out.dtype, tuple(options.items()))
    if isinstance(loop, str):
        return loop
    if mask is not None:
        # Our masked copy casts as NumPy does.
        plain = type(mask) is type(out) is type(inputs[0]) is ndarray and loop.function is np.copy
        if not plain or (kind(loop.result), kind(out.dtype)) == ("f", "i"):
            return ARGUMENTS
    array = next((each for each in (out, *inputs) if type(each) is ndarray), None)
    if array is None:
        return FOREIGN
    return Ours(partial(_run, loop, inputs, out, mask), array, partial(_umpire, loop, inputs), out)


@lru_cache(1024)
def _items(*shapes: Shape) -> int:
    try:
        return prod(np.broadcast_shapes(*shapes))
    except ValueError:
        return 0


def drops_imaginary_part(source: Any = None, target: Any = None, *_: Any) -> bool:
    return (
        type(source) is ndarray
        and source.dtype.kind == "c"
        and type(target) is ndarray
        and target.dtype.kind not in "bc"
    )


def as_if_from(frame: FrameType) -> Callable[..., Any]:
    """What makes a call, as compiled code blames its warnings on the nearest Python line."""
    code = (lambda call, args, kwargs: call(*args, **kwargs)).__code__
    place = {"co_filename": frame.f_code.co_filename, "co_firstlineno": frame.f_lineno}
    return FunctionType(code.replace(**place), frame.f_globals)  # type: ignore[arg-type]


def hooked_call(theirs: Callable[..., Any]) -> Callable[..., Any]:
    """What takes the place of `cupy.ufunc.__call__`. It must cost a small call next to nothing."""
    copy = private.COPY

    @wraps(theirs)
    def hook(*args: Any, **kwargs: Any) -> Any:
        if args[0] is copy and drops_imaginary_part(*args[1:]):
            COUNTS[copy.name, "CuPy warns of this cast"] += 1
            return as_if_from(sys._getframe(1))(theirs, args, kwargs)
        items, largest = 0, args[0]
        for operand in args:
            if type(operand) is ndarray:
                size = operand.size
                # Small operands may broadcast to a large result.
                if items * size >= LEAST_ELEMENTWISE_ITEMS and operand.shape != largest.shape:
                    size = _items(largest.shape, operand.shape)
                if size > items:
                    items, largest = size, operand
        if items < LEAST_ELEMENTWISE_ITEMS and not SETTINGS.all_sizes:
            COUNTS[args[0].name, SMALL] += 1
        elif SETTINGS.on and not ASIDE.depth:
            return serve(args[0].name, _translate, theirs, args, kwargs)
        return theirs(*args, **kwargs)

    return hook


def _fill(array: Any, value: Any) -> Ours | str:
    if type(array) is not ndarray or type_of(value) is None or type(value) is ndarray:
        return FOREIGN
    if value == 0 and array.flags.c_contiguous:
        return "CuPy clears memory as fast"
    if "?" in (kind(array.dtype), kind(np.result_type(value))) or np.iscomplexobj(value):
        return DTYPE
    with np.errstate(all="ignore"):
        item = np.asarray(value, array.dtype)[()]
    if (kind(array.dtype) in "bi" and item != value) or np.isfinite(item) != np.isfinite(value):
        return ARGUMENTS  # CuPy may warn of it
    return Ours(partial(copyto, array, item), array, lambda: partial(require_close, item), array)


METHODS = {"fill": Override(_fill, LEAST_ELEMENTWISE_ITEMS)}
