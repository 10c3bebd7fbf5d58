"""The case format that the benchmark and the sweep share.

In JSON, `op` names a public function and `args` its keywords. `shape` and `dtype` describe a
C-contiguous array that starts `offset` items into its allocation. The input is that array, sliced
by `index` (the arguments of one `slice` an axis) and then transposed by `args.axes`. `operands`
are further arrays, described in the same way and filled as their `kind` says. `nan` is the share
of NaN in a reduction's input.

An entry may instead have `code`: NumPy-style statements on its named `inputs` and the namespace
`xp`. Its floats are normal with mean 0.5, or above zero if `positive`, with a share `nan` of NaN.
Its integers lie in `[0, below)`.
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

import cupyops
from perf.reductions import REDUCTIONS, find
from perf.snippets import Snippet

LISTED = tuple(
    Path(__file__).with_name(name)
    for name in ("cases.json", "fused_cases.json", "numpy_cases.json")
)
FAMILIES = (
    *("softmax", "copy", "one_hot", "fused"),
    *("reduce", "elementwise", "move", "scan", "order", "function"),
)
SOFTMAXES = ("softmax", "log_softmax", "logsumexp")
SHUFFLES = ("depth_to_space", "space_to_depth", "pixel_shuffle", "pixel_unshuffle", "reorder")
COPIES = (*SHUFFLES, "strided_slice", "ascontiguousarray", "copyto")
MOVES = (
    *("concatenate", "stack", "pad", "roll", "fft.fftshift", "tile", "repeat"),
    *("take", "take_along_axis"),
)
SCANS = ("cumsum", "cumprod", "nancumsum", "nancumprod")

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
    nan: float = 0.0
    below: int = 200
    pattern: str = "random"

    @classmethod
    def parse(cls, entry: dict[str, Any]) -> "Operand":
        return cls(
            tuple(entry["shape"]),
            np.dtype(entry["dtype"]),
            entry["kind"],
            entry.get("offset", 0),
            tuple(slice(*bounds) for bounds in entry.get("index", ())),
            tuple(entry.get("axes", ())),
            float(entry.get("nan", cls.nan)),
            entry.get("below", cls.below),
            entry.get("pattern", cls.pattern),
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
        if self.op in REDUCTIONS:
            return "reduce"
        if self.op in COPIES:
            return "copy"
        if self.op in SOFTMAXES and not self.operands and set(self.options) == {"axis"}:
            return "softmax"
        return "one_hot" if self.op == "one_hot" else "fused"

    @property
    def snippet(self) -> Snippet | None:
        """The case as code, if NumPy has its function."""
        if self.family != "reduce":
            return None
        keywords = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return Snippet(f"xp.{self.op}(x{keywords})", ("x",))

    @property
    def gradient_dtype(self) -> np.dtype:
        """Of cross_entropy. The gradient of a float16 mean would underflow without a scale."""
        unscaled_mean = self.options["reduction"] == "mean" and "grad_scale" not in self.options
        widened = unscaled_mean and self.input.dtype == "float16"
        return np.dtype("float32") if widened else self.input.dtype

    @property
    def reduced_axes(self) -> tuple[int, ...]:
        axis, rank = self.options.get("axis"), len(self.shape)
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


class CodeCase(Case):
    """A case written as code. Its first input is `input`, and the others are `operands`."""

    def __init__(self, source: dict[str, Any]) -> None:
        self.source, self.name = source, source["name"]
        self.operands = {
            name: Operand.parse(entry | {"kind": "positive" if entry.get("positive") else "values"})
            for name, entry in source["inputs"].items()
        }
        self.input = self.operands.pop(self.snippet.inputs[0])
        self.op = "+".join(self.snippet.functions) or "operators"
        self.options, self.destination = {}, None
        self.shape = self.input.stand_in().shape

    @property
    def family(self) -> str:
        """A small case belongs with the large ones of its kind, if it is a single call."""
        if self.source["family"] == "fused":  # which here means the softmax family's own steps
            return "function"
        if self.source["family"] != "small":
            return self.source["family"]
        if self.op in REDUCTIONS:
            return "reduce"
        if self.snippet.has_operators and self.snippet.functions:
            return "function"
        return "move" if self.op in MOVES else "elementwise" if self.op == "operators" else "small"

    @property
    def snippet(self) -> Snippet:
        return Snippet(self.source["code"], tuple(self.source["inputs"]))


def parse(source: dict[str, Any]) -> Case:
    return CodeCase(source) if "code" in source else Case(source)


def can_run(case: Case) -> bool:
    """Whether all of a case's work would be done by cupyops, and none by CuPy."""
    if not isinstance(case, CodeCase) or case.family in ("elementwise", "function"):
        return True
    functions = [find(cupyops, name) for name in case.snippet.functions]
    return bool(functions) and all(functions) and not case.snippet.has_operators


def load(paths: Iterable[Path] = LISTED) -> list[Case]:
    """Read lists of cases, or the cases of an earlier benchmark's or sweep's report."""
    cases = []
    for path in paths:
        content = json.loads(Path(path).read_text())
        if isinstance(content, dict):
            content = [result["case"] for result in content["results"]]
        cases += map(parse, content)
    return cases


def add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--case", nargs="+", default=["*"], help="names, with wildcards")
    parser.add_argument("--op", nargs="+", help="only these ops")
    parser.add_argument("--family", nargs="+", help=f"such as {', '.join(FAMILIES)}")


def select(cases: Iterable[Case], filters: argparse.Namespace) -> list[Case]:
    chosen = [
        case
        for case in cases
        if any(fnmatch(case.name, pattern) for pattern in filters.case)
        and (filters.op is None or case.op in filters.op)
        and (filters.family is None or case.family in filters.family)
    ]
    if not chosen:
        raise SystemExit("No case passes the filters.")
    return chosen
