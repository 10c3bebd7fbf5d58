"""python -m cupyops runs a program as Python does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import support

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    if os.environ.get(support.REAL_CUPY):
        (site / "sitecustomize.py").write_text(
            "from tests import support\nsupport.choose_back_end()"
        )
    paths = os.pathsep.join([str(site), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])

    def run(source, *words, **variables):
        (tmp_path / "script.py").write_text(source)
        done = subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": paths} | variables,
            capture_output=True,
            text=True,
            timeout=100,
        )
        return done.returncode, done.stdout, done.stderr

    return run


SURROUNDINGS = """import atexit, sys
print(sys.argv, sys.path[:2], __name__, __file__, __spec__ and __spec__.name, type(__builtins__))
atexit.register(lambda: print(vars(sys.modules["__main__"]) is globals()))
sys.exit(3)
"""
FAILURE = "import cupy\ndef fail():\n    raise KeyError(1)\nfail()\n"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (SURROUNDINGS, ["script.py", "--report", "-m", "x"]),
        (SURROUNDINGS, ["-m", "script", "--help"]),
        (FAILURE, ["script.py"]),
        ("def f(:", ["script.py"]),
    ],
)
def test_the_program_keeps_its_arguments_main_exit_code_and_traceback(run, source, words):
    assert run(source, "-m", "cupyops", *words) == run(source, *words)


def test_the_report_comes_at_exit(run):
    source = "import cupy\nx = cupy.asarray([1.0, 2.0])\nprint(x.std(), cupy.sinc(x[:0]))"
    code, out, err = run(
        source, "-m", "cupyops", "--report", "--verify", "--all-sizes", "script.py"
    )
    assert (code, out) == (0, "0.5 []\n")
    assert ["std", "1", "0"] in [line.split() for line in err.splitlines()]


def test_cupy_is_hooked_when_our_own_adapter_imports_it(run):
    source = """import sys, cupyops
from unittest import mock
sys.modules["cupyops.runtime.driver"] = mock.Mock()
cupyops.accelerate()
import cupyops.arrays.cupy_arrays
print("sum" in vars(sys.modules["cupy"].ndarray))"""
    assert run(source, "script.py", **{support.REAL_CUPY: ""}, PYTHONPATH=str(ROOT))[:2] == (
        0,
        "True\n",
    )


def test_without_a_gpu_it_says_so_once(run):
    source = "import cupyops\ncupyops.accelerate()\nprint('ran')"
    code, out, err = run(source, "-m", "cupyops", "script.py", CUDA_VISIBLE_DEVICES="")
    assert (code, out, err.count("there is no GPU")) == (0, "ran\n", 1)


@pytest.mark.parametrize("words", [["--report"], ["missing.py"], ["--repor", "script.py"]])
def test_a_bad_command_line_is_refused(run, words):
    code, _, err = run("", "-m", "cupyops", *words)
    assert code == 2
    assert "usage: python -m cupyops" in err


@pytest.mark.gpu
def test_neither_cupy_nor_cuda_starts_before_the_program_wants_them(run):
    source = """import os, sys
assert not {"cupy", "scipy"} & set(sys.modules)
import cupy
os.environ["CUDA_VISIBLE_DEVICES"] = ""
print(cupy.cuda.is_available())"""
    assert run(source, "-m", "cupyops", "script.py")[:2] == (0, "False\n")


def test_one_line_turns_it_on_in_dasks_workers(run):
    pytest.importorskip("distributed")
    source = """import cupy, cupyops, dask.array as da, numpy as np
from distributed import Client, LocalCluster

def served():
    from cupyops.accelerator.report import COUNTS, SERVED
    return COUNTS["std", SERVED]

if __name__ == "__main__":
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        with Client(cluster) as client:
            client.register_worker_callbacks(cupyops.accelerate)
            x = da.from_array(np.tile(np.arange(5.0), (8, 2000)), (2, -1)).map_blocks(cupy.asarray)
            y = x.map_blocks(lambda chunk: chunk.std(1).get(), drop_axis=1, meta=np.empty(0))
            print(y.compute().round(3).tolist(), sum(client.run(served).values()))
"""
    code, out, err = run(source, "script.py")
    assert (code, out) == (0, f"{[1.414] * 8} 4\n"), err
