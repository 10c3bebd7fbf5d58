"""Writes the CUDA source of one kernel variant.

Only integers, types and the library's own names and constants reach the text. Headers are pasted
in, since CuPy's disk cache would not notice a change to an included file.
"""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

import numpy as np

from ..engines.launch import Variant
from .printing import formula_text, stored_type

OPTIONS = ("--std=c++17",)  # CuPy adds its own, and NVRTC 12.8 refuses a repeated one

# An installed package holds the folder, and a checkout has it beside the package.
_PACKAGE = Path(__file__).parents[1]
FOLDER = (_PACKAGE if (_PACKAGE / "cuda_src").is_dir() else _PACKAGE.parent) / "cuda_src"


def text(variant: Variant) -> str:
    pasted = set()

    def paste(match: re.Match[str]) -> str:
        name = match[1]
        if name in pasted:
            return ""
        pasted.add(name)
        if name == "config.cuh":
            return _config(variant)
        return expand(formula_text(variant.formula) if name == "formula.cuh" else _read(name))

    def expand(code: str) -> str:
        return re.sub(r'^#include "(.+)"$', paste, code, flags=re.MULTILINE)

    return expand(_read(variant.source.path))


@cache
def _read(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


def _config(variant: Variant) -> str:
    source, formula, names, dtypes, settings, value_bytes = variant
    types = ", ".join(map(stored_type, dtypes))
    lines = [f"template <int ARRAY> using TypeOf = typename Pick<ARRAY, {types}>::Type;"]
    positions = dict.fromkeys([*source.optional, *(formula.names if formula else ())], -1)
    positions |= {name: position for position, name in enumerate(names) if name}
    numbers = formula.numbers if formula else ()
    positions |= {name: position for position, name in enumerate(numbers)}
    sizes = {"ARRAYS": len(names), "NUMBERS": len(numbers), "VALUE_BYTES": value_bytes}
    for name, value in (*positions.items(), *sizes.items(), *settings):
        if isinstance(value, np.dtype):
            lines.append(f"using {name} = {stored_type(value)};")
        elif isinstance(value, str):
            lines.append(f"#define {name} {value}")
        else:
            lines.append(f"constexpr int {name} = {int(value)};")
    return "\n".join(lines)
