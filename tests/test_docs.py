"""The examples in the README, the manual and the docstrings run, and give what they show."""

import doctest
import importlib
import inspect
import operator
import re
from pathlib import Path

import cupy
import numpy as np
import pytest

import cupyops

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("cupyops/**/*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
DOTTED = ("linalg.norm", "fft.fftshift", "fft.ifftshift")
EXAMPLE = re.compile(r"^(<!-- needs a GPU -->\n)?```pycon\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for number, match in enumerate(EXAMPLE.finditer(text), 1):
            line, marks = text.count("\n", 0, match.start(2)), [pytest.mark.gpu] if match[1] else []
            yield pytest.param(page, line, match[2], id=f"{page.name}-{number}", marks=marks)


def assert_passes(tests):
    runner, report = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
    for test in tests:
        runner.run(test, out=report.append)
    assert runner.tries
    assert not runner.failures, "".join(report)


@pytest.mark.parametrize(("page", "line", "source"), list(examples()))
def test_an_example_in_the_manual(page, line, source):
    for library in re.findall(r"^>>> import (torch|jax|dask)", source, re.MULTILINE):
        pytest.importorskip(library)
    names = {"__name__": "example"}
    if page != README:
        names |= {"cupy": cupy, "cupyops": cupyops, "np": np}
    assert_passes([doctest.DocTestParser().get_doctest(source, names, page.name, str(page), line)])


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_in_docstrings(name):
    assert_passes(doctest.DocTestFinder().find(importlib.import_module(name)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_the_tests(page):
    rest = EXAMPLE.sub("", page.read_text(encoding="utf-8"))
    assert not re.search(r">>>|```py", rest), "write it as a doctest in a pycon block"


@pytest.mark.parametrize(
    "name", sorted({*cupyops.__all__, *DOTTED} - {"Plan", "fft", "linalg", "reference"})
)
def test_the_manual_has_the_true_signature(name):
    parameters = inspect.signature(operator.attrgetter(name)(cupyops)).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    page = ROOT / "docs" / (f"{name}.md" if name in ("accelerate", "fuse") else "api.md")
    assert f" {name}{bare} " in " ".join(page.read_text(encoding="utf-8").split())
