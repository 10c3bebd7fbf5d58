"""What happens to a call that a hook has caught."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, NamedTuple

import cupy

from ..calls.call import tuning_of
from ..core.request import USER_ERRORS
from . import private, verifying
from .report import COUNTS, SERVED, SMALL
from .settings import ASIDE, SETTINGS, say
from .verifying import Ours

ndarray = cupy.ndarray

ARGUMENTS = "we do not take these arguments"
DTYPE = "we do not take this dtype"
FOREIGN = "an operand is not a plain CuPy array"

# It has the signature of CuPy's function, and gives our call or else the reason for leaving it.
Translation = Callable[..., Ours | str]


class Override(NamedTuple):
    translate: Translation
    least_items: int = 0  # if the first argument is an array of fewer, the call cannot gain


@cache
def _is_supported(device: int) -> bool:
    try:
        tuning_of(device)
    except RuntimeError as error:
        say(f"{error}, so calls on it run as they are")
        return False
    return True


def _obstacle(ours: Ours) -> str | None:
    device = cupy.cuda.runtime.getDevice()
    if ours.array.data.device_id != device:
        return "its arrays are not on the current GPU"
    if private.is_fusing():
        return "it is inside cupy.fuse"
    return None if _is_supported(device) else "the GPU is too old"


def serve(
    name: str, translate: Translation, theirs: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """If we refuse a call, nothing has been written, and CuPy gives its own result or error."""
    try:
        ours = translate(*args, **kwargs)
        reason = ours if isinstance(ours, str) else _obstacle(ours)
        if not reason:
            assert not isinstance(ours, str)
            result = (
                verifying.run(name, ours, theirs, args, kwargs) if SETTINGS.verify else ours.run()
            )
            COUNTS[name, SERVED] += 1
            return result
    except USER_ERRORS:
        reason = ARGUMENTS
    COUNTS[name, reason] += 1
    return theirs(*args, **kwargs)


def hooked(name: str, override: Override, theirs: Callable[..., Any]) -> Callable[..., Any]:
    """What takes the place of one of CuPy's functions or methods."""
    (translate, least_items), small = override, (name, SMALL)

    @wraps(theirs)
    def hook(*args: Any, **kwargs: Any) -> Any:
        if (
            args
            and type(args[0]) is ndarray
            and args[0].size < least_items
            and not SETTINGS.all_sizes
        ):
            COUNTS[small] += 1
        elif SETTINGS.on and not ASIDE.depth:
            return serve(name, translate, theirs, args, kwargs)
        return theirs(*args, **kwargs)

    return hook
