"""Picks the back end and the hypothesis profile, and reports what ran on what."""

import functools

import pytest
from hypothesis import HealthCheck, settings

from tests import emulator, support

BACK_END = support.choose_back_end()
EXAMPLES = "hypothesis examples"
DEEP_ROUNDS = 8
# The stand-in has no arithmetic to accelerate.
collect_ignore = ["accelerator"] * emulator.is_installed()

# An example may have to compile a kernel, so its time says nothing.
UNTIMED = settings(deadline=None, suppress_health_check=[HealthCheck.too_slow], print_blob=True)
settings.register_profile("ci", UNTIMED, max_examples=25, derandomize=True, database=None)
settings.register_profile("deep", UNTIMED, max_examples=350, derandomize=False)
settings.load_profile("ci")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a real GPU; skipped on the emulator")


def pytest_report_header():
    return f"kernels run on: {BACK_END}"


def pytest_generate_tests(metafunc):
    """A deep run takes each property in rounds, so that many cores can share its compiles."""
    if hasattr(metafunc.function, "hypothesis") and settings.get_current_profile_name() == "deep":
        metafunc.fixturenames.append("deep_round")
        metafunc.parametrize("deep_round", range(DEEP_ROUNDS))


def pytest_collection_modifyitems(items):
    for item in items:
        if "emulator" in BACK_END and item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Count the examples that ran to their end, in the report, which xdist sends home."""
    handle = getattr(pyfuncitem.obj, "hypothesis", None)
    if handle is None:
        return (yield)
    test, count = handle.inner_test, 0

    @functools.wraps(test)
    def counted(*args, **kwargs):
        nonlocal count
        test(*args, **kwargs)
        count += 1

    handle.inner_test = counted
    try:
        return (yield)
    finally:
        handle.inner_test = test
        pyfuncitem.user_properties.append((EXAMPLES, count))


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    examples = sum(dict(getattr(each, "user_properties", ())).get(EXAMPLES, 0) for each in reports)
    terminalreporter.write_line(f"kernels ran on: {BACK_END}; {EXAMPLES}: {examples:,}")


@pytest.fixture
def old_gpu():
    with support.old_gpu():
        yield


@pytest.fixture
def large_kernels():
    with support.planning_for():
        yield


@pytest.fixture(params=["small kernels", "large kernels"])
def either_kernels(request):
    if request.param == "large kernels":
        request.getfixturevalue("large_kernels")
