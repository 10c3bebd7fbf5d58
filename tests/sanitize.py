"""Runs every kernel, phase and cluster path under compute-sanitizer: `python -m tests.sanitize`."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.catalogue import CASES, TINY_GPU

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")


def run_cases(names):
    import cupy

    # The pool rounds sizes up and reuses memory, which hides overruns and unset bytes.
    cupy.cuda.set_allocator(None)
    for name in names:
        try:
            CASES[name].assert_parity()
            if CASES[name].kernel:
                CASES[name].assert_parity(TINY_GPU)
        except Exception:
            print(f"in the case {name!r}:", file=sys.stderr)
            raise
    print(f"{len(names)} cases match the reference", flush=True)


def is_clean(sanitizer, tool, names):
    # CuPy raises on a failed API call by itself, and probes with some that are meant to fail.
    options = "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"
    script = sys.executable, "-m", "tests.sanitize", "--direct", "--case", *names
    start = time.monotonic()
    status = subprocess.run([sanitizer, *options, *script], cwd=Path(__file__).parents[1])
    verdict = "FAILED" if status.returncode else "clean"
    print(f"{tool}: {verdict} ({time.monotonic() - start:.0f} s)", flush=True)
    return not status.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES), metavar="NAME")
    parser.add_argument("--direct", action="store_true", help="only run the cases, in this process")
    arguments = parser.parse_args()
    if arguments.direct:
        return run_cases(arguments.case)

    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if sanitizer is None:
        sys.exit("compute-sanitizer, which comes with the CUDA toolkit, is not on the PATH")
    run_cases(arguments.case)  # fills CuPy's disk cache, so that no tool waits for the compiler
    verdicts = [is_clean(sanitizer, tool, arguments.case) for tool in arguments.tool]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
