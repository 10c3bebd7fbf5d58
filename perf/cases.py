"""The case format that the benchmark and the sweep share.

In JSON, `op` names a public function and `args` its keywords. `shape` and `dtype` describe a
C-contiguous array that starts `offset` items into its allocation. The input is that array, sliced
by `index` (the arguments of one `slice` an axis) and then transposed by `args.axes`. `operands`
are further arrays, described in the same way and filled as their `kind` says.
"""

import argparse
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the name "bfloat16".
import numpy as np

LISTED = (Path(__file__).with_name("cases.json"), Path(__file__).with_name("fused_cases.json"))
FAMILIES = ("softmax", "copy", "one_hot", "fused")
SOFTMAXES = ("softmax", "log_softmax", "logsumexp")
SHUFFLES = ("depth_to_space", "space_to_depth", "pixel_shuffle", "pixel_unshuffle", "reorder")
COPIES = (*SHUFFLES, "strided_slice", "ascontiguousarray", "copyto")

Array = Any  # Of CuPy, NumPy, PyTorch, JAX or Dask.


@dataclass(frozen=True)
class Operand:
    """An array argument: how it is stored, and which view of it is passed."""

    shape: tuple[int, ...]
    dtype: np.dtype
    kind: str
    offset: int = 0
    index: tuple[slice, ...] = ()
    axes: tuple[int, ...] = ()

    @classmethod
    def parse(cls, entry: dict[str, Any]) -> "Operand":
        return cls(
            tuple(entry["shape"]),
            np.dtype(entry["dtype"]),
            entry["kind"],
            entry.get("offset", 0),
            tuple(slice(*bounds) for bounds in entry.get("index", ())),
            tuple(entry.get("axes", ())),
        )

    @property
    def allocated(self) -> int:
        return self.offset + math.prod(self.shape)

    def store(self, allocation: Array) -> Array:
        return allocation[self.offset :].reshape(self.shape)

    def view(self, stored: Array) -> Array:
        sliced = stored[self.index] if self.index else stored
        return sliced.transpose(self.axes) if self.axes else sliced

    def stand_in(self) -> np.ndarray:
        """A host view with the same layout. Its pages are never touched, so it costs nothing."""
        return self.view(self.store(np.empty(self.allocated, self.dtype)))


class Case:
    """One call to time. `source` is its JSON entry."""

    def __init__(self, source: dict[str, Any]) -> None:
        self.source = source
        self.name: str = source["name"]
        self.op: str = source["op"]
        self.options = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in source["args"].items()
        }
        axes = self.options.pop("axes", ())
        kind = "labels" if self.op == "one_hot" else "pixels" if self.op == "convert" else "values"
        self.input = Operand.parse(source | {"axes": axes, "kind": kind})
        self.operands = {
            name: Operand.parse(entry) for name, entry in source.get("operands", {}).items()
        }
        self.destination = self.operands.pop("out", None)
        self.shape: tuple[int, ...] = self.input.stand_in().shape

    def __repr__(self) -> str:
        return json.dumps(self.source)

    @property
    def family(self) -> str:
        if self.op in COPIES:
            return "copy"
        if self.op in SOFTMAXES and not self.operands and set(self.options) == {"axis"}:
            return "softmax"
        return "one_hot" if self.op == "one_hot" else "fused"

    @property
    def reduced_axes(self) -> tuple[int, ...]:
        axis, rank = self.options["axis"], len(self.shape)
        return np.lib.array_utils.normalize_axis_tuple(range(rank) if axis is None else axis, rank)

    @property
    def length(self) -> int:
        """The number of classes: of one_hot, or of the reduced axes together."""
        if self.op == "one_hot":
            return self.options["num_classes"]
        return math.prod(self.shape[axis] for axis in self.reduced_axes)

    @property
    def slices(self) -> tuple[slice, ...]:
        """The part of the input that the op reads."""
        if self.op != "strided_slice":
            return ()
        return tuple(map(slice, *(self.options[name] for name in ("begin", "end", "strides"))))


def load(paths: Iterable[Path] = LISTED) -> list[Case]:
    """Read lists of cases, or the cases of an earlier benchmark's or sweep's report."""
    cases = []
    for path in paths:
        content = json.loads(Path(path).read_text())
        if isinstance(content, dict):
            content = [result["case"] for result in content["results"]]
        cases += map(Case, content)
    return cases


def add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--case", nargs="+", default=["*"], help="names, with wildcards")
    parser.add_argument("--op", nargs="+", help="only these ops")
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=FAMILIES)


def select(cases: Iterable[Case], filters: argparse.Namespace) -> list[Case]:
    chosen = [
        case
        for case in cases
        if any(fnmatch(case.name, pattern) for pattern in filters.case)
        and (filters.op is None or case.op in filters.op)
        and case.family in filters.family
    ]
    if not chosen:
        raise SystemExit("No case passes the filters.")
    return chosen
