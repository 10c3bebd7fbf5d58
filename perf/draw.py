"""Draw random large cases. A seed gives the same cases on any machine."""

import math
import re
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from perf.cases import MOVES, Case, Operand, parse
from perf.floor import Rates, floor_us, needs_two_reads
from perf.reductions import REDUCTIONS, Reduction

# Sizes are drawn against an H100's rates, not measured ones, which would vary from run to run.
NOMINAL_RATES = Rates(copy=3.01e6, memset=3.24e6)
FLOOR_RANGE_US = (40, 200)

SHUFFLES = ("depth_to_space", "space_to_depth")
FLOATS = ("float16", "float16", "bfloat16", "float32", "float32", "float32", "float64")
ITEMS = ("uint8", "uint8", "uint16", "float16", "bfloat16", "float32", "float32", "float64")
INDICES = ("int8", "uint8", "int16", "uint16", "int32", "int32", "int64", "int64")
HOT = ("bool", "int8", "uint8", "float16", "bfloat16", "int32", "float32", "float32", "int64")
INEXACT = (*FLOATS, "complex64", "complex128")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
NUMBERS = (*INEXACT, "bool", *INTEGERS)
RANKS = (1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5)
FORMATS = ("bfyx", "bfyx", "bfyx", "byxf", "byxf", "byxf", "yxfb", "bfzyx", "bfx")
CONVERSIONS = (
    ("uint8", "float16"),
    ("uint8", "float32"),
    ("uint8", "bfloat16"),
    ("uint16", "float32"),
    ("float16", "uint8"),
    ("float32", "uint8"),
    ("float32", "float16"),
    ("float16", "float32"),
    ("float64", "float32"),
)
# The kinds of dtype that each takes.
ELEMENTWISE = {
    "x + y": "bifc",
    "x - y": "ifc",
    "x * y": "bif",
    "x / y": "f",
    "x & y": "bi",
    "x * 3": "if",
    "x > 1": "if",
    "x == y": "bifc",
    "xp.maximum(x, y)": "bif",
    "xp.abs(x)": "ifc",
    "xp.sqrt(x)": "f",
    "xp.exp(x)": "f",
    "xp.log(x)": "f",
    "xp.where(m, x, y)": "bifc",
    "xp.clip(x, 1, 99)": "i",
    "xp.astype(x, 'float64')": "bi",
    "xp.astype(x, 'int16')": "f",
}
ORDER = (
    *["xp.median(x, axis={axis})", "xp.top_k(x, {k}, axis={axis})[0]"] * 2,
    "xp.nanmedian(x, axis={axis})",
    "xp.percentile(x, {q}, axis={axis})",
    "xp.nanquantile(x, {share}, axis={axis})",
    "xp.sort(x, axis={axis})",
    "xp.argsort(x, axis={axis})",
)
STEPS = (
    *("{a} + {b}", "{a} * {b}", "{a} * 0.5 + 1", "xp.maximum({a}, {b})", "xp.tanh({a})"),
    *("xp.sqrt(xp.abs({a}) + 1)", "{a} / (1 + {b} * {b})", "xp.exp(-xp.abs({a}))"),
    "{a} - xp.mean({a}, axis={axis}, keepdims=True)",
    "{a} / (1 + xp.std({a}, axis={axis}, keepdims=True))",
)

Entry = dict[str, Any]


def _log_uniform(random: Random, low: float, high: float) -> float:
    return low * (high / low) ** random.random()


def _count(random: Random, dtype: str) -> float:
    """A number of items whose floor is likely to be in range."""
    return _log_uniform(random, 50e6, 600e6) / np.dtype(dtype).itemsize


def _shape(random: Random, count: float, rank: int) -> list[int]:
    """Split about `count` items over the axes, at random in the logarithm."""
    weights = [random.expovariate(1) for _ in range(rank)]
    shape = [max(2, round(count ** (weight / sum(weights)))) for weight in weights]
    if rank > 1 and random.random() < 0.15:
        shape[-1] = random.choice((2, 3, 3, 4))  # Pixels, coordinates.
    shape = [2 ** round(math.log2(size)) if random.random() < 0.15 else size for size in shape]
    longest = shape.index(max(shape))
    shape[longest] = max(2, round(shape[longest] * count / math.prod(shape)))
    return shape


def _cut(random: Random, extent: int, crop: float, step: float, flip: float) -> tuple[int, list]:
    """A stored extent, and the bounds of a slice that takes `extent` items from it."""
    stride = random.choice((2, 2, 3)) if random.random() < step else 1
    margin = max(1, extent // 4) if random.random() < crop else 0
    first, after = random.randint(0, margin), random.randint(0, margin)
    last = first + (extent - 1) * stride
    if random.random() < flip:
        return last + stride + after, [last, first - 1 if first else None, -stride]
    return last + stride + after, [first, last + 1, stride]


def _sliced(random: Random, shape: list[int], crop: float, step: float, flip: float) -> Entry:
    stored, index = zip(*(_cut(random, extent, crop, step, flip) for extent in shape), strict=True)
    return {"shape": list(stored), "index": list(index)}


def _stored(
    random: Random, shape: list[int], dtype: str, permuted: float = 0.0, sliced: float = 0.0
) -> Entry:
    """An array with a view of the given shape. The last two arguments are probabilities."""
    entry: Entry = {"shape": shape, "dtype": dtype}
    if len(shape) > 1 and random.random() < permuted:
        axes = list(range(len(shape)))
        while axes == sorted(axes):
            random.shuffle(axes)
        entry |= {"shape": [shape[axes.index(axis)] for axis in sorted(axes)], "axes": axes}
    if random.random() < sliced:
        entry |= _sliced(random, entry["shape"], crop=0.5, step=0.1, flip=0.15)
    if random.random() < 0.25:
        entry["offset"] = random.randint(1, 15)
    return entry


def _case(op: str, stored: Entry, args: Entry, **operands: Entry) -> Entry:
    if "axes" in stored:
        args = args | {"axes": stored.pop("axes")}
    return {"op": op, **stored, "args": args} | ({"operands": operands} if operands else {})


def _destination(random: Random, shape: list[int], dtype: str) -> Entry:
    sliced = _sliced(random, shape, crop=0.6, step=0.05, flip=0.05)
    return {"kind": "destination", "dtype": dtype, **sliced}


def _lines(random: Random, dtype: str) -> tuple[list[int], Any]:
    """A shape, and the axis or axes to reduce."""
    rank = random.choice(RANKS)
    shape = _shape(random, _count(random, dtype), rank)
    axis: Any = random.choice((rank - 1, random.randrange(rank), random.randrange(rank)))
    if rank > 2 and random.random() < 0.15:
        axis = sorted(random.sample(range(rank), random.randint(2, rank - 1)))
    return shape, axis


def _softmax(random: Random) -> Entry:
    dtype = random.choice(FLOATS)
    shape, axis = _lines(random, dtype)
    op = random.choice(("softmax", "softmax", "log_softmax", "logsumexp"))
    return _case(op, _stored(random, shape, dtype, permuted=0.15, sliced=0.1), {"axis": axis})


def _numpy_takes(op: str, shape: list[int], dtype: str, axis: Any) -> bool:
    options = {"axis": tuple(axis) if isinstance(axis, list) else axis}
    try:
        Reduction(op, tuple(shape), np.dtype(dtype), options).result_dtype()
    except (TypeError, ValueError):
        return False
    return True


def _reduce(random: Random) -> Entry:
    op = random.choice(REDUCTIONS)
    skips_nan = op.startswith("nan")
    for _ in range(100):
        dtype = random.choice(INEXACT if skips_nan else NUMBERS)
        shape, axis = _lines(random, dtype)
        axis = None if random.random() < 0.08 else axis
        if _numpy_takes(op, shape, dtype, axis):
            stored = _stored(random, shape, dtype, permuted=0.15, sliced=0.1)
            stored |= {"nan": random.choice((0.01, 0.05, 0.3))} if skips_nan else {}
            return _case(op, stored, {"axis": axis})
    raise ValueError(f"NumPy's {op} takes none of the drawn calls")


def _shuffle(random: Random, op: str, dtype: str) -> Entry:
    letters, block = random.choice(FORMATS), random.randint(2, 5)
    volume = block ** (len(letters) - 2)
    channels = random.choice((1, 3, 3, round(_log_uniform(random, 2, 128))))
    batch = round(_log_uniform(random, 1, 64))
    pixels = max(8, _count(random, dtype) / (batch * channels * volume))
    side = pixels ** (1 / (len(letters) - 2))
    extents = {letter: max(2, round(side * _log_uniform(random, 0.5, 2))) for letter in "zyx"}
    if op == "depth_to_space":
        channels *= volume
    else:
        extents = {letter: extent * block for letter, extent in extents.items()}
    shape = [(extents | {"b": batch, "f": channels})[letter] for letter in letters]
    args = {"block_size": block, "format": letters, "mode": random.choice(("DCR", "CRD"))}
    return _case(op, _stored(random, shape, dtype), args)


def _copy(random: Random) -> Entry:
    op = random.choice((*SHUFFLES, *["strided_slice"] * 2, *["ascontiguousarray"] * 3, "copyto"))
    dtype = random.choice(ITEMS)
    if op in SHUFFLES:
        return _shuffle(random, op, dtype)
    shape = _shape(random, _count(random, dtype), random.randint(2, 6))
    if op == "ascontiguousarray":
        return _case(op, _stored(random, shape, dtype, permuted=1, sliced=0.2), {})
    if op == "copyto":
        source = _stored(random, shape, dtype, permuted=0.5, sliced=0.2)
        return _case(op, source, {}, out=_destination(random, shape, dtype))
    sliced = _sliced(random, shape, crop=0.6, step=0.2, flip=0.2)
    bounds = map(list, zip(*sliced["index"], strict=True))
    args = dict(zip(("begin", "end", "strides"), bounds, strict=True))
    return _case(op, _stored(random, sliced["shape"], dtype), args)


def _index_dtype(random: Random, classes: int) -> str:
    return random.choice([dtype for dtype in INDICES if np.iinfo(dtype).max >= classes - 1])


def _one_hot(random: Random) -> Entry:
    dtype, rank = random.choice(HOT), random.randint(1, 4)
    classes = round(_log_uniform(random, 2, random.choice((40, 1000, 60000))))
    shape = _shape(random, _count(random, dtype) / classes, rank)
    stored = _stored(random, shape, _index_dtype(random, classes), permuted=0.05, sliced=0.05)
    axis = random.choice((-1, random.randint(0, rank), random.randint(0, rank)))
    return _case("one_hot", stored, {"num_classes": classes, "axis": axis, "dtype": dtype})


def _convert(random: Random) -> Entry:
    source, target = random.choice(CONVERSIONS)
    shape = _shape(random, _count(random, source), random.randint(2, 5))
    args: Entry = {"dtype": target}
    operands = {}
    if target == "uint8":
        args["scale"] = 255.0
    elif random.random() < 0.8:
        channel = shape.index(min(shape))
        along = [shape[channel]] + [1] * (len(shape) - channel - 1)
        per_channel = {"kind": "uniform", "shape": along, "dtype": "float32"}
        operands = {"scale": per_channel, "offset": per_channel}
    if random.random() < 0.15:
        operands["out"] = _destination(random, shape, target)
    stored = _stored(random, shape, source, permuted=0.7, sliced=0.2)
    return _case("convert", stored, args, **operands)


def _broadcast_shape(random: Random, shape: list[int], axis: int) -> list[int]:
    """Along the reduced axis alone, as class priors are, or along some others too."""
    chance = random.choice((0, 0.5))
    return [
        extent if place == axis or random.random() < chance else 1
        for place, extent in enumerate(shape)
    ]


def _fused(random: Random) -> Entry:
    op = random.choice(
        ("convert",) * 3
        + ("softmax", "softmax", "log_softmax", "logsumexp", "softmax_argmax")
        + ("softmax_backward", "log_softmax_backward", "cross_entropy", "cross_entropy")
    )
    if op == "convert":
        return _convert(random)
    dtype, rank = random.choice(FLOATS), random.randint(2, 4)
    shape = _shape(random, _count(random, dtype), rank)
    axis = random.choice((rank - 1, random.randrange(rank)))
    stored = _stored(random, shape, dtype, permuted=0.1, sliced=0.05)
    args: Entry = {"axis": axis}
    operands = {}
    if op.endswith("backward"):
        # A forward result lies in memory in the order of its input.
        layout = Operand.parse(stored | {"kind": "values", "axes": ()}).stand_in().shape
        kind = "probabilities" if op == "softmax_backward" else "log_probabilities"
        operands["y"] = {"kind": kind, "shape": list(layout), "dtype": dtype}
        operands["y"] |= {"axes": stored["axes"]} if "axes" in stored else {}
    elif op == "cross_entropy":
        args["reduction"] = random.choice(("none", "mean", "sum"))
        args["return_grad"] = random.random() < 0.75
        labels = {"kind": "labels", "dtype": _index_dtype(random, shape[axis])}
        operands["labels"] = labels | {"shape": shape[:axis] + shape[axis + 1 :]}
    elif op != "softmax_argmax":
        extras = random.sample(("scale", "bias", "where"), random.randint(1, 3))
        if "scale" in extras:
            args["scale"] = random.choice((0.125, 0.75, -2.5))
        if "bias" in extras:
            along = _broadcast_shape(random, shape, axis)
            operands["bias"] = {"kind": "uniform", "shape": along, "dtype": dtype}
        if "where" in extras:
            along = _broadcast_shape(random, shape, axis)
            operands["where"] = {"kind": "mask", "shape": along, "dtype": "bool"}
        if dtype != "float64" and random.random() < 0.15:
            args["dtype"] = "float16" if dtype == "float32" else "float32"
    return _case(op, stored, args, **operands)


def _elementwise(random: Random) -> Entry:
    dtype = random.choice((*NUMBERS, "float32", "float32", "uint8"))
    kind = "f" if dtype == "bfloat16" else np.dtype(dtype).kind.replace("u", "i")
    code = random.choice([code for code, kinds in ELEMENTWISE.items() if kind in kinds])
    shape = _shape(random, _count(random, dtype) / 2, random.choice(RANKS))
    inputs = {"x": _stored(random, shape, dtype, permuted=0.1, sliced=0.15) | {"positive": True}}
    if " y" in code:
        own = [extent if random.random() < 0.5 else 1 for extent in shape]
        own = own if random.random() < 0.4 else shape
        inputs["y"] = _stored(random, own, dtype, permuted=0.1, sliced=0.1)
    if "(m" in code:
        inputs["m"] = _stored(random, shape, "bool")
    return {"family": "elementwise", "inputs": inputs, "code": code}


def _move(random: Random) -> Entry:
    op, dtype = random.choice(MOVES), random.choice((*ITEMS, "complex64"))
    rank = random.choice(RANKS)
    shape, axis = _shape(random, _count(random, dtype) / 2, rank), random.randrange(rank)
    some = sorted(random.sample(range(rank), random.randint(1, min(rank, 2))))
    inputs = {"x": _stored(random, shape, dtype, permuted=0.05, sliced=0.1)}
    if op in ("concatenate", "stack"):
        for name in "yzw"[: random.choice((1, 1, 2, 3))]:
            own = shape.copy()
            own[axis] = own[axis] if op == "stack" else random.randint(1, own[axis])
            inputs[name] = _stored(random, own, dtype, sliced=0.05)
        axis = random.randint(0, rank) if op == "stack" else axis
        arguments = f"[{', '.join(inputs)}], axis={axis}"
    elif op == "pad":
        widths = [round(_log_uniform(random, 1, max(1, extent / 2))) for extent in shape]
        pairs = [(width, width) if n in some else (0, 0) for n, width in enumerate(widths)]
        mode = random.choice(("constant", "constant", "edge", "reflect", "symmetric", "wrap"))
        arguments = f"x, {tuple(pairs)}, mode={mode!r}"
    elif op == "roll":
        arguments = f"x, {tuple(random.randrange(1, shape[n]) for n in some)}, axis={tuple(some)}"
    elif op == "fft.fftshift":
        arguments = f"x, axes={tuple(some)}"
    elif op == "tile":
        arguments = f"x, {tuple(random.randint(2, 4) if n in some else 1 for n in range(rank))}"
    elif op == "repeat":
        arguments = f"x, {random.randint(2, 5)}, axis={axis}"
    else:
        picks = shape if op == "take_along_axis" else [shape[axis]]
        inputs["i"] = {
            "shape": picks,
            "dtype": random.choice(("int32", "int64")),
            "below": shape[axis],
        }
        arguments = f"x, i, axis={axis}"
    return {"family": "move", "inputs": inputs, "code": f"xp.{op}({arguments})"}


def _along_axis(random: Random, family: str, dtype: str, code: str) -> Entry:
    shape, axis = _lines(random, dtype)
    axis = axis[0] if isinstance(axis, list) else axis
    stored = _stored(random, shape, dtype, permuted=0.15, sliced=0.1)
    stored |= {"nan": random.choice((0.01, 0.05, 0.3))} if "nan" in code else {}
    k, q = round(_log_uniform(random, 1, min(shape[axis], 256))), random.randint(1, 99)
    code = code.format(k=k, q=q, share=q / 100, axis=axis)
    return {"family": family, "inputs": {"x": stored}, "code": code}


def _scan(random: Random) -> Entry:
    op = random.choice(("cumsum",) * 4 + ("nancumsum", "cumprod"))
    dtype = random.choice(NUMBERS if op == "cumsum" else INEXACT if "nan" in op else INTEGERS)
    return _along_axis(random, "scan", dtype, f"xp.{op}(x, axis={{axis}})")


def _order(random: Random) -> Entry:
    code = random.choice(ORDER)
    dtype = random.choice(FLOATS if "nan" in code else (*FLOATS, "uint8", "uint16", "int32"))
    return _along_axis(random, "order", dtype, code)


def _function(random: Random) -> Entry:
    dtype = random.choice(("float16", "float32", "float32", "float32", "float64"))
    shape = _shape(random, _count(random, dtype) / 2, random.choice(RANKS))
    axis = random.choice((len(shape) - 1, random.randrange(len(shape))))
    names, statements = ["x"], []
    for number in range(random.randint(2, 6)):
        other = random.choice([*names, "y", "w"])
        step = random.choice(STEPS).format(a=names[-1], b=other, axis=axis)
        statements.append(f"v{number} = {step}")
        names.append(f"v{number}")
    result = random.choice(("{a}", "{a}", "xp.mean({a}, axis={axis})", "xp.max({a}, axis={axis})"))
    code = "; ".join([*statements, result.format(a=names[-1], axis=axis)])
    inputs = {"x": _stored(random, shape, dtype, permuted=0.05, sliced=0.1)}
    for name, own in ("y", shape), ("w", shape[-1:]):
        if re.search(rf"\b{name}\b", code):
            inputs[name] = _stored(random, own, dtype)
    return {"family": "function", "inputs": inputs, "code": code}


DRAWERS: dict[str, Callable[[Random], Entry]] = {
    "softmax": _softmax,
    "copy": _copy,
    "one_hot": _one_hot,
    "fused": _fused,
    "reduce": _reduce,
    "elementwise": _elementwise,
    "move": _move,
    "scan": _scan,
    "order": _order,
    "function": _function,
}


def _nominal_floor_us(case: Case) -> float:
    """A gradient counts in the logits' dtype, so that its widening changes no seed's cases."""
    if case.op == "cross_entropy":
        case = Case(case.source | {"args": case.source["args"] | {"grad_scale": 1.0}})
    return floor_us(case, NOMINAL_RATES)


def draw(family: str, seed: int, count: int = 100) -> list[Case]:
    """`count` cases that one read can serve, and those too large for it that came up meanwhile."""
    random = Random(f"{family} {seed}")
    cases: list[Case] = []
    while count:
        entry = DRAWERS[family](random)
        if any(
            math.prod(each["shape"]) > 2**32 for each in entry.get("inputs", {"": entry}).values()
        ):
            continue  # far out of range, and too large even to describe
        case = parse({"name": f"{family}_{len(cases)}"} | entry)
        if FLOOR_RANGE_US[0] <= _nominal_floor_us(case) <= FLOOR_RANGE_US[1]:
            cases.append(case)
            count -= not needs_two_reads(case)
    return cases
