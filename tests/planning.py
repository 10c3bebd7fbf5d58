"""Plans a call for any GPU, without compiling it or touching memory."""

from cupyops.calls import plan
from cupyops.core.limits import H100, OLDEST, Limits
from cupyops.engines.tuning import tuning_for
from tests import support

GPUS = {75: OLDEST, 80: Limits(80, 108, 163 * 1024, 164 * 1024, 2048, 1), 90: H100}
GPUS[120] = Limits(120, 170, 99 * 1024, 100 * 1024, 1536, 8)


def program(op, /, *args, limits=H100, kernel=None, small=False, **kwargs):
    """What `configure` would plan on such a GPU, as if large unless it may be `small`."""
    request, _ = plan._check(*plan._bind(op, args, kwargs))
    tuning = tuning_for(limits) if small else support.as_if_large(limits)
    return plan.plan_program(request, tuning, 0, kernel)


def launches(planned):
    """All of a program's launches, with those that check its input first."""
    return [*(planned.guard.launches if planned.guard else ()), *planned.launches]


def setting(launch, name, default=None):
    return dict(launch.variant.settings).get(name, default)


def assert_launchable(planned):
    limits = planned.tuning.limits
    for launch in launches(planned):
        cluster = setting(launch, "CLUSTER", 1)
        bound = setting(launch, "MAX_THREADS") or setting(launch, "THREADS")
        assert 0 < launch.blocks < 2**31
        assert 0 < launch.threads <= bound <= 1024
        assert launch.threads % 32 == 0
        assert launch.shared_bytes <= limits.shared_per_block
        assert cluster <= limits.largest_cluster
        assert launch.blocks % cluster == 0
