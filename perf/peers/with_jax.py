"""jax.jit."""

import os

import jax
import jax.numpy as jnp

from perf.cases import Array, Case, Operand
from perf.formulas import Formula, Library, formula
from perf.peers import Peer, on_stored_arrays

# JAX reads this when it first uses the GPU, and would otherwise take three quarters of it.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax.config.update("jax_enable_x64", True)

LIBRARY = Library(jnp, jax.nn, lambda x, dtype: x.astype(dtype))


def function(case: Case) -> Formula:
    def store(destination: Array, result: Array) -> Array:
        # JAX cannot write into a view. A fresh buffer is cheaper than a copy of the old one.
        return jnp.zeros_like(destination).at[case.destination.index].set(result)

    return jax.jit(on_stored_arrays(case, formula(case, LIBRARY), Operand.view, store))


PEER = Peer(jax.__version__, function, jnp.from_dlpack, jax.block_until_ready)
