"""Builds the emulator's runtime and each kernel variant with g++, cached on disk."""

import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / "build" / "emulator"

COMMON_FLAGS = (
    *("-std=c++17", "-shared", "-fPIC", "-pipe", "-ffp-contract=off", "-fno-strict-aliasing"),
    *("-fno-exceptions", "-fcf-protection=none", "-fno-stack-protector"),
)
# Fortified longjmp refuses to change stacks.
RUNTIME_FLAGS = (*COMMON_FLAGS, "-O2", "-U_FORTIFY_SOURCE", "-fno-semantic-interposition")
# -Og compiles a sixth slower than -O0, -O1 two thirds slower.
KERNEL_FLAGS = (
    *COMMON_FLAGS,
    *("-Og", "-nostdinc", "-nostdlib", "-fvisibility=hidden", "-fno-gnu-unique"),
    "-fno-asynchronous-unwind-tables",
    "-pedantic-errors",  # NVRTC has none of GNU's extensions, such as empty arrays
    "-fsanitize=alignment,signed-integer-overflow,shift,bounds,return",
    "-fsanitize-undefined-trap-on-error",
)
SHIM = (HERE / "intrinsics.h").read_text()
ENTRY = """
#pragma GCC visibility push(default)
using EmulatedParameter = decltype(parameter_of({name}));
extern "C" const int emulated_parameter_bytes = sizeof(EmulatedParameter);
extern "C" void emulated_entry(const EmulatedParameter* parameter) {{ {name}(*parameter); }}
"""


class CompileException(Exception):
    """g++ refused the source."""


def build(text, flags, language="c++", suffix=".so"):
    """Return the path of what g++ makes of the text: a shared library, by default."""
    digest = hashlib.sha256(repr((text, flags)).encode()).hexdigest()[:24]
    library = CACHE / f"{digest}{suffix}"
    if library.exists():
        return library
    CACHE.mkdir(parents=True, exist_ok=True)
    # Other processes may be building the same text, so the file appears whole or not at all.
    with tempfile.TemporaryDirectory(dir=CACHE) as directory:
        source, output = Path(directory, "source.cu"), Path(directory, "output")
        source.write_text(text)
        command = ["g++", *flags, "-x", language, source, "-o", output]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            source = source.replace(library.with_suffix(".cu"))
            raise CompileException(f"in {source}:\n{result.stderr[:4000]}")
        os.replace(output, library)
    return library


def precompile_header(text, flags):
    """Return the path to include."""
    return str(build(text, flags, "c++-header", ".h.gch").with_suffix(""))


@functools.cache
def load_runtime():
    """Load the scheduler and the intrinsics, where kernels loaded later can find them."""
    parts = [(HERE / name).read_text() for name in ("scheduler.cpp", "arithmetic.cpp")]
    text = parts[0].replace('#include "intrinsics.h"', SHIM)
    text += parts[1].replace('#include "intrinsics.h"', "")
    runtime = ctypes.CDLL(str(build(text, RUNTIME_FLAGS)), ctypes.RTLD_GLOBAL)
    runtime.emulate.restype = ctypes.c_char_p
    return runtime


class Binary:
    """One kernel, compiled and loaded."""

    def __init__(self, code, name):
        load_runtime()
        self.text = SHIM + code + ENTRY.format(name=name)
        library = ctypes.CDLL(str(build(self.text, KERNEL_FLAGS)))
        self.entry = ctypes.cast(library.emulated_entry, ctypes.c_void_p).value
        self.parameter_bytes = ctypes.c_int.in_dll(library, "emulated_parameter_bytes").value

    def describe(self, instruction):
        """Return the function and the line of source that an instruction belongs to, if any."""
        # Debug information slows every compile, and does not change the code: add it only now.
        path = build(self.text, (*KERNEL_FLAGS, "-g1"))
        symbols = _output("nm", "--dynamic", "--defined-only", path).split()
        entry_offset = int(symbols[symbols.index("emulated_entry") - 2], 16)
        offset = (instruction - self.entry + entry_offset) % 2**64
        function, place = _output("addr2line", "-Cfe", path, hex(offset)).splitlines()
        line = place.split()[0].rpartition(":")[2]
        if not line.isdigit() or line == "0":
            return ""
        return f"\nin {function}:\n{self.text.splitlines()[int(line) - 1]}"


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
