"""Plans a call for any GPU, without compiling it or touching memory."""

import dataclasses

from cupyops import plan
from cupyops.limits import OLDEST, Limits
from cupyops.program import Program

H100 = Limits(90, 132, 227 * 1024, 228 * 1024)
GPUS = {75: OLDEST, 80: Limits(80, 108, 163 * 1024, 164 * 1024), 90: H100}
GPUS[120] = Limits(120, 170, 99 * 1024, 100 * 1024)


def program(op, /, *args, limits=H100, kernel=None, **kwargs):
    """What `configure` would plan on a GPU with these limits."""
    request, _ = plan._check(*plan._bind(op, args, kwargs))
    forced = dataclasses.replace(request.operation, kernel=kernel)
    return Program(request._replace(operation=forced), limits, 0)


def launches(planned):
    """All of a program's launches, with those that check its input first."""
    return [*(planned.guard.launches if planned.guard else ()), *planned.launches]


def setting(launch, name, default=None):
    return dict(launch.variant.settings).get(name, default)


def assert_launchable(planned):
    limits = planned.limits
    for launch in launches(planned):
        cluster = setting(launch, "CLUSTER", 1)
        bound = setting(launch, "MAX_THREADS") or setting(launch, "THREADS")
        assert 0 < launch.blocks < 2**31
        assert 0 < launch.threads <= bound <= 1024
        assert launch.threads % 32 == 0
        assert launch.shared_bytes <= limits.shared_per_block
        assert cluster <= limits.largest_cluster
        assert launch.blocks % cluster == 0
