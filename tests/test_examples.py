"""The examples and the self-check, run as a user would: on the GPU if there is one, else NumPy."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cupyops
from cupyops import self_check
from cupyops.core.operation import OPERATIONS
from tests import emulator

ROOT = Path(__file__).parents[1]
NOT_OPS = {
    "Plan",
    "Spec",
    "accelerate",
    "configure",
    "fft",
    "fuse",
    "kernels",
    "linalg",
    "reference",
    "validate",
}


def run_module(name):
    command = [sys.executable, "-m", name]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.parametrize(
    "name", ["demo", "heat", "sinkhorn", "train_classifier", "transformer_block"]
)
def test_example_runs_and_says_where(name):
    assert ("Running on NumPy" in run_module(f"examples.{name}")) == emulator.is_installed()


def test_tour_runs_and_draws(monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(ROOT / "examples"), timeout=300)
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum("image/png" in data for data in shown) == 3
    assert sum("<table" in data.get("text/html", "") for data in shown) == 3


def test_self_check_passes_and_says_whether_kernels_ran():
    assert ("No kernel was run" in run_module("cupyops")) == emulator.is_installed()


def test_self_check_covers_every_op():
    assert {op.__name__ for op, _, _ in self_check.checks()} == {
        *cupyops.__all__,
        *cupyops.fft.__all__,
        *cupyops.linalg.__all__,
    } - NOT_OPS


def test_self_check_fails_on_a_mismatch(monkeypatch, capsys):
    real = cupyops.reference.reorder
    monkeypatch.setattr(self_check, "describe_gpu", lambda: "a GPU, or the emulator")
    wrong = dataclasses.replace(
        OPERATIONS[cupyops.reorder], reference=lambda x, source, target: ~real(x, "HWC", "CHW")
    )
    monkeypatch.setitem(OPERATIONS, cupyops.reorder, wrong)
    assert self_check.main() == 1
    (failure,) = [line for line in capsys.readouterr().out.splitlines() if "FAILED" in line]
    assert "reorder" in failure
    assert "differ from the reference" in failure
