"""The public functions on Dask arrays: the same functions, mapped over CuPy or NumPy chunks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.layers import ArrayBlockIdDep

import cupyops

from .limits import MAX_HOST_VALUES
from .ops.arguments import axis_numbers, choice, letters
from .ops.shuffles import MODES
from .ops.softmax import float_type, working_type
from .ops.strided_slice import basic_index

Array = Any  # A Dask array, or one of its chunks.
Axes = tuple[int, ...]
Chunks = tuple[tuple[int, ...], ...]
Options = dict[str, Any]

_INPUTS = ("x", "a", "indices")
_OPERANDS = ("b", "bias", "where", "scale", "offset")
_STATISTICS_CHUNK_BYTES = 2**27


def run(name: str, arguments: Options) -> Any:
    """Checks a call now, and gives its lazy result."""
    if name not in _BUILDERS:
        raise TypeError(
            f"{name}: Dask arrays are not supported, only by {', '.join(_BUILDERS)}; "
            f"compute the array first, or apply {name} to whole chunks with map_blocks"
        )
    options = dict(arguments)
    if options.pop("out", None) is not None:
        raise TypeError(f"{name}: out= cannot be used with Dask arrays; use the returned array")
    arrays = {
        key: _lazy(name, key, options[key])
        for key in (*_INPUTS, *_OPERANDS)
        if key in options and (key in _INPUTS or _is_array(options[key]))
    }
    options = {key: value for key, value in options.items() if key not in arrays}
    _refuse_mixed_chunks(name, arrays)
    op = getattr(cupyops, name)
    specs = {key: cupyops.Spec(array.shape, array.dtype) for key, array in arrays.items()}
    result = cupyops.validate(op, **specs, **options)
    dtype = (result[0] if isinstance(result, tuple) else result).dtype
    x, *operands = _align(list(arrays.values()))
    return _BUILDERS[name](
        op, x, dict(zip(list(arrays)[1:], operands, strict=True)), options, dtype
    )


def _is_array(value: Any) -> bool:
    return value is not None and not np.isscalar(value)


def _lazy(name: str, key: str, value: Any) -> Array:
    """A Dask array with no empty chunks, unless it is empty itself."""
    if not isinstance(value, da.Array):
        array = value if hasattr(value, "__cuda_array_interface__") else np.asarray(value)
        return da.from_array(array, chunks=-1, asarray=False)
    if math.isnan(value.size):
        raise ValueError(
            f"{name}: {key} has chunks of unknown size (shape {value.shape}); "
            "call its compute_chunk_sizes() first"
        )
    if value.size == 0:
        return da.from_array(np.empty_like(value._meta, shape=value.shape), -1, asarray=False)
    return _rechunked(value, tuple(tuple(filter(None, sizes)) for sizes in value.chunks))


def _rechunked(x: Array, chunks: Chunks) -> Array:
    return x if chunks == x.chunks else x.rechunk(chunks)


def _refuse_mixed_chunks(name: str, arrays: dict[str, Array]) -> None:
    on_host = {key: isinstance(array._meta, np.ndarray) for key, array in arrays.items()}
    if all(on_host.values()):
        return
    for key, array in arrays.items():
        travels = key in ("scale", "offset", "bias") and array.size <= MAX_HOST_VALUES
        if on_host[key] and not travels:
            raise TypeError(
                f"{name}: {key} (shape {array.shape}) is on the host, but another operand is on "
                "the GPU; move it with cupy.asarray, or map_blocks(cupy.asarray) if it is lazy"
            )


def _align(arrays: list[Array]) -> list[Array]:
    """Gives the arrays one rank and matching chunks, and the first the whole broadcast shape."""
    x, *operands = arrays
    if not operands:
        return arrays
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    if 0 in shape:  # Rechunking an empty array would make its chunks NumPy's.
        x, *operands = (array.rechunk(-1) for array in arrays)
    x = da.broadcast_to(x, shape)
    padded = [x, *(operand[(None,) * (x.ndim - operand.ndim)] for operand in operands)]
    pairs = ((array, tuple(range(x.ndim))) for array in padded)
    return list(da.unify_chunks(*itertools.chain.from_iterable(pairs))[1])


def _apply(function: Any, names: tuple[str, ...], x: Array, *chunks: Array) -> Array:
    return function(x, **dict(zip(names, chunks, strict=True)))


def _map(
    function: partial[Any],
    x: Array,
    operands: Options,
    dtype: Any,
    chunks: Chunks | None = None,
    axes: Sequence[int] | None = None,
) -> Array:
    """`function(chunk, **operands' chunks)` for each chunk, into a result with these chunks.

    `axes` are the result's: x's by their numbers, and new ones by negative numbers. Along an axis
    of x that is left out, the chunks are joined first.
    """
    own = tuple(range(x.ndim))
    axes, chunks = own if axes is None else tuple(axes), x.chunks if chunks is None else chunks
    sizes = dict(zip(axes, chunks, strict=True))
    names = [getattr(array, "name", None) for array in (x, *operands.values())]
    key = dask.base.tokenize(function, *operands, *names)
    task: Any = partial(_apply, function, tuple(operands))
    arguments: list[Any] = []
    if not operands:
        # One node that all tasks share. Dask then does not fuse each task with a chunk that is
        # already in memory, which would take it longer than the kernel runs.
        task, arguments = _call, [dask.delayed(function, f"job-{key}", traverse=False), None]
    for array in x, *operands.values():
        arguments += array, own
    return da.blockwise(
        task,
        axes,
        *arguments,
        name=f"{function.func.__name__.strip('_')}-{key}",
        meta=np.empty_like(x._meta, dtype, shape=(0,) * len(axes)),
        adjust_chunks=sizes,
        new_axes={axis: sizes[axis] for axis in axes if axis not in own},
        align_arrays=False,
        concatenate=True,
    )


def _call(function: Any, x: Array) -> Array:
    return function(x)


def _chunkwise(op: Any, x: Array, operands: Options, options: Options, dtype: Any) -> Array:
    return _map(partial(op, **options), x, operands, dtype)


def _one_hot(op: Any, x: Array, operands: Options, options: Options, dtype: Any) -> Array:
    axis = int(options["axis"]) % (x.ndim + 1)
    chunks = (*x.chunks[:axis], (int(options["num_classes"]),), *x.chunks[axis:])
    axes = (*range(axis), -1, *range(axis, x.ndim))
    return _map(partial(op, **options), x, {}, dtype, chunks, axes)


def _strided_slice(op: Any, x: Array, operands: Options, options: Options, dtype: Any) -> Array:
    """Dask indexes by views, a task for each chunk. What it can leave to the copy saves those."""
    inner: list[Any] = []
    outer, blocks = [], iter(x.numblocks)
    for entry in basic_index(x.shape, **options):
        whole = entry is not None and next(blocks) == 1 and isinstance(entry, slice)
        outer.append(slice(None) if whole else entry)
        if not isinstance(entry, int):
            inner.append(entry if whole else slice(None))
    view = x if all(entry == slice(None) for entry in outer) else x[tuple(outer)]
    inner += [slice(None)] * (view.ndim - len(inner))
    pairs = zip(view.chunks, inner, strict=True)
    chunks = tuple(tuple(len(range(size)[entry]) for size in sizes) for sizes, entry in pairs)
    bounds = ([getattr(entry, part) for entry in inner] for part in ("start", "stop", "step"))
    function = partial(op, **dict(zip(("begin", "end", "strides"), bounds, strict=True)))
    return _map(function, view, {}, dtype, chunks)


def _reorder(op: Any, x: Array, operands: Options, options: Options, dtype: Any) -> Array:
    source, target = (letters(name, options[name]) for name in ("source", "target"))
    axes = [source.index(letter) for letter in target]
    return _map(partial(op, **options), x, {}, dtype, tuple(x.chunks[a] for a in axes), axes)


def _multiples(sizes: tuple[int, ...], unit: int) -> tuple[int, ...]:
    """Chunk sizes with each boundary moved down to a multiple of `unit`."""
    bounds = sorted({0, *(bound - bound % unit for bound in itertools.accumulate(sizes))})
    return tuple(high - low for low, high in itertools.pairwise(bounds)) or (0,)


def _shuffle(op: Any, x: Array, operands: Options, options: Options, dtype: Any) -> Array:
    if "format" in options:
        block, format = int(options["block_size"]), letters("format", options["format"])
        neighbouring = choice("mode", options["mode"], MODES)
    else:
        (block,), format, neighbouring = map(int, options.values()), "fyx".rjust(x.ndim, "b"), True
    volume = block ** sum(letter in "zyx" for letter in format)
    # How many items of each axis go together, before the shuffle and after it.
    deep, wide = {"f": volume}, dict.fromkeys("zyx", block)
    before, after = (deep, wide) if op.__name__.endswith(("space", "_shuffle")) else (wide, deep)
    source, result = [], []
    for letter, sizes in zip(format, x.chunks, strict=True):
        # In mode DCR, one block's channels lie all along the feature axis.
        whole = letter == "f" and not neighbouring
        unit = before.get(letter, 1)
        source.append(_multiples((sum(sizes),) if whole else sizes, unit))
        result.append(tuple(size // unit * after.get(letter, 1) for size in source[-1]))
    return _map(partial(op, **options), _rechunked(x, tuple(source)), {}, dtype, tuple(result))


def _take_axes(x: Array, options: Options) -> tuple[Axes, bool]:
    """Resolves the option `axis` in place. Gives the axes, and whether chunks split any."""
    axes = options["axis"] = tuple(axis_numbers(options["axis"], options.pop("format"), x.ndim))
    return axes, any(x.numblocks[axis] > 1 for axis in axes)


def _per_chunk(x: Array, axes: Axes) -> Chunks:
    """The chunks of an array that holds one item for each of `x`'s chunks along `axes`."""
    return tuple(
        (1,) * len(sizes) if axis in axes else sizes for axis, sizes in enumerate(x.chunks)
    )


def _statistics(
    function: partial[Any], x: Array, operands: Options, axes: Axes, count: int, dtype: Any
) -> Array:
    """`count` statistics for each chunk, on a new first axis."""
    chunks = ((count,), *_per_chunk(x, axes))
    return _map(function, x, operands, dtype, chunks, range(-1, x.ndim))


def _merge(
    function: partial[Any], statistics: Array, axes: Axes, dtype: Any, count: int | None = None
) -> Array:
    """Calls `function` on all the statistics of a line together.

    It gives `count` results for the line, on the first axis, or else one for each chunk.
    """
    joined = (0, *(axis + 1 for axis in axes))
    sizes = [(statistics.shape[n],) if n in joined else s for n, s in enumerate(statistics.chunks)]
    if math.prod(map(max, sizes)) * statistics.itemsize > _STATISTICS_CHUNK_BYTES:
        # Chunks that are thin along the axes have statistics nearly as large as themselves.
        wanted = {n: -1 if n in joined else "auto" for n in range(statistics.ndim)}
        statistics = statistics.rechunk(wanted, block_size_limit=_STATISTICS_CHUNK_BYTES)
        sizes = statistics.chunks
    labels = [~n if n in joined else n for n in range(statistics.ndim)]
    if count is None:
        return _map(function, statistics, {}, dtype, tuple(sizes[1:]), labels[1:])
    chunks = [(1,) if n in joined else sizes[n] for n in range(1, statistics.ndim)]
    return _map(function, statistics, {}, dtype, ((count,), *chunks), labels)


def _stacked_logsumexp(a: Array, **options: Any) -> Array:
    result = cupyops.logsumexp(a, **options)
    return np.stack(result) if options["return_sign"] else result[None]


def _merged_logsumexp(parts: Array, **options: Any) -> Array:
    return _stacked_logsumexp(parts[0], b=parts[1] if len(parts) == 2 else None, **options)


def _logsumexp(op: Any, a: Array, operands: Options, options: Options, dtype: Any) -> Any:
    axes, split = _take_axes(a, options)
    keepdims, signed = options["keepdims"], bool(options["return_sign"])
    final = {"axis": axes, "keepdims": True, "return_sign": signed, "dtype": dtype}
    first = options | final
    if split:
        # Weighted terms may cancel, which would magnify the rounding of float32 partial sums.
        weighted = "b" in operands or options["b"] is not None
        first["dtype"] = (
            np.dtype("float64") if weighted else working_type(float_type(a.dtype), dtype)
        )
        first["return_sign"] = weighted
    function = partial(_stacked_logsumexp, **first)
    result = _statistics(function, a, operands, axes, 1 + first["return_sign"], first["dtype"])
    if split:
        result = _merge(partial(_merged_logsumexp, **final), result, axes, dtype, 1 + signed)
    index = [0 if axis in axes and not keepdims else slice(None) for axis in range(a.ndim)]
    return (result[(0, *index)], result[(1, *index)]) if signed else result[(0, *index)]


def _chunk_mass(x: Array, *, scale: Any, bias: Any, dtype: Any, **options: Any) -> Array:
    """A chunk's logsumexp, as a rounded value and the remainder.

    Large logits leave no bits in one number for the log of their sum.
    """
    if scale is not None or bias is not None:
        x = cupyops.convert(x, dtype, scale=scale, offset=bias)
    shape = [1 if axis in options["axis"] else extent for axis, extent in enumerate(x.shape)]
    masses = np.empty_like(x, dtype, "C", shape=(2, *shape))
    options |= {"keepdims": True, "dtype": dtype}
    rounded = cupyops.logsumexp(x, out=masses[0], **options)
    cupyops.logsumexp(x, bias=-rounded, out=masses[1], **options)
    return masses


def _chunk_shares(masses: Array, *, op: Any, axis: Axes) -> Array:
    """Each chunk's share of its line, or the log of it."""
    rounded, remainder = masses.astype("float64")
    with np.errstate(invalid="ignore", over="ignore"):
        logs = rounded - rounded.max(axis, keepdims=True) + np.nan_to_num(remainder)
    return op(logs, axis, dtype=masses.dtype)


def _scaled_to_share(
    x: Array, *, op: Any, shares: Array, place: Axes, dtype: Any, **options: Any
) -> Array:
    """A chunk's part of the result: its own distribution, weighted by its share of the line."""
    index = [slice(None)] * x.ndim
    for axis in options["axis"]:
        if shares.shape[axis] > 1:
            index[axis] = slice(place[axis], place[axis] + 1)
    share = shares[tuple(index)]
    logs = op is cupyops.log_softmax
    nothing, where = -math.inf if logs else 0.0, options.pop("where")
    # Alone, a chunk of -inf would give NaN. Masked, it gives nothing, as its share says.
    inside = share != nothing if where is None else (share != nothing) & where
    own = op(x, where=inside, dtype=share.dtype, **options)
    result = cupyops.convert(own, dtype, **{"offset" if logs else "scale": share})
    if where is not None:  # A line's NaN does not reach the entries outside.
        np.copyto(result, nothing, where=np.logical_not(where), casting="unsafe")
    return result


def _softmax(op: Any, x: Array, operands: Options, options: Options, dtype: Any) -> Array:
    axes, split = _take_axes(x, options)
    if not split:
        return _chunkwise(op, x, operands, options, dtype)
    working = working_type(float_type(x.dtype), dtype)
    function = partial(_chunk_mass, **options | {"dtype": working})
    masses = _statistics(function, x, operands, axes, 2, working)
    shares = _merge(partial(_chunk_shares, op=op, axis=axes), masses, axes, working)
    if any(shares.chunks[n] != x.chunks[n] for n in range(x.ndim) if n not in axes):
        shares = shares.rechunk(_per_chunk(x, axes))  # they were too large to keep together
    function = partial(_scaled_to_share, op=op, **options | {"dtype": dtype})
    operands = operands | {"shares": shares, "place": ArrayBlockIdDep(x.chunks)}
    return _map(function, x, operands, dtype)


_BUILDERS: dict[str, Callable[[Any, Array, Options, Options, Any], Any]] = {
    "softmax": _softmax,
    "log_softmax": _softmax,
    "logsumexp": _logsumexp,
    "one_hot": _one_hot,
    "depth_to_space": _shuffle,
    "space_to_depth": _shuffle,
    "pixel_shuffle": _shuffle,
    "pixel_unshuffle": _shuffle,
    "strided_slice": _strided_slice,
    "reorder": _reorder,
    "convert": _chunkwise,
}
