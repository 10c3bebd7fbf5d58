"""What a fused function gets in place of an array."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..accelerator.ufuncs import FUNCTIONS, agreed_loop, type_of
from ..arrays.cupy_arrays import LIBRARY
from ..core.dtypes import DType
from ..core.layout import Shape
from ..ops.elementwise import Loop, Type, encode_number
from . import graph
from .explanation import Launched
from .graph import Node
from .state import TRACE
from .tracing import Value, before_writing, lightened, ndarray, write

# Each gives its result, or None to have the call run as usual. functions.py fills them.
Handler = Callable[..., Any]
METHODS: dict[str, Handler] = {}
FUNCTION_HANDLERS: dict[Any, Handler] = {}

KERNELS = {function: kernel for kernel, function in FUNCTIONS.items()}
# Unfused calls of these names write to no argument.
READERS = frozenset(
    {
        *("T", "real", "imag", "flags", "strides", "base", "device", "mT", "view", "get", "item"),
        *("reshape", "ravel", "flatten", "transpose", "swapaxes", "squeeze", "diagonal", "tolist"),
        *("moveaxis", "expand_dims", "broadcast_to", "flip", "roll", "pad", "copy", "astype"),
        *("getitem", "matmul operator", "bool", "int", "float", "complex", "index", "repr", "str"),
    }
)
_BASIC_INDICES = {int, np.int32, np.int64, type(None), type(...)}
_GET_ITEM = ndarray.__getitem__  # without its hook
_SAFE_FLOAT = 6e4  # within float16's range


def _parts(value: Any) -> Iterable[Any]:
    if type(value) is slice:
        return value.start, value.stop, value.step
    return (
        value.values() if type(value) is dict else value if isinstance(value, list | tuple) else ()
    )


def arrays_in(value: Any) -> list[Any]:
    if isinstance(value, ndarray):  # as a stand-in claims to be
        return [value]
    return [array for part in _parts(value) for array in arrays_in(part)]


def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, ndarray):
        return change(value)
    if type(value) is dict or not arrays_in(value):
        return value
    parts = [_changed(part, change) for part in _parts(value)]
    return slice(*parts) if type(value) is slice else getattr(value, "_make", type(value))(parts)


def stand_in_for(array: Any) -> Any:
    return StandIn(graph.leaf(array)) if type(array) is ndarray else array


def as_usual(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs a call on real arrays. Fusing resumes with its results."""
    given: dict[int, StandIn] = {}

    def real(array: Any) -> Any:
        if type(array) is StandIn:
            given[id(array.evaluated(f"{name} is not fused"))] = array
            return array.array
        return array

    args, kwargs = _changed(args, real), {key: _changed(each, real) for key, each in kwargs.items()}
    if not TRACE.on:
        return function(*args, **kwargs)
    for array in arrays_in(kwargs.get("out") if name in READERS else [args, kwargs]):
        before_writing(array)
    if TRACE.log is not None and given and name not in READERS:
        TRACE.log.append(Launched("as usual", (name,)))
    result = TRACE.aside(function, *args, **kwargs)
    if not given or name == "asarray":  # which is the way to a real array
        return result
    return _changed(
        result, lambda each: given[id(each)] if id(each) in given else stand_in_for(each)
    )


def node_of(operand: Any, dtype: DType) -> Node:
    """A number is to count as `dtype`, and raises OverflowError if it cannot."""
    if type(operand) is StandIn:
        return operand.node
    if type(operand) is ndarray:
        return graph.leaf(operand)
    if type(operand) is not float or not abs(operand) < _SAFE_FLOAT:
        encode_number("", dtype, operand)
    return Node(None, (), (), dtype, operand)


def _fits(node: Node, out: Any) -> bool:
    if (
        type(out) not in (StandIn, ndarray)
        or np.broadcast_shapes(node.shape, out.shape) != out.shape
    ):
        return False
    array = out.array if type(out) is StandIn else out
    return array is None or (array.size and 0 not in array.strides)


@lru_cache(4096)
def _applied(
    function: Any, out: DType | None, options: Any, squares: bool, *forms: tuple[Type | None, Shape]
) -> tuple[Loop, Shape] | None:
    """The loop and the result's shape, for operands of these types and shapes."""
    types = tuple([each for each, _ in forms if each is not None])
    if len(types) < len(forms) or function not in KERNELS:
        return None
    loop = agreed_loop(KERNELS[function], types, out, options, False)
    shape = np.broadcast_shapes(*[shape for _, shape in forms])
    if isinstance(loop, str) or 0 in shape:
        return None
    return (Loop(np.square, loop.inputs[:1], loop.result) if squares else loop), shape


def apply(function: Any, operands: tuple[Any, ...], out: Any = None, **options: Any) -> Any:
    """A ufunc, or NumPy's where, clip or copy. None if it cannot be fused, or is a bad call."""
    forms, has_array = [], False
    for each in operands:
        if type(each) is StandIn:
            each = each.node
        elif type(each) is not ndarray:
            forms.append((type_of(each), ()))
            continue
        forms.append((each.dtype, each.shape))
        has_array = True
    if not (has_array and TRACE.on):
        return None
    squares = function is np.power and type(operands[1]) in (int, float) and operands[1] == 2
    try:
        written = None if out is None else out.dtype
        if not (found := _applied(function, written, tuple(options.items()), squares, *forms)):
            return None
        loop, shape = found
        node = Node(loop, tuple(map(node_of, operands, loop.inputs)), shape, loop.result)
        if out is not None and not _fits(node, out):
            return None
    except (AttributeError, TypeError, ValueError, OverflowError):
        return None
    if out is None:
        return StandIn(lightened(node))
    copied = function is np.copy and type(operands[0]) is StandIn
    write(out, lightened(node), operands[0] if copied else None)
    return out


def call_ufunc(function: Any, theirs: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`theirs` is CuPy's or NumPy's form of NumPy's function."""
    count, options = theirs.nin, kwargs.copy()  # type: ignore[attr-defined]
    out = options.pop("out", None)
    outs = [*args[count:], *(out if type(out) is tuple else () if out is None else [out])]
    if len(args) >= count and len(outs) <= 1 and {"dtype", "casting"}.issuperset(options):
        result = apply(function, args[:count], *outs, **options)
        if result is not None:
            return result
    return as_usual(theirs.__name__, theirs, *args, **kwargs)


def _is_basic(index: Any) -> bool:
    for entry in index if type(index) is tuple else (index,):
        if not _BASIC_INDICES.issuperset(
            map(type, _parts(entry) if type(entry) is slice else [entry])
        ):
            return False
    return True


def assign(target: Any, index: Any, value: Any) -> None:
    """`target[index] = value`, of which at least one is a stand-in."""
    if type(value) is StandIn and type(target) in (StandIn, ndarray) and _is_basic(index):
        view = target if index is ... else target[index]
        if _is_same_memory(view, value) or apply(np.copy, (value,), view) is not None:
            return
    as_usual("assignment", operator.setitem, target, index, value)


def _is_same_memory(first: Any, second: StandIn) -> bool:
    """As at the end of `x[1:] += y`."""
    array = first.array if type(first) is StandIn else first
    if array is None or second.array is None:
        return False
    return LIBRARY.inspect(array) == LIBRARY.inspect(second.array)


def _handled(name: str, handler: Handler | None, theirs: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = None
    if handler and TRACE.on:
        # CuPy may take arguments that we do not, or else gives its own error.
        with suppress(TypeError, ValueError, IndexError):
            result = handler(*args, **kwargs)
    return as_usual(name, theirs, *args, **kwargs) if result is None else result


def call_function(function: Any, theirs: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`theirs` runs the function, without its hook if it has one."""
    fusable = StandIn in map(type, args)
    handler = FUNCTION_HANDLERS.get(function) if fusable else None
    result = _handled(function.__name__, handler, theirs, *args, **kwargs)
    return None if result is NOTHING else result


NOTHING = object()  # the result of a handler whose function returns None


class StandIn(Value):
    """It passes for a `cupy.ndarray`, except in compiled code."""

    __slots__ = ()
    __array_priority__ = 1000
    __hash__ = None  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return ndarray

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        as_usual("setting shape", setattr, self, "shape", shape)
        self.node = graph.leaf(self.array)

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.node.shape)

    @property
    def size(self) -> int:
        return math.prod(self.node.shape)

    @property
    def T(self) -> Any:
        return self.transpose()

    def view_by(self, node: Node | None, take: Callable[[Any], Any]) -> Any:
        """A pending view of a pending array, if there is a node for it."""
        return node and StandIn(lightened(node), (self, take))

    def __getattr__(self, name: str) -> Any:
        if callable(method := getattr(ndarray, name)):
            return partial(_handled, name, METHODS.get(name), method, self)
        return as_usual(name, operator.attrgetter(name), self)

    def __cupy_get_ndarray__(self) -> Any:
        array = self.evaluated("CuPy asks for it")
        before_writing(array)
        return array

    def __dlpack_device__(self) -> Any:
        """Of any array that it is computed from."""
        return next(each for each in self.node.held() if type(each) is ndarray).__dlpack_device__()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__":
            return call_ufunc(ufunc, ufunc, *args, **kwargs)
        return as_usual(ufunc.__name__, getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_function(function, function, *args, **kwargs)

    def __getitem__(self, index: Any) -> Any:
        view = None
        if TRACE.on and _is_basic(index):
            if self.array is not None:
                return StandIn(graph.leaf(_GET_ITEM(self.array, index)))
            view = self.view_by(graph.indexed(self.node, index), operator.itemgetter(index))
        return as_usual("getitem", operator.getitem, self, index) if view is None else view

    def __rdivmod__(self, other: Any) -> Any:
        return as_usual("divmod", divmod, other, self)

    __setitem__ = assign

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> Any:
        return self.evaluated("it is pickled").__reduce__()


def _operator(name: str, function: Any, form: str) -> Callable[..., Any]:
    theirs = getattr(operator, f"__{form.strip('r')}{name}__")
    label = "matmul operator" if theirs is operator.matmul else name

    def method(self: StandIn, *others: Any) -> Any:
        operands = (*others, self) if form == "r" else (self, *others)
        result = apply(function, operands, self if form == "i" else None)
        return as_usual(label, theirs, *operands) if result is None else result

    return method


def _part(name: str) -> property:
    return property(
        lambda self: as_usual(name, getattr, self, name),
        lambda self, value: as_usual(f"setting {name}", setattr, self, name, value),
    )


def _conversion(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: as_usual(function.__name__, function, self, *args)


_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": None,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_ONE_WAY = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}
for _name, _function in (_ARITHMETIC | _ONE_WAY).items():
    for _form in ("", "r", "i") if _name in _ARITHMETIC else ("",):
        setattr(StandIn, f"__{_form}{_name}__", _operator(_name, _function, _form))
for _name in "real", "imag":
    setattr(StandIn, _name, _part(_name))
for _convert in (bool, int, float, complex, repr, str, format, divmod, operator.index):
    setattr(StandIn, f"__{_convert.__name__}__", _conversion(_convert))
