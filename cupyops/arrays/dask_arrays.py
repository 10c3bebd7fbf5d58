"""Dask arrays: checks a call at once, and lets the op's rule map it over CuPy or NumPy chunks."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.layers import ArrayBlockIdDep

from ..core.layout import dense_strides
from ..core.limits import MAX_HOST_VALUES
from ..core.operation import OPERATIONS, Kind, Operation
from ..core.request import USER_ERRORS, Layout, Request, in_context
from ..core.values import as_array, host_layout, plain, refuse_masked
from .numpy_arrays import check_host_values

Array = Any  # A Dask array, or one of its chunks.
Axes = tuple[int, ...]
Chunks = tuple[tuple[int, ...], ...]

_STATISTICS_CHUNK_BYTES = 2**27
_MOST_COMBINED = 32  # chunks in one task


def call(operation: Operation, operands: Sequence[Any], options: tuple[Any, ...]) -> Any:
    layouts: list[Layout] = []
    try:
        if not (operation.on_chunks or operation.in_dask):
            able = [each for each in OPERATIONS.values() if each.on_chunks or each.in_dask]
            supported = ", ".join(each.name for each in able)
            raise TypeError(
                f"Dask arrays are not supported, only by {supported}; compute the array first, "
                f"or apply {operation.name} to whole chunks with map_blocks"
            )
        if operation.written(operands):
            raise TypeError("out= cannot be used with Dask arrays; use the returned array")
        given, options = dict(zip(operation.operands, operands, strict=True)), plain(options)
        arrays = {
            name: _lazy(name, given[name])
            for name, kind in operation.operands.items()
            if kind in (Kind.INPUT, Kind.LABELS) or _is_array(kind, given[name])
        }
        _refuse_mixed_chunks(operation, arrays)
        for name, operand in given.items():
            if name in arrays:
                shape, dtype = arrays[name].shape, arrays[name].dtype
                layouts.append((shape, dense_strides(shape, dtype.itemsize), dtype, 0, None))
            else:
                layouts.append(None if operand is None else host_layout(name, operand))
        job = Request(operation, layouts, options).job()
        check_host_values(job, operation, operands)
        if not operation.on_chunks:
            result = _call_dasks_own(operation, operation.arguments(operands, options))
            if result.shape != job.results[0].shape:  # as from a pad that is wider than its array
                raise ValueError(f"Dask's function gives the wrong shape, {result.shape}, here")
            return result
        others = {
            n: v for n, v in operation.arguments(operands, options).items() if n not in arrays
        }
        return operation.on_chunks(ChunkedCall(operation, arrays, others, job.results[0].dtype))
    except USER_ERRORS as error:
        raise in_context(error, operation, layouts) from None


def _call_dasks_own(operation: Operation, arguments: dict[str, Any]) -> Any:
    """Dask's functions lack some of NumPy's parameters, so defaults are left out."""
    defaults = {n: p.default for n, p in inspect.signature(operation.function).parameters.items()}
    first = arguments.pop(next(iter(defaults)))
    given = {
        name: value
        for name, value in arguments.items()
        if not isinstance(value, int | str | None) or value != defaults.get(name)
    }
    return operation.in_dask and operation.in_dask(da, first, **given)


def _is_array(kind: Kind, value: Any) -> bool:
    return kind is not Kind.NUMBER and value is not None and not np.isscalar(value)


def _lazy(name: str, value: Any) -> Array:
    """A Dask array with no empty chunks, unless it is empty itself."""
    if not isinstance(value, da.Array):
        array = value if hasattr(value, "__cuda_array_interface__") else as_array(name, value)
        return da.from_array(array, chunks=-1, asarray=False)
    refuse_masked(name, value._meta)
    if math.isnan(value.size):
        raise ValueError(
            f"{name} has chunks of unknown size (shape {value.shape}); "
            "call its compute_chunk_sizes() first"
        )
    if value.size == 0:
        return da.from_array(np.empty_like(value._meta, shape=value.shape), -1, asarray=False)
    return _rechunked(value, tuple(tuple(filter(None, sizes)) for sizes in value.chunks))


def _rechunked(x: Array, chunks: Chunks) -> Array:
    return x if chunks == x.chunks else x.rechunk(chunks)


def _refuse_mixed_chunks(operation: Operation, arrays: dict[str, Array]) -> None:
    on_host = {name: isinstance(array._meta, np.ndarray) for name, array in arrays.items()}
    if all(on_host.values()):
        return
    for name, array in arrays.items():
        most = {Kind.VALUES: MAX_HOST_VALUES, Kind.SINGLE: 1}.get(operation.operands[name], -1)
        if on_host[name] and array.size > most and operation.operands[name] is not Kind.INDICES:
            raise TypeError(
                f"{name} (shape {array.shape}) is on the host, but another operand is on "
                "the GPU; move it with cupy.asarray, or map_blocks(cupy.asarray) if it is lazy"
            )


def _common_chunks(arrays: list[Array]) -> Chunks:
    """Of the broadcast shape, with a boundary wherever any of the arrays has one."""
    shape, chunks = np.broadcast_shapes(*(array.shape for array in arrays)), []
    for axis, extent in enumerate(shape):
        spanning = [array.chunks[axis] for array in arrays if array.shape[axis] == extent]
        bounds = sorted({0, *itertools.chain(*map(itertools.accumulate, spanning))})
        # Rechunking an empty array would make its chunks NumPy's.
        sizes = [extent] if 0 in shape else [b - a for a, b in itertools.pairwise(bounds)]
        chunks.append(tuple(sizes))
    return tuple(chunks)


def _broadcast(x: Array, **others: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, *[a.shape for a in others.values()]))


def _apply(function: Any, names: tuple[str, ...], x: Array, *chunks: Array) -> Array:
    return function(x, **dict(zip(names, chunks, strict=True)))


def _call(function: Any, x: Array) -> Array:
    return function(x)


class ChunkedCall:
    """A checked call, and the means to build its graph.

    `x` has the whole broadcast shape, and the other array `operands` its rank and matching chunks.
    `options` are all the remaining arguments, and `dtype` is that of the first result.
    """

    library = da
    rechunked = staticmethod(_rechunked)

    def __init__(
        self, operation: Operation, arrays: dict[str, Array], options: dict[str, Any], dtype: Any
    ) -> None:
        self.function, self.options, self.dtype = operation.function, options, dtype
        self.x, self.operands = arrays.pop(operation.first), arrays
        if not arrays:
            return
        rank = max(array.ndim for array in (self.x, *arrays.values()))
        padded = [a[(None,) * (rank - a.ndim)] for a in (self.x, *arrays.values())]
        chunks = _common_chunks(padded)
        for position, array in enumerate(padded):
            own = [c if sum(c) == n else (n,) for c, n in zip(chunks, array.shape, strict=True)]
            padded[position] = _rechunked(array, tuple(own))
        self.x, self.operands = padded[0], dict(zip(arrays, padded[1:], strict=True))
        if self.x.chunks != chunks:
            self.x = self.map(partial(_broadcast), self.x, self.operands, self.x.dtype, chunks)

    def chunkwise(self, chunks: Chunks | None = None, axes: Sequence[int] | None = None) -> Array:
        """The call itself on each chunk."""
        function = partial(self.function, **self.options)
        return self.map(function, self.x, self.operands, self.dtype, chunks, axes)

    @staticmethod
    def map(
        function: partial[Any],
        x: Array,
        operands: dict[str, Array],
        dtype: Any,
        chunks: Chunks | None = None,
        axes: Sequence[int] | None = None,
    ) -> Array:
        """`function(chunk, **operands' chunks)` for each chunk, into a result with these chunks.

        `axes` are the result's: x's by their numbers, and new ones by negative numbers. Along an
        axis of x that is left out, the chunks are joined first.
        """
        own = tuple(range(x.ndim))
        axes, chunks = own if axes is None else tuple(axes), x.chunks if chunks is None else chunks
        sizes = dict(zip(axes, chunks, strict=True))
        names = [getattr(array, "name", None) for array in (x, *operands.values())]
        key = dask.base.tokenize(function, *operands, *names)
        task: Any = partial(_apply, function, tuple(operands))
        arguments: list[Any] = []
        name, plans_queries = function.func.__name__.strip("_"), da.array_expr_enabled()
        if not operands and not plans_queries:
            # One node that all tasks share. Dask then does not fuse each task with a chunk that is
            # already in memory, which would take it longer than the kernel runs.
            task, arguments = _call, [dask.delayed(function, f"job-{key}", traverse=False), None]
        for array in x, *operands.values():
            arguments += array, own
        return da.blockwise(
            task,
            axes,
            *arguments,
            # Query planning tells the expressions that it has rewritten by their names.
            **({"token": name} if plans_queries else {"name": f"{name}-{key}"}),
            meta=np.empty_like(x._meta, dtype, shape=(0,) * len(axes)),
            adjust_chunks=sizes,
            new_axes={axis: sizes[axis] for axis in axes if axis not in own},
            align_arrays=False,
            concatenate=True,
        )

    def places(self) -> Any:
        """An operand that tells each chunk of `x` its index among the chunks."""
        return ArrayBlockIdDep(self.x.chunks)

    def per_chunk(self, axes: Axes) -> Chunks:
        """The chunks of an array that holds one item for each of `x`'s chunks along `axes`."""
        chunks = enumerate(self.x.chunks)
        return tuple((1,) * len(sizes) if axis in axes else sizes for axis, sizes in chunks)

    def statistics(self, function: partial[Any], axes: Axes, count: int, dtype: Any) -> Array:
        """`count` statistics for each chunk, on a new first axis."""
        chunks = ((count,), *self.per_chunk(axes))
        return self.map(function, self.x, self.operands, dtype, chunks, range(-1, self.x.ndim))

    def combine(self, function: partial[Any], statistics: Array, axes: Axes) -> Array:
        """Joins a line's statistics a few at a time, by `function(statistics, axis=...)`."""
        for axis in [each + 1 for each in axes]:
            while statistics.shape[axis] > 1:
                size = math.prod(map(max, statistics.chunks)) * statistics.dtype.itemsize
                few = max(2, min(_MOST_COMBINED, _STATISTICS_CHUNK_BYTES // (size or 1)))
                groups = statistics.rechunk({axis: few})
                chunks = list(groups.chunks)
                chunks[axis] = (1,) * groups.numblocks[axis]
                along = partial(function, axis=axis)
                statistics = self.map(along, groups, {}, groups.dtype, tuple(chunks))
        return statistics

    def merge(
        self,
        function: partial[Any],
        statistics: Array,
        axes: Axes,
        dtype: Any,
        count: int | None = None,
    ) -> Array:
        """Calls `function` on all the statistics of a line together.

        It gives `count` results for the line, on the first axis, or else one for each chunk.
        """
        joined = (0, *(axis + 1 for axis in axes))
        sizes = [
            (statistics.shape[n],) if n in joined else s for n, s in enumerate(statistics.chunks)
        ]
        if math.prod(map(max, sizes)) * statistics.dtype.itemsize > _STATISTICS_CHUNK_BYTES:
            # Chunks that are thin along the axes have statistics nearly as large as themselves.
            wanted = {n: -1 if n in joined else "auto" for n in range(statistics.ndim)}
            statistics = statistics.rechunk(wanted, block_size_limit=_STATISTICS_CHUNK_BYTES)
            sizes = statistics.chunks
        labels = [~n if n in joined else n for n in range(statistics.ndim)]
        if count is None:
            return self.map(function, statistics, {}, dtype, tuple(sizes[1:]), labels[1:])
        chunks = [(1,) if n in joined else sizes[n] for n in range(1, statistics.ndim)]
        return self.map(function, statistics, {}, dtype, ((count,), *chunks), labels)
