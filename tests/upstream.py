"""Runs CuPy's own tests of all that the accelerator hooks, with every size served.

A test that fails is run again on plain CuPy. If it passes there, upstream_differences.json must say
why. The tests come from the source distribution of the installed CuPy, and are kept in build/.
This module is also the pytest plugin of those runs.
"""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tarfile
import urllib.request
from collections import Counter
from pathlib import Path
from urllib.parse import urljoin

ROOT = Path(__file__).parents[1]
DIFFERENCES = Path(__file__).with_name("upstream_differences.json")
OUTCOMES, ACCELERATED, CHOSEN = (f"CUPYOPS_UPSTREAM_{n}" for n in ("OUTCOMES", "ON", "CHOSEN"))
FILES = {
    "cupy_tests/binary_tests": "elementwise",
    "cupy_tests/core_tests": "ndarray_adv_indexing ndarray_copy_and_view ndarray_elementwise_op "
    "ndarray_indexing ndarray_reduction ndarray_ufunc ndarray_unary_op ufunc_methods elementwise "
    "array_function",
    "cupy_tests/indexing_tests": "indexing",
    "cupy_tests/linalg_tests": "norms",
    "cupy_tests/logic_tests": "comparison content ops truth",
    "cupy_tests/manipulation_tests": "basic join kind rearrange shape tiling",
    "cupy_tests/math_tests": "arithmetic explog floating hyperbolic misc rounding sumprod "
    "trigonometric",
    "cupy_tests/padding_tests": "pad",
    "cupy_tests/sorting_tests": "count search sort",
    "cupy_tests/statistics_tests": "meanvar order",
    "cupyx_tests/scipy_tests/special_tests": "softmax log_softmax logsumexp",
}


def pytest_configure(config):
    from tests import support

    support.choose_back_end()
    if os.environ.get(ACCELERATED):
        import cupyops

        cupyops.accelerate(all_sizes=True)


def pytest_collection_modifyitems(items):
    if path := os.environ.get(CHOSEN):
        chosen = set(json.loads(Path(path).read_text()))
        items[:] = [item for item in items if item.nodeid in chosen]


def pytest_runtest_logreport(report):
    if "PYTEST_XDIST_WORKER" not in os.environ and (report.when == "call" or not report.passed):
        with open(os.environ[OUTCOMES], "a") as file:
            print(
                json.dumps([report.nodeid, report.outcome, report.longreprtext[-1500:]]), file=file
            )


def download(version):
    folder = ROOT / "build" / f"cupy-{version}"
    if not folder.exists():
        index = "https://pypi.org/simple/cupy/"
        request = urllib.request.Request(index, headers={"Accept": "text/html"})
        links = urllib.request.urlopen(request).read().decode().split('"')
        link = next(each for each in links if f"/cupy-{version}.tar.gz" in each)
        with tarfile.open(urllib.request.urlretrieve(urljoin(index, link))[0]) as archive:
            wanted = [each for each in archive if each.name.startswith(f"{folder.name}/tests/")]
            archive.extractall(folder.parent, wanted, filter="data")
    return folder / "tests"


def run(tests, words, log, **variables):
    """Returns each test's outcome."""
    log.write_text("")
    # Our folder of the same name must be the one that is imported.
    paths = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [sys.executable, "-m", "pytest", "-p", "tests.upstream", "-n", "auto", "-q"]
    command += ["-c", os.devnull, "--rootdir", tests, "--tb=short", "-m", "not slow", *words]
    environment = os.environ | {"PYTHONPATH": paths, OUTCOMES: str(log)} | variables
    with log.with_suffix(".log").open("w") as output:
        subprocess.run(
            command, cwd=tests, env=environment, stdout=output, stderr=output, check=False
        )
    return {name: outcome for name, outcome, _ in map(json.loads, log.read_text().splitlines())}


def main():
    import cupy

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=Path, help="CuPy's tests/ folder, if it is at hand")
    parser.add_argument("--file", nargs="+", default=["*"], help="such as pad or 'ndarray_*'")
    parser.add_argument("--output", type=Path, default=ROOT / "build")
    options, words = parser.parse_known_args()
    tests, output = (
        (options.tests or download(cupy.__version__)).resolve(),
        options.output.resolve(),
    )
    words += [
        f"{folder}/test_{name}.py"
        for folder, names in FILES.items()
        for name in names.split()
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.file)
    ]

    ours = run(tests, words, output / "accelerated.jsonl", **{ACCELERATED: "1"})
    failed = [name for name, outcome in ours.items() if outcome == "failed"]
    (chosen := output / "failed.json").write_text(json.dumps(failed))
    plain = run(tests, words, output / "plain.jsonl", **{CHOSEN: str(chosen)}) if failed else {}
    differing = [name for name in failed if plain.get(name) != "failed"]
    reasons = json.loads(DIFFERENCES.read_text())
    listed = Counter(
        next((why for pattern, why in reasons.items() if pattern in name), f"NOT LISTED: {name}")
        for name in differing
    )
    print(f"CuPy {cupy.__version__}: {dict(Counter(ours.values()))}")
    print(f"{len(failed) - len(differing)} fail on plain CuPy too")
    for why, count in listed.items():
        print(f"{count:5} {why}")
    return int(not ours or any(why.startswith("NOT LISTED") for why in listed))


if __name__ == "__main__":
    sys.exit(main())
