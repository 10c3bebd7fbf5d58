"""`python -m cupyops script.py`: runs a program as Python would, with the accelerator on."""

from __future__ import annotations

import argparse
import atexit
import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from .switch import accelerate

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_FLAGS = {
    "--report": "at exit, list each function's calls: served or left to CuPy, and why",
    "--verify": "run CuPy's side of each served call too, and raise if ours is wrong",
    "--all-sizes": "also serve calls that are too small to gain, for tests",
}


def _parse(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Our options, and the program's words, of which none is read."""
    parser = argparse.ArgumentParser(
        "python -m cupyops",
        usage="%(prog)s [options] (script.py | -m module) [arguments ...]",
        description="Runs a CuPy program on faster kernels. With no arguments, checks every op.",
        allow_abbrev=False,
    )
    for flag, meaning in _FLAGS.items():
        parser.add_argument(flag, action="store_true", help=meaning)
    starts = [n for n, word in enumerate(words) if word == "-m" or not word.startswith("-")]
    start = min(starts, default=len(words))
    options, program = parser.parse_args(words[:start]), list(words[start:])
    if program in ([], ["-m"]):
        parser.error("name a script, or -m and a module")
    if program[0] != "-m" and not os.path.exists(program[0]):
        parser.error(f"there is no file {program[0]!r}")
    return options, program


def _run(program: list[str]) -> None:
    # Unlike with runpy's public functions, this stays __main__ for threads and exit handlers.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
    if program[0] == "-m":
        sys.argv[:] = ["-m", *program[2:]]
        return run_as_main(program[1])  # type: ignore[no-any-return]
    sys.argv[:], path = program, os.path.abspath(program[0])
    del sys.path[: not sys.flags.safe_path]  # the working directory, which our own -m has added
    if pkgutil.get_importer(path):  # a folder or a zip file
        sys.path.insert(0, path)
        return run_as_main("__main__", alter_argv=False)  # type: ignore[no-any-return]
    sys.path[:0] = [os.path.dirname(os.path.realpath(path))] * (not sys.flags.safe_path)
    vars(main).update(__file__=path, __loader__=SourceFileLoader("__main__", path))
    return exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(main))


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept: list[TracebackType] = []
    while traceback:
        if not traceback.tb_frame.f_code.co_filename.startswith(_PACKAGE):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        entry.tb_next, traceback = traceback, entry
    return traceback


def main(words: Sequence[str]) -> None:
    options, program = _parse(words)
    switch = accelerate(verify=options.verify, all_sizes=options.all_sizes)
    if options.report:
        atexit.register(
            lambda pid: os.getpid() == pid and print(switch, file=sys.stderr), os.getpid()
        )
    try:
        _run(program)
    except SystemExit:
        raise
    except BaseException as error:
        traceback, show = _without_our_frames(error.__traceback__), sys.excepthook

        def show_the_programs_part(kind: Any, error: BaseException, _: Any) -> None:
            show(kind, error.with_traceback(traceback), traceback)

        sys.excepthook = show_the_programs_part
        raise
