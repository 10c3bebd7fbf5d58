"""jax.jit."""

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from perf.cases import Array, Case, Operand
from perf.formulas import Formula, Library, formula
from perf.peers import Peer, on_stored_arrays
from perf.reductions import REDUCTIONS, Reduction, find, is_inexact

# JAX reads this when it first uses the GPU, and would otherwise take three quarters of it.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax.config.update("jax_enable_x64", True)

LIBRARY = Library(jnp, jax.nn, lambda x, dtype: x.astype(dtype))


def _top_k(x: Array, k: int, axis: int) -> list[Array]:
    return [jnp.moveaxis(each, -1, axis) for each in jax.lax.top_k(jnp.moveaxis(x, axis, -1), k)]


def _spelling(name: str) -> Formula | None:
    plain = _top_k if name == "top_k" else find(jnp, name)
    if plain is None or name not in REDUCTIONS:
        return plain

    def reduce(x: Array, *args: Any, **kwargs: Any) -> Array:
        dtype = Reduction.of(name, x, *args, **kwargs).result_dtype()
        # JAX would average narrow integers in float32. The cast fuses into the reduction.
        widened = is_inexact(dtype) and not is_inexact(x.dtype)
        return plain(x.astype(dtype) if widened else x, *args, **kwargs)

    return reduce


def function(case: Case) -> Formula | None:
    def store(destination: Array, result: Array) -> Array:
        if case.destination.axes:
            result = result.transpose(np.argsort(case.destination.axes).tolist())
        # JAX cannot write into a view. A fresh buffer is cheaper than a copy of the old one.
        return jnp.zeros_like(destination).at[case.destination.index].set(result)

    body = case.snippet.bind(_spelling) if case.snippet else formula(case, LIBRARY)
    return body and jax.jit(on_stored_arrays(case, body, Operand.view, store))


PEER = Peer(jax.__version__, function, jnp.from_dlpack, jax.block_until_ready)
